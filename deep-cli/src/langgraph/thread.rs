//! Importing one thread: each graph's checkpoints oldest first, and a nested graph where its step stands.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::Pin;
use std::sync::Arc;

use graph_checkpoint::langgraph::{Database, LinkRow};
use graph_core::housekeeping::foreign::{GraphLog, NewCheckpoint, ThreadWriter};
use graph_core::storage::Metadata;
use graph_core::{CheckpointId, CheckpointSource, END, ParentCall, Result, Text, ThreadRecord};
use serde_json::Value;

use super::agent::{self, Maker};
use super::asked::{Asked, id_of};
use super::calls::{Call, caller, enclosing, last_level};
use super::convert::Converter;
use super::options::{AGENT_GRAPH, IMPORTED_FROM, Options, WARNINGS};
use super::packed::key_text;
use super::report::{Remarks, damaged};
use super::row::Row;
use super::step::Step;

/// So many checkpoints are kept for the branches that start at them. Any other is read again.
const MOST_KEPT: usize = 4;

/// What a checkpoint's metadata says of that checkpoint or its run, and not of the thread.
const NOT_OF_THREAD: [&str; 7] =
    ["source", "step", "parents", "writes", "run_id", "run_attempt", "thread_id"];
const NOT_OF_THREAD_STARTS: [&str; 7] =
    ["counters_", "delta_", "checkpoint_", "ls_", "lc_", "langgraph_", "deepgraph_"];

/// A checkpoint that has children other than the next checkpoint of its call.
#[derive(Default)]
struct BranchPoint {
    children: usize,
    written: Option<CheckpointId>,
    step: Option<Arc<Step>>,
}

/// Where a call stands in its thread.
#[derive(Clone, Copy)]
struct Standing {
    /// Whether a resume of the thread would go on with it.
    is_live: bool,
    /// Whether its writes go to the enclosing graph.
    is_subgraph: bool,
}

pub(super) struct ThreadImport<'a> {
    source: &'a mut Database,
    writer: &'a mut ThreadWriter,
    options: &'a Options,
    on_checkpoint: &'a mut (dyn FnMut() + Send),
    thread: String,
    remarks: Remarks,
    /// The calls of nested graphs, by the checkpoint whose step made them.
    nested: HashMap<String, Vec<Call>>,
    branch_points: HashMap<String, BranchPoint>,
    kept: usize,
    metadata: Metadata,
    owner: Option<String>,
}

impl<'a> ThreadImport<'a> {
    pub(super) async fn run(
        source: &'a mut Database,
        writer: &'a mut ThreadWriter,
        options: &'a Options,
        on_checkpoint: &'a mut (dyn FnMut() + Send),
    ) -> Result<()> {
        let thread = writer.record.id.to_string();
        let (remarks, nested, branch_points, metadata) = Default::default();
        let mut this = Self {
            source,
            writer,
            options,
            on_checkpoint,
            thread,
            remarks,
            nested,
            branch_points,
            kept: 0,
            metadata,
            owner: None,
        };
        let root =
            this.find_calls().await?.ok_or_else(|| damaged("the thread's own graph has no checkpoint"))?;
        let newest = this.row("", &root.last).await?.ok_or_else(vanished)?;
        let maker = Maker::of(&newest)?;
        let usual = if maker.is_agent() { Some(AGENT_GRAPH) } else { newest.metadata["graph_id"].as_str() };
        let name = options.graph.as_deref().or(usual).unwrap_or(maker.name()).to_owned();
        drop(newest);
        let log = GraphLog::root(&name);
        this.writer.record.graph = name;
        this.call(root, log, maker, Standing { is_live: true, is_subgraph: false }).await?;
        if !this.nested.is_empty() {
            this.remarks
                .add("a nested graph was left out, since the task that ran it was not saved or starts anew");
        }

        let Self { writer, mut remarks, mut metadata, owner, .. } = this;
        metadata.insert(IMPORTED_FROM.to_owned(), maker.name().into());
        metadata.extend(options.graph.as_deref().map(|name| ("graph_id".to_owned(), name.into())));
        match (owner.or_else(|| options.owner.clone()), &options.owner_key) {
            (Some(owner), _) => drop(metadata.insert(ThreadRecord::OWNER.to_owned(), owner.into())),
            (None, Some(key)) => remarks.add(format!("it has no `{key}` in its metadata, and so no owner")),
            (None, None) => {}
        }
        metadata.remove(WARNINGS);
        if !remarks.0.is_empty() {
            metadata.insert(WARNINGS.to_owned(), remarks.0.into_iter().collect());
        }
        writer.record.metadata = metadata;
        Ok(())
    }

