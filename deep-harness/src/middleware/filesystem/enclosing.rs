//! The permissions of the agents around one that was built apart from them.

use std::sync::Arc;

use graph_core::Context;

use super::{Filesystem, Rules, Settings};
use crate::backend::FILES;

/// A mounted agent is handed its parent's state files, so the rules on those follow its own.
pub(super) fn with_enclosing_rules(own: &Arc<Settings>, context: &Context) -> Arc<Settings> {
    let has_state_files =
        |settings: &Settings| settings.backend.channels().iter().any(|it| it.name() == FILES.name());
    // With the same backend it is this agent, or the one that declared it and has already passed on its rules.
    let binds = |outer: &&Arc<Settings>| {
        outer.rules.restrict() && !Arc::ptr_eq(&outer.backend, &own.backend) && has_state_files(outer)
    };
    let outermost_first: Vec<_> =
        context.attached::<Filesystem>().map(|outer| &outer.0).filter(binds).collect();
    if outermost_first.is_empty() || !has_state_files(own) {
        return own.clone();
    }
    let rules =
        outermost_first.iter().rfold(Rules::clone(&own.rules), |rules, outer| rules.before(&outer.rules));
    Arc::new(Settings { rules: Arc::new(rules), ..Settings::clone(own) })
}
