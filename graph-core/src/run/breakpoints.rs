//! Where a run pauses without a question.

use serde::{Deserialize, Serialize};

use super::Driver;
use crate::graph::{Plan, START_NODE};
use crate::{ErrorKind, Result};

const EVERY_NODE: &str = "*";

/// The breakpoints that one run adds to its root graph's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Breakpoints {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

/// The same by node index.
pub(crate) struct Added {
    before: Vec<bool>,
    after: Vec<bool>,
}

impl Breakpoints {
    pub(crate) fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }

    pub(crate) fn resolve(&self, plan: &Plan) -> Result<Option<Box<Added>>> {
        if self.is_empty() {
            return Ok(None);
        }
        Ok(Some(Box::new(Added { before: marked(&self.before, plan)?, after: marked(&self.after, plan)? })))
    }
}

fn marked(names: &[String], plan: &Plan) -> Result<Vec<bool>> {
    let mut marks = vec![names.iter().any(|name| name == EVERY_NODE); plan.nodes.len()];
    marks[START_NODE as usize] = false;
    for name in names.iter().filter(|name| *name != EVERY_NODE) {
        let node = plan.find(name).filter(|&node| node != START_NODE);
        let unknown = || plan.no_such_node(name, ErrorKind::InvalidRoute).during("a breakpoint");
        marks[node.ok_or_else(unknown)? as usize] = true;
    }
    Ok(marks)
}

impl Driver {
    /// Whether a restored graph stands at a breakpoint where no run has paused yet, since the one that got there
    /// was cancelled, failed or died first.
    pub(super) async fn owes_pause(&self) -> Result<bool> {
        let (plan, run) = (&*self.lane.plan, self.trail.as_ref().and_then(|trail| trail.reached_by));
        match self.lane.session.recorder.as_ref().zip(run) {
            Some((recorder, run)) if self.breaks_after(plan) || self.breaks_before(plan) => {
                Ok(!recorder.has_paused_since(run).await?)
            }
            _ => Ok(false),
        }
    }

    /// Whether a task of the coming step has a breakpoint before it.
    #[inline]
    pub(super) fn breaks_before(&self, plan: &Plan) -> bool {
        let added = |node: u32| self.breakpoints.as_ref().is_some_and(|added| added.before[node as usize]);
        self.schedule.tasks.iter().any(|task| plan.node(task.node).break_before || added(task.node))
    }

    /// Whether a node of the last step has a breakpoint after it.
    #[inline]
    pub(super) fn breaks_after(&self, plan: &Plan) -> bool {
        let added = |node: u32| self.breakpoints.as_ref().is_some_and(|added| added.after[node as usize]);
        self.schedule.ran.iter().any(|&node| plan.node(node).break_after || added(node))
    }
}