    /// Notes the calls of nested graphs and the branch points, and gives the root graph's call.
    async fn find_calls(&mut self) -> Result<Option<Call>> {
        let (mut calls, mut last) = (Vec::<(String, Call)>::new(), None::<LinkRow>);
        loop {
            let mut page = self.source.links(&self.thread, last.as_ref()).await?;
            for link in &page {
                let enclosing = enclosing(link);
                let before = calls.last_mut().filter(|(_, call)| call.namespace == link.namespace);
                let follows = match before {
                    // A run that saves only at exit can start with an empty checkpoint, which names no parents.
                    Some((at, call)) if *at == enclosing || at.is_empty() => {
                        *at = enclosing;
                        std::mem::replace(&mut call.last, link.id.clone()) == link.parent
                    }
                    before => {
                        let after = before.map(|(_, call)| call.last.clone()).unwrap_or_default();
                        let (first, last) = (link.id.clone(), link.id.clone());
                        calls.push((
                            enclosing,
                            Call { namespace: link.namespace.clone(), after, first, last },
                        ));
                        false
                    }
                };
                if !follows && !link.parent.is_empty() {
                    self.branch_points.entry(link.parent.clone()).or_default().children += 1;
                }
            }
            last = page.pop();
            if last.is_none() {
                break;
            }
        }
        calls.sort_by(|(_, a), (_, b)| a.first.cmp(&b.first));
        let mut root = None;
        for (enclosing, call) in calls {
            match call.namespace.is_empty() {
                true => root = Some(call),
                false => self.nested.entry(enclosing).or_default().push(call),
            }
        }
        Ok(root)
    }

