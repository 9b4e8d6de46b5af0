//! Deciding what runs next. Nothing here waits or does I/O.

use std::collections::BTreeSet;

use crate::erased::Erased;
use crate::error::listed;
use crate::limits::MAX_FAN_OUT;
use crate::record::{Header, StoredTask};
use crate::state::AnyState;
use crate::task::{Plan, PlanNode, START_NODE};
use crate::{END, Error, ErrorKind, Goto, Result, Text, WaitingJoin};

/// A task to be, or a destination that a finished task chose.
pub(super) struct Planned {
    pub node: u32,
    /// For a destination, the task that chose it.
    pub sender: u32,
    pub payload: Option<Erased>,
}

impl Planned {
    /// Stands among a task's destinations if its error handler gave its result. No real route leads to the start, and
    /// this way the fact is saved, copied and compared with the routes.
    pub(super) fn recovery(sender: u32) -> Self {
        Self { node: START_NODE, sender, payload: None }
    }

    pub(super) fn is_recovery(&self) -> bool {
        self.node == START_NODE
    }

    pub(super) fn to_stored(&self, plan: &Plan) -> Result<StoredTask> {
        let node = plan.node(self.node);
        let payload =
            node.payload.as_ref().zip(self.payload.as_ref()).map(|(codec, payload)| codec.encode(payload));
        let payload = payload
            .transpose()
            .map_err(|error| error.during(format_args!("the payload for `{}`", node.name)))?;
        let version = if payload.is_some() { plan.schema.migrations.version() } else { 0 };
        Ok(StoredTask { node: node.name.clone(), payload, version })
    }

