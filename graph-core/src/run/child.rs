//! A graph that runs inside a task.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::BoxFuture;

use super::Driver;
use super::driver::{End, Outbox};
use super::recall::Recall;
use super::replay::replay_nested;
use super::restore::restore_nested;
use super::stamping::tell_opened;
use crate::command::RawCommand;
use crate::limits::MAX_GRAPH_DEPTH;
use crate::state::{StateRef, Write, Writes, make_mut};
use crate::storage::Batch;
use crate::task::{GraphInstance, Plan, Task, Work};
use crate::{Context, Error, ErrorKind, Namespace, ParentCall, Result, Store, Text};

/// What a graph brings along when it runs inside another.
#[derive(Clone)]
pub(crate) struct Child {
    pub(crate) plan: Arc<Plan>,
    pub(crate) store: Option<Arc<dyn Store>>,
}

#[derive(Default)]
pub(crate) struct ChildInput {
    pub writes: Writes,
    /// The parent's state, and the channels that the child starts with the values of.
    pub reads: Option<(StateRef, Shared)>,
    /// The channels whose writes go back to the parent.
    pub gives: Option<Shared>,
    /// How many of the task's graphs had ended when this input was made.
    pub graphs_ended: u32,
    /// What it remembers of earlier calls. Its changes to that go back with the writes that it `gives`.
    pub recall: Option<Arc<Recall>>,
}

/// Which of the channels that both graphs have.
pub(crate) enum Shared {
    All,
    Only(Vec<Text>),
}

impl Shared {
    fn has(&self, channel: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|name| name == channel),
        }
    }
}

pub(crate) struct ChildEnd {
    driver: Driver,
    handoff: Option<RawCommand>,
}

impl ChildEnd {
    fn remembering(mut self, recall: Option<Arc<Recall>>) -> Result<Self> {
        if let Some(recall) = recall {
            let kept = &mut self.driver.outbox.get_or_insert_default().writes;
            let write = recall.write(&self.driver.live.state, kept)?;
            match &mut self.handoff {
                Some(command) => command.writes.push(write),
                None => kept.push(write),
            }
        }
        Ok(self)
    }

    /// The result of a subgraph node.
    pub(crate) fn into_command(mut self, context: &Context) -> Result<RawCommand> {
        match self.handoff.take() {
            Some(command) if command.keeps_writes => {
                let mut writes = self.take_writes(context)?;
                writes.append(command.writes);
                Ok(RawCommand { writes, keeps_writes: false, ..command })
            }
            Some(command) => Ok(command),
            None => self.take_writes(context).map(RawCommand::writing),
        }
    }

    /// The child's own writes to the channels that it shares.
    pub(crate) fn take_writes(&mut self, context: &Context) -> Result<Writes> {
        let (parent, mut writes) = (&context.task.instance.plan.schema, Writes::default());
        for mut write in self.driver.outbox.take().into_iter().flat_map(|outbox| outbox.writes.0) {
            let outer = parent.require(&write.name)?.1.ops;
            // A channel that replaces its value would take an increment, say, for the whole.
            if outer.traits().replaces && !write.ops.traits().replaces {
                write.given = write.ops.get(self.driver.live.state.channel(write.channel as usize)?)?;
                (write.ops, write.overwrite) = (outer, false);
            }
            writes.push(write);
        }
        Ok(writes)
    }

    /// The child's output. If it ended with a command for its parent, that becomes the task's result instead.
    pub(crate) fn into_output(self, context: &Context) -> Result<StateRef> {
        if let Some(command) = self.handoff {
            if command.keeps_writes {
                let why = "a nested graph handed off with its writes, which would be lost here; add that graph with \
                           `subgraph`, and not with `mapped` or `Context::run`";
                return Err(Error::new(ErrorKind::InvalidUpdate, why));
            }
            context.task.log().handoff = Some(command);
            return Err(Error::suspended());
        }
        let plan = &self.driver.instance.plan;
        self.driver.live.into_output(&plan.schema, &*plan.initial)
    }
}

/// Runs the child to its end. If it pauses or fails, its pending questions become the task's.
pub(crate) fn run_child(
    context: &Context,
    namespace: Namespace,
    child: Child,
    input: ChildInput,
) -> impl Future<Output = Result<ChildEnd>> + Send {
    on_ample_stack(Box::pin(async move {
        let task = &*context.task;
        if namespace.levels().count() > MAX_GRAPH_DEPTH {
            let why = format!(
                "graphs are nested more than {MAX_GRAPH_DEPTH} deep; use a loop instead of recursion"
            );
            return Err(Error::new(ErrorKind::RecursionLimit, why));
        }
        let mut work = Work::nested(&context.task, namespace.split().map_or("", |(_, level)| level.label));
        let recall = input.recall.clone();
        let mut driver = Box::pin(open(context, namespace, child, input)).await.inspect_err(|error| {
            // What was saved of it does not fit, and a task that went on would drop that.
            if task.resumed && error.kind() == ErrorKind::Incompatible {
                task.log().reject(error);
            }
        })?;
        task.instance.open_step.lock().has_nested = true;
        if let Some(pulse) = context.pulse() {
            driver.instance.pulse.get_or_init(|| pulse.clone());
        }
        work.start();
        let end = match &task.instance.session.settings.replayer {
            Some(replayer) => Box::pin(replay_nested(&mut driver, replayer, task, &work)).await,
            None => driver.run().await,
        };
        work.end(end.as_ref().err());

        let mut log = task.log();
        // The child may have used answers in an earlier run, which this one has not seen.
        log.has_asked |= task.resumed;
        if !matches!(end, Ok(End::Paused)) {
            log.count_ended_graphs(1);
        }
        let handoff = match end {
            Ok(End::Done) => None,
            Ok(End::Handoff(command)) => Some(*command),
            Ok(End::Paused) => {
                log.asked.append(&mut driver.unfinished.asked);
                log.suspended = true;
                return Err(Error::suspended());
            }
            Err(error) => {
                let waits = !driver.unfinished.asked.is_empty();
                log.asked.append(&mut driver.unfinished.asked);
                if error.kind() == ErrorKind::InvalidAnswer
                    || (waits && error.kind() == ErrorKind::Incompatible)
                {
                    log.reject(&error);
                }
                return Err(error);
            }
        };
        drop(log);
        ChildEnd { driver, handoff }.remembering(recall)
    }))
}

