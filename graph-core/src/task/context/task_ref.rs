//! A context's hold on its task.

use std::borrow::Borrow;
use std::ops::Deref;
use std::sync::Arc;

use crate::task::running::Task;

/// Behind a trait object, so that the compiler need not go through all of the engine's types to prove that a future
/// with a context is `Send`. It would do so anew for every node, tool and hook.
#[derive(Clone)]
pub(crate) struct TaskRef(Arc<dyn Borrow<Task> + Send + Sync>);

impl From<Arc<Task>> for TaskRef {
    #[inline]
    fn from(task: Arc<Task>) -> Self {
        Self(task)
    }
}

impl Deref for TaskRef {
    type Target = Task;

    #[inline]
    fn deref(&self) -> &Task {
        (*self.0).borrow()
    }
}
