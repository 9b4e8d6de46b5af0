use std::fmt;

use super::{Cause, Error, ErrorKind};

/// The error of a node, hook or reducer. `?` converts any [`std::error::Error`] into it, and also a message, a
/// boxed error or an `anyhow::Error`.
///
/// ```
/// # use graph_core::NodeResult;
/// fn port(address: &str) -> NodeResult<u16> {
///     let (_, port) = address.rsplit_once(':').ok_or("the address has no port")?;
///     Ok(port.parse()?)
/// }
///
/// assert_eq!(port("localhost").unwrap_err().message(), "the address has no port");
/// assert!(port("localhost:x").unwrap_err().find::<std::num::ParseIntError>().is_some());
/// ```
///
/// It is a type apart from [`Error`] because Rust allows that conversion only into a type which is not
/// itself a standard error. It dereferences and converts to that.
pub struct NodeError(Error);

impl NodeError {
    /// An error that is only a message.
    pub fn msg(message: impl fmt::Display) -> Self {
        Self(Error::new(ErrorKind::Node, message.to_string()))
    }

    /// Whether this only signals a pause. Code that catches errors should pass such a one on.
    pub fn is_suspension(&self) -> bool {
        self.0.kind() == ErrorKind::Suspended
    }
}

impl std::ops::Deref for NodeError {
    type Target = Error;

    fn deref(&self) -> &Error {
        &self.0
    }
}

impl<E: Into<Cause>> From<E> for NodeError {
    fn from(error: E) -> Self {
        match error.into().downcast::<Error>() {
            Ok(ours) => Self(*ours),
            Err(other) => Self(Error::new(ErrorKind::Node, other.to_string()).caused_by(other)),
        }
    }
}

impl From<NodeError> for Error {
    fn from(error: NodeError) -> Self {
        error.0
    }
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