    pub(super) fn from_stored(stored: &StoredTask, sender: u32, plan: &Plan) -> Result<Self> {
        let (node, name) = (plan.require_stored(&stored.node)?, &stored.node);
        let payload = match (&plan.node(node).payload, &stored.payload) {
            (Some(codec), Some(json)) => {
                let upgraded = plan.schema.migrations.upgrade_payload(name, json, stored.version);
                Some(upgraded.and_then(|json| codec.decode(&json)))
            }
            (_, None) if !plan.node(node).needs_payload => None,
            _ => Some(Err(Error::new(ErrorKind::Incompatible, "whether the node takes one has changed"))),
        };
        let payload = payload
            .transpose()
            .map_err(|error| error.during(format_args!("the saved payload for `{name}`")))?;
        Ok(Self { node, sender, payload })
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    /// The next step's tasks, in task order.
    pub tasks: Vec<Planned>,
    /// The nodes of the last step.
    pub ran: Vec<u32>,
    /// Whether an error handler stood in for every task of one of them.
    pub recovered: bool,
    /// For each join, which of its sources have run.
    arrivals: Vec<Vec<bool>>,
    held: BTreeSet<u32>,
    triggered: Vec<u32>,
}

impl Schedule {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            arrivals: plan.joins.iter().map(|join| vec![false; join.sources.len()]).collect(),
            ..Self::default()
        }
    }

    /// With `keep_tasks` off, the checkpoint's tasks are dropped unread, and so are held nodes that are gone.
    pub(super) fn restore(plan: &Plan, header: &Header, keep_tasks: bool) -> Result<Self> {
        let mut schedule = Self::new(plan);
        for stored in header.next.iter().filter(|_| keep_tasks) {
            schedule.tasks.push(Planned::from_stored(stored, 0, plan)?);
        }
        let held = header.held.iter().filter(|name| keep_tasks || plan.find(name).is_some());
        schedule.held = held.map(|name| plan.require_stored(name)).collect::<Result<_>>()?;
        schedule.ran = header.ran.iter().filter_map(|name| plan.find(name)).collect();
        schedule.recovered = header.recovered;
        for (join, arrivals) in plan.joins.iter().zip(&mut schedule.arrivals) {
            let names = || join.sources.iter().map(|&source| &plan.node(source).name);
            let is_it = |stored: &&WaitingJoin| {
                stored.target == plan.node(join.target).name
                    && stored.arrived.iter().chain(&stored.missing).collect::<BTreeSet<_>>()
                        == names().collect()
            };
            if let Some(stored) = header.joins.iter().find(is_it) {
                *arrivals = names().map(|name| stored.arrived.contains(name)).collect();
            }
        }
        Ok(schedule)
    }

    /// Plans the step after one in which the nodes in `self.ran` ran and chose `chosen`, which is in task order.
    #[inline(always)]
    pub(super) fn advance(&mut self, plan: &Plan, chosen: &mut Vec<Planned>) {
        self.recovered = false;
        // A plain chain or loop: one node leads to one other, so there is nothing to join, hold or sort.
        if let (&[last], [task]) = (&self.ran[..], &mut self.tasks[..])
            && let PlanNode { edges, joins, .. } = plan.node(last)
            && let ([next], []) | ([], [Planned { node: next, payload: None, .. }]) =
                (&edges[..], &chosen[..])
            && joins.is_empty()
            && !plan.node(*next).defer
        {
            (task.node, task.payload) = (*next, None);
            chosen.pop();
            return;
        }
        self.advance_in_general(plan, chosen);
    }

    /// As [`advance`](Self::advance), where a node's edges and joins fire only if one of its tasks did not fail.
    #[cold]
    pub(super) fn advance_past_failures(&mut self, plan: &Plan, chosen: &mut Vec<Planned>) {
        let failed: BTreeSet<_> = chosen.extract_if(.., |to| to.is_recovery()).map(|to| to.sender).collect();
        let sound = (0..).zip(&self.tasks).filter(|(task, _)| !failed.contains(task));
        let sound: BTreeSet<_> = sound.map(|(_, task)| task.node).collect();
        let ran = std::mem::replace(&mut self.ran, sound.into_iter().collect());
        self.advance_in_general(plan, chosen);
        self.recovered = self.ran.len() < ran.len();
        self.ran = ran;
    }

    #[inline(never)]
    fn advance_in_general(&mut self, plan: &Plan, chosen: &mut Vec<Planned>) {
        let Self { tasks, ran, arrivals, held, triggered, .. } = self;
        for &node in ran.iter() {
            let node = plan.node(node);
            triggered.extend_from_slice(&node.edges);
            node.joins.iter().for_each(|&(join, place)| arrivals[join][place] = true);
        }
        chosen.retain(|to| {
            to.payload.is_some() || {
                triggered.push(to.node);
                false
            }
        });
        let is_full = |arrivals: &[bool]| arrivals.iter().all(|&arrived| arrived);
        triggered.extend(
            plan.joins.iter().zip(&*arrivals).filter(|(_, seen)| is_full(seen)).map(|(join, _)| join.target),
        );
        triggered.retain(|&node| {
            !plan.node(node).defer || {
                held.insert(node);
                false
            }
        });
        if triggered.is_empty() && chosen.is_empty() {
            triggered.extend(std::mem::take(held));
        }
        // Emptied as its target is scheduled, so that an arrival in that step counts for the next round.
        for (join, seen) in plan.joins.iter().zip(arrivals) {
            if is_full(seen) && !held.contains(&join.target) {
                seen.fill(false);
            }
        }
        triggered.sort_unstable();
        triggered.dedup();

        tasks.clear();
        if triggered.is_empty() {
            return std::mem::swap(tasks, chosen);
        }
        tasks.extend(triggered.drain(..).map(|node| Planned { node, sender: 0, payload: None }));
        tasks.append(chosen);
    }

    pub(super) fn names(plan: &Plan, nodes: impl IntoIterator<Item = u32>) -> Vec<Text> {
        nodes.into_iter().map(|node| plan.node(node).name.clone()).collect()
    }

    pub(super) fn held(&self, plan: &Plan) -> Vec<Text> {
        Self::names(plan, self.held.iter().copied())
    }

    /// The joins that a source has reached. One that waits only for its deferred target misses none.
    pub(super) fn joins(&self, plan: &Plan) -> Vec<WaitingJoin> {
        let started = plan.joins.iter().zip(&self.arrivals).filter(|(_, seen)| seen.contains(&true));
        let describe = started.map(|(join, seen)| {
            let those = |arrived| join.sources.iter().zip(seen).filter(move |(_, seen)| **seen == arrived);
            let [arrived, missing] =
                [true, false].map(|arrived| Self::names(plan, those(arrived).map(|(at, _)| *at)));
            WaitingJoin { target: plan.node(join.target).name.clone(), arrived, missing }
        });
        describe.collect()
    }
}

