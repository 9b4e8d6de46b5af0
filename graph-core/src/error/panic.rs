//! Keeping a panic in user code from ending more than its own work.

use futures::FutureExt;

use super::{Error, Result};

/// Runs user code that is not inside a task, turning a panic into an error.
#[inline]
pub(crate) fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Error::panicked(&*payload)))
}

/// Turns a panic of `work` into its error.
pub(crate) fn contained<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let caught = std::panic::AssertUnwindSafe(work).catch_unwind();
    caught.map(|ended| ended.unwrap_or_else(|payload| Err(Error::panicked(&*payload))))
}