    /// Writes the checkpoints of a call. It gives the questions that were answered, and those that wait at its end.
    fn call<'b>(
        &'b mut self,
        call: Call,
        mut log: GraphLog,
        maker: Maker,
        standing: Standing,
    ) -> Pin<Box<dyn Future<Output = Result<Asked>> + Send + 'b>> {
        Box::pin(async move {
            let (mut all, mut previous) = (Asked::default(), None::<(Arc<Step>, CheckpointId)>);
            let is_root = call.namespace.is_empty();
            loop {
                let after = previous.as_ref().map_or(&call.after, |(step, _)| &step.id);
                let row = self.source.checkpoint_after(&self.thread, &call.namespace, after).await?;
                let row = Row::new(row.filter(|row| row.id != *after).ok_or_else(vanished)?)?;
                let is_last = row.id == call.last;
                let (parent, parent_at) = match previous.take() {
                    Some((step, at)) if step.id == row.parent => (Some(step), Some(at)),
                    other => {
                        let own = other.map(|(_, at)| at.namespace().clone());
                        let (parent, at) = self.branch_point(&call.namespace, &row.parent, maker).await?;
                        // A subgraph that keeps its state goes on from its last call, which is another graph here.
                        (parent, at.filter(|at| Some(at.namespace()) == own.as_ref()))
                    }
                };
                let step = Arc::new(Step::read(
                    row,
                    &call.namespace,
                    parent.as_deref(),
                    &mut self.converter(maker),
                )?);
                if is_root {
                    self.take_metadata(&step.metadata);
                }
                let parent = parent.zip(parent_at);
                let at = self
                    .checkpoint(
                        &mut log,
                        &step,
                        parent.as_ref().map(|(step, at)| (&**step, at)),
                        maker,
                        standing,
                    )
                    .await?;
                drop(parent);
                if let Some(point) = self.branch_points.get_mut(&step.id) {
                    point.written = Some(at.clone());
                    if self.kept < MOST_KEPT && point.children > 0 {
                        (point.step, self.kept) = (Some(step.clone()), self.kept + 1);
                    }
                }
                (self.on_checkpoint)();

                let is_live = is_last && standing.is_live;
                step.doubts.iter().filter(|_| is_live).for_each(|doubt| self.remarks.add(*doubt));
                let resumed = match is_live && maker.is_agent() {
                    true => {
                        agent::name_unused_channels(&step.values, &mut self.remarks);
                        let calls = self.nested.get(&step.id).into_iter().flatten();
                        let delegating: Vec<usize> =
                            calls.filter_map(|call| caller(&call.namespace, &step.tasks)).collect();
                        agent::resume_point(&step, &delegating, &mut self.converter(maker))?
                    }
                    false => None,
                };
                let mut asked = match resumed {
                    Some((fork, scope)) => {
                        let own = Standing { is_subgraph: false, ..standing };
                        let at = self.checkpoint(&mut log, &fork, Some((&*step, &at)), maker, own).await?;
                        let mut asked = self.step(&mut log, (&fork, &at), &scope, maker, true).await?;
                        asked.ids.extend(step.tasks.iter().flat_map(|task| &task.questions).map(id_of));
                        asked
                    }
                    None => self.step(&mut log, (&*step, &at), "", maker, is_live).await?,
                };
                if !is_root {
                    asked.pending.retain(|_| is_last);
                    all.add(asked);
                } else if !asked.answers.is_empty() {
                    self.writer.answered(&mut log, &asked.answers)?;
                }
                if is_last {
                    return Ok(all);
                }
                previous = Some((step, at));
            }
        })
    }

    async fn checkpoint(
        &mut self,
        log: &mut GraphLog,
        step: &Step,
        parent: Option<(&Step, &CheckpointId)>,
        maker: Maker,
        standing: Standing,
    ) -> Result<CheckpointId> {
        let before = parent.map(|(step, _)| step);
        let new = NewCheckpoint {
            parent: parent.map(|(_, at)| at.clone()),
            step: step.number,
            source: step.source,
            time_ms: step.time_ms,
            ran: step.ran.clone(),
            next: step.tasks.iter().map(|task| (task.node.clone(), task.payload.clone())).collect(),
            joins: step.joins.clone(),
            held: step.held.clone(),
            edits: if before.is_some() { step.edits(before)? } else { Vec::new() },
            outbox: if standing.is_subgraph {
                step.outbox(before, &mut self.converter(maker))?
            } else {
                Vec::new()
            },
        };
        for task in step.tasks.iter().filter(|task| task.is_finished && step.source != CheckpointSource::Fork)
        {
            let end = task.targets.is_empty().then(|| Text::from(END));
            task.targets.iter().chain(&end).for_each(|target| log.add_edge(&task.node, target));
        }
        self.writer.checkpoint(log, new, &step.values).await
    }

    /// Writes the nested graphs and the notes of the step after a checkpoint.
    async fn step(
        &mut self,
        log: &mut GraphLog,
        (step, at): (&Step, &CheckpointId),
        scope: &str,
        maker: Maker,
        is_live: bool,
    ) -> Result<Asked> {
        let mut calls: HashMap<usize, Vec<Call>> = HashMap::new();
        for call in self.nested.remove(&step.id).unwrap_or_default() {
            match caller(&call.namespace, &step.tasks) {
                Some(task) => calls.entry(task).or_default().push(call),
                None => self.nested.entry(String::new()).or_default().push(call),
            }
        }
        // A fork inside a subgraph keeps what the tasks beside it have done.
        let keeps_results = is_live || (!calls.is_empty() && step.tasks.len() > 1 && !maker.is_agent());
        let mut all = Asked::default();
        for (place, task) in step.tasks.iter().enumerate() {
            let (index, mut asked) = (place as u32, Asked::default());
            let standing = Standing { is_live: is_live && !task.is_finished, is_subgraph: !maker.is_agent() };
            for (earlier, call) in (0_u32..).zip(calls.remove(&place).unwrap_or_default()) {
                let tool_call = task.calls.get(earlier as usize).or(task.calls.last());
                let name = tool_call
                    .and_then(|call| call["args"]["subagent_type"].as_str())
                    .unwrap_or(task.node.as_str());
                let made_by = tool_call.and_then(|call| call["id"].as_str()).map(|id| ParentCall {
                    id: id.into(),
                    item: step.values.last_reply().and_then(|reply| reply.id().map(Text::from)),
                });
                let inner = GraphLog::nested(at, index, (name, earlier), made_by)?;
                if last_level(&call.namespace).1.is_none() {
                    self.remarks.add(format!(
                        "the subgraph `{name}` kept its state between calls; its next call starts anew"
                    ));
                }
                let newest = self.row(&call.namespace, &call.last).await?.ok_or_else(vanished)?;
                let inner_maker = Maker::of(&newest)?;
                drop(newest);
                asked.add(self.call(call, inner, inner_maker, standing).await?);
            }
            asked.add_own(task, (at, index), scope)?;

            if !asked.answered.is_empty() {
                self.writer.stopped(log, index, asked.answered.clone(), None)?;
            }
            if task.is_finished {
                asked.pending.clear();
                if keeps_results {
                    let writes = step.writes_of(index, &mut self.converter(maker))?;
                    self.writer.finished(log, index, writes, task.routes.clone())?;
                }
            } else if !asked.pending.is_empty() || task.error.is_some() {
                self.writer.stopped(log, index, asked.pending.clone(), task.error.clone())?;
            }
            all.add(asked);
        }
        Ok(all)
    }

    /// A parent that is not the checkpoint just before, and where it was written.
    async fn branch_point(
        &mut self,
        namespace: &str,
        id: &str,
        maker: Maker,
    ) -> Result<(Option<Arc<Step>>, Option<CheckpointId>)> {
        let Some(point) = self.branch_points.get_mut(id) else { return Ok((None, None)) };
        point.children = point.children.saturating_sub(1);
        let (step, written) = (point.step.clone(), point.written.clone());
        if point.children == 0 && point.step.take().is_some() {
            self.kept -= 1;
        }
        let step = match step {
            Some(step) => Some(step),
            None => self.read_again(namespace, id, maker).await?.map(Arc::new),
        };
        self.writer.record.pruned |= step.is_none();
        Ok((step, written))
    }

    /// Goes back to where each of a checkpoint's delta channels was last stored whole, and forward from there.
    async fn read_again(&mut self, namespace: &str, id: &str, maker: Maker) -> Result<Option<Step>> {
        let (mut path, mut seen, mut id) = (Vec::new(), HashSet::new(), id.to_owned());
        let mut lacking: Option<BTreeSet<String>> = None;
        // One more than the values need tells which nodes have run.
        let mut is_whole = false;
        while seen.insert(id.clone()) {
            let Some(row) = self.row(namespace, &id).await? else { break };
            let [written, held] = row.channels()?;
            let converter = self.converter(maker);
            let lacking = lacking.get_or_insert(written);
            lacking.retain(|channel| converter.is_state(channel) && !held.contains(channel));
            path.push(std::mem::replace(&mut id, row.parent));
            if std::mem::replace(&mut is_whole, lacking.is_empty()) {
                break;
            }
        }
        let mut step = None;
        for id in path.into_iter().rev() {
            let row = self.row(namespace, &id).await?.ok_or_else(vanished)?;
            step = Some(Step::read(row, namespace, step.as_ref(), &mut self.converter(maker))?);
        }
        Ok(step)
    }

    async fn row(&mut self, namespace: &str, id: &str) -> Result<Option<Row>> {
        self.source.checkpoint(&self.thread, namespace, id).await?.map(Row::new).transpose()
    }

    fn converter(&mut self, maker: Maker) -> Converter<'_> {
        Converter {
            is_agent: maker.is_agent(),
            kept: &self.options.kept_channels,
            remarks: &mut self.remarks,
        }
    }

    /// LangGraph copies a run's metadata and settings into its checkpoints.
    fn take_metadata(&mut self, metadata: &Value) {
        let is_of_thread = |key: &str| {
            !NOT_OF_THREAD.contains(&key) && !NOT_OF_THREAD_STARTS.iter().any(|start| key.starts_with(start))
        };
        let labels = metadata.as_object().into_iter().flatten().filter(|(key, _)| is_of_thread(key));
        self.metadata.extend(labels.map(|(key, value)| (key.clone(), value.clone())));

        let Some(key) = &self.options.owner_key else { return };
        let named = metadata
            .get(key)
            .filter(|owner| owner.is_number() || owner.as_str().is_some_and(|id| !id.is_empty()));
        if let Some(named) = named.cloned().map(key_text)
            && *self.owner.get_or_insert_with(|| named.clone()) != named
        {
            self.remarks
                .add(format!("its runs have different values of `{key}`, and the first is its owner"));
        }
    }
}

fn vanished() -> graph_core::Error {
    damaged("a checkpoint that is listed is missing")
}
