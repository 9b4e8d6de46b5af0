use crate::ModelError;

/// Why a reply is not the answer that was asked for. Its text is written for the model to act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub(super) String);

/// Why there is no typed answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StructuredError {
    /// The call failed.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// No reply fitted.
    #[error("the model gave no valid `{name}` (tries: {tries}): {reason}")]
    #[non_exhaustive]
    Unfit {
        /// The name of the tool or format.
        name: String,
        /// How often it was asked.
        tries: u32,
        /// What was wrong with the last reply.
        reason: Unfit,
    },
    /// A schema, or a request that goes with it, cannot be used.
    #[error("{0}")]
    Setup(String),
}

impl StructuredError {
    /// A code for programs and logs: the model error's, or `STRUCTURED_OUTPUT`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Model(error) => error.code(),
            Self::Unfit { .. } | Self::Setup(_) => "STRUCTURED_OUTPUT",
        }
    }
}