/// Nested graphs are polled on one stack, and in a debug build an agent with its middleware takes over 100 KiB of
/// it. So deep down, where little is left, this goes on in a new piece of stack.
fn on_ample_stack<T>(mut work: BoxFuture<'_, T>) -> impl Future<Output = T> + Send {
    const ENOUGH: usize = 768 << 10;
    const MORE: usize = 4 << 20;
    poll_fn(move |waking| stacker::maybe_grow(ENOUGH, MORE, || work.as_mut().poll(waking)))
}

async fn open(context: &Context, namespace: Namespace, child: Child, input: ChildInput) -> Result<Driver> {
    let task = &*context.task;
    let (session, retried) = (&task.instance.session, task.log().attempts_failed > 0);
    let mut head = None;
    if let Some(recorder) = session.recorder.as_ref().filter(|_| task.resumed || retried) {
        if retried {
            // The last attempt may have been dropped with a commit under way.
            recorder.commit_now(Batch::default()).await?;
        }
        head = recorder.reader().for_schema(&child.plan.schema).head(&namespace).await?;
    }
    let label = namespace.split().map_or("", |(_, level)| level.label);
    let seed = task.instance.derive(task.step, task.index, label.as_bytes());
    let store = task.instance.store.clone().or_else(|| task.instance.session.part_of(child.store));
    let instance = GraphInstance::new(
        session.clone(),
        child.plan,
        namespace,
        store,
        Some(&task.instance),
        seed,
        head.as_ref().map_or(0, |(_, end)| *end),
    );
    let is_new = head.is_none();
    let mut driver = match head {
        Some((loaded, _)) => restore_nested(instance, loaded).await?,
        None => Driver::new(instance),
    };

    let outbox = driver.outbox.take().unwrap_or_default();
    let ChildInput { mut writes, reads, gives, graphs_ended, recall } = input;
    if let Some(recall) = recall.as_ref().filter(|_| is_new) {
        driver.live.state = recall.state.clone();
        driver.writer.iter_mut().for_each(|writer| writer.recalls = recall.recalled.clone().map(Box::new));
    }
    if let Some(gives) = gives {
        let channels = driver.instance.plan.schema.channels.iter();
        let parent = &task.instance.plan.schema;
        let mut shared: Vec<_> = channels
            .map(|spec| {
                spec.can_give_to_parent() && gives.has(&spec.name) && parent.find(&spec.name).is_some()
            })
            .collect();
        if let Some(recall) = &recall {
            recall.open(&writes, &mut shared)?;
        }
        let writes = outbox.writes.0.into_iter().filter(|write| shared[write.channel as usize]).collect();
        driver.outbox = Some(Outbox { shared, writes: Writes(writes) });
    }
    let has_input = !matches!(reads, Some((_, Shared::All)));
    let mut input = match reads {
        Some((state, shared)) => inherit(&mut driver, task, &state, &shared, is_new)?,
        None => Writes::default(),
    };
    tell_opened(&mut driver, None).await?;
    if is_new {
        if has_input {
            driver.instance.plan.admit_input(&mut writes)?;
        }
        input.append(writes);
        if let Some(writer) = &mut driver.writer {
            (writer.preceded_by, writer.graphs_ended) = (task.log().used.clone(), Some(graphs_ended));
            writer.call = context.parent_call().map(|call| Box::new(ParentCall::clone(call)));
        }
        driver.accept(input).await?;
    }
    Ok(driver)
}

/// Gives the child the values of the channels that it shares; to a resumed one, only those that it does not
/// save. Returns what has to come in as input instead.
fn inherit(
    child: &mut Driver,
    task: &Task,
    parent_state: &StateRef,
    shared: &Shared,
    is_new: bool,
) -> Result<Writes> {
    let (schema, mut input) = (child.instance.plan.schema.clone(), Writes::default());
    let wanted = schema.channels.iter().enumerate().filter(|(_, spec)| {
        spec.can_take_from_parent() && shared.has(&spec.name) && (is_new || !spec.options.saved)
    });
    for (index, spec) in wanted {
        let Some((outer_index, outer)) = task.instance.plan.schema.find(&spec.name) else { continue };
        let value = outer.ops.get(parent_state.channel(outer_index)?)?;
        if spec.traits.ephemeral {
            // Written by the input step, it lasts into the first real one.
            input.push(Write::to(index, spec, value, true));
            continue;
        }
        spec.ops.set(make_mut(&mut child.live.state)?.channel_mut(index)?, value)?;
        let may_be_new = task.resumed && task.instance.resumed_incomplete.load(Ordering::Relaxed);
        let is_in_checkpoint = outer.options.saved && task.is_snapshot(parent_state) && !may_be_new;
        if let Some(writer) = child.writer.as_mut().filter(|_| is_in_checkpoint && spec.options.saved) {
            writer.inherits.push(spec.name.as_ref().into());
        }
    }
    Ok(input)
}
