use std::mem::take;
use std::sync::Arc;

use graph_core::{Channels, Context, Update};
use parking_lot::Mutex;

use super::{BackendError, BackendErrorKind, BackendResult};

/// Where a file operation happens: outside any run, or in a tool or hook, whose state it can read and write.
///
/// Only those who implement a [`Backend`](super::Backend) need it; [`Files`](super::Files) keeps one for the rest.
#[derive(Debug)]
pub struct Scope(Option<(Context, Mutex<Draft>)>);

#[derive(Debug)]
struct Draft {
    state: Arc<Channels>,
    /// Writes that `state` already shows.
    applied: Update<Channels>,
    /// Writes that are applied only if someone reads again, which after most writes nobody does.
    fresh: Update<Channels>,
}

impl Scope {
    /// A scope with no run.
    pub(super) fn outside_run() -> Self {
        Self(None)
    }

    /// The scope of a tool or a hook, which must return `into_update`.
    pub(super) fn new(context: &Context, state: &Arc<Channels>) -> Self {
        let draft = Draft { state: state.clone(), applied: Update::new(), fresh: Update::new() };
        Self(Some((context.clone(), Mutex::new(draft))))
    }

    /// The running task's context. It is an error outside a run.
    pub fn context(&self) -> BackendResult<&Context> {
        self.run().map(|(context, _)| context)
    }

    /// Reads the state, with this scope's earlier writes, and adds to those writes, as one atomic step.
    pub fn with_state<T>(
        &self,
        work: impl FnOnce(&Channels) -> BackendResult<(T, Update<Channels>)>,
    ) -> BackendResult<T> {
        let (context, draft) = self.run()?;
        let draft = &mut *draft.lock();
        if !draft.fresh.is_empty() {
            draft.state = context.preview(draft.state.clone(), &mut draft.fresh)?;
            draft.applied = take(&mut draft.applied).and(take(&mut draft.fresh));
        }
        let (result, update) = work(&draft.state)?;
        draft.fresh = update;
        Ok(result)
    }

    /// Ends the scope and gives its writes to the state.
    pub(super) fn into_update(self) -> Update<Channels> {
        let Some((_, draft)) = &self.0 else { return Update::new() };
        let draft = &mut *draft.lock();
        take(&mut draft.applied).and(take(&mut draft.fresh))
    }

    fn run(&self) -> BackendResult<&(Context, Mutex<Draft>)> {
        self.0.as_ref().ok_or_else(|| {
            let problem = "This backend works only inside a run. Use it from a tool or a hook.";
            BackendError::new(BackendErrorKind::Unsupported, problem)
        })
    }
}
