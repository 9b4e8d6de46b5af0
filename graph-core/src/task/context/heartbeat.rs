//! Telling an idle timeout that the task is at work.

use std::sync::Arc;

use super::{Context, Scope};
use crate::task::pulse::{Pulse, Sign};

impl Context {
    /// Restarts the [idle](crate::Node::idle_timeout) and [heartbeat](crate::Node::heartbeat_timeout) timeouts of
    /// this node and of the nodes that it is nested in. Without such a timeout it does nothing.
    pub fn heartbeat(&self) {
        self.pulse().inspect(|pulse| pulse.note(Sign::Heartbeat));
    }

    #[inline]
    pub(super) fn note_progress(&self) {
        self.pulse().inspect(|pulse| pulse.note(Sign::Progress));
    }

    #[inline]
    pub(crate) fn pulse(&self) -> Option<&Arc<Pulse>> {
        self.scope.as_ref().and_then(|scope| scope.pulse.as_ref()).or_else(|| self.task.instance.pulse.get())
    }

    /// A context whose signs of life reach the new pulse too.
    pub(crate) fn watched(&self, needs: Sign) -> (Self, Arc<Pulse>) {
        let pulse = Pulse::new(needs, self.pulse().cloned());
        let scope = Scope {
            prefix: self.prefix().to_owned(),
            stop: self.stop().cloned(),
            pulse: Some(pulse.clone()),
            call: self.parent_call().cloned(),
        };
        (Self { task: self.task.clone(), scope: Some(Arc::new(scope)) }, pulse)
    }
}