/// Turns the destinations that tasks name into nodes.
#[derive(Default)]
pub(super) struct Routing {
    /// The destinations of the step's finished tasks.
    pub chosen: Vec<Planned>,
    named: Vec<Goto>,
}

impl Routing {
    #[inline]
    fn make_room(&mut self, more: usize) -> Result<()> {
        if self.chosen.len() + more > MAX_FAN_OUT {
            return Err(too_wide());
        }
        self.chosen.reserve(more);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn follow_command(&mut self, plan: &Plan, sender: u32, goto: Vec<Goto>) -> Result<()> {
        if goto.is_empty() { Ok(()) } else { self.follow_names(plan, sender, goto) }
    }

    #[inline(never)]
    fn follow_names(&mut self, plan: &Plan, sender: u32, goto: Vec<Goto>) -> Result<()> {
        self.make_room(goto.len())?;
        for Goto { node: name, payload } in goto.into_iter().filter(|to| to.node != END) {
            let node = plan.find(&name).filter(|&node| node != START_NODE);
            let node = node.ok_or_else(|| plan.no_such_node(&name, ErrorKind::InvalidRoute))?;
            check_payload(plan.node(node), payload.as_ref())?;
            self.chosen.push(Planned { node, sender, payload });
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn follow_branches(
        &mut self,
        plan: &Plan,
        node: u32,
        sender: u32,
        state: &dyn AnyState,
    ) -> Result<()> {
        for branch in &plan.node(node).branches {
            self.named.clear();
            crate::error::contain_panic(|| (branch.router)(state, &mut self.named))?;
            self.make_room(self.named.len())?;
            for Goto { node: name, payload } in &mut self.named {
                match branch.targets.iter().find(|(target, _)| *target == **name) {
                    Some(&(_, Some(node))) => {
                        check_payload(plan.node(node), payload.as_ref())?;
                        self.chosen.push(Planned { node, sender, payload: payload.take() });
                    }
                    _ if *name == END => {}
                    _ => {
                        let targets = listed(branch.targets.iter().map(|(target, _)| target));
                        let why =
                            format!("its branch chose `{name}`, which is not among its targets: {targets}");
                        return Err(Error::new(ErrorKind::InvalidRoute, why));
                    }
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn too_wide() -> Error {
    let why = format!("one step can choose at most {MAX_FAN_OUT} destinations; send the work in batches");
    Error::new(ErrorKind::InvalidRoute, why)
}

#[inline]
fn check_payload(node: &PlanNode, payload: Option<&Erased>) -> Result<()> {
    let fits = match (&node.payload, payload) {
        (_, None) => !node.needs_payload,
        (Some(codec), Some(payload)) => codec.type_id == payload.as_any().type_id(),
        (None, Some(_)) => false,
    };
    if fits { Ok(()) } else { Err(wrong_payload(node)) }
}

#[cold]
fn wrong_payload(node: &PlanNode) -> Error {
    let why = match &node.payload {
        Some(codec) => {
            format!("`{}` takes a `{}`; reach it with `send` on its own `Target`", node.name, codec.type_name)
        }
        None => format!("`{}` takes no payload; go to it by name, or add it as a worker", node.name),
    };
    Error::new(ErrorKind::InvalidRoute, why)
}
