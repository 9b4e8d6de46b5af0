//! Wiring the nodes together.

use std::any::Any;
use std::sync::Arc;

use deep_models::{ChatModel, ChatRequest, Role, ToolSpec};
use graph_core::{
    Admission, ChannelSpec, Channels, Command, Context, END, Error, Goto, Graph, Migration, NestedGraph,
    Node, NodeError, NodeResult, Result, START, StateGraph, Update,
};

use super::direct::{RETURNED, end_if_returned};
use super::handoff::{HAND_OFF, after_finish, drop_stale, end_if_handed_off, hand_off};
use super::pairing::{self, Scope, Turn};
use super::refused::{self, REFUSED};
use super::repeats::stop_if_stuck;
use super::review::{self, DISPATCH};
use super::tool_task::{self, TOOL, TOOL_NODE};
use crate::Tool;
use crate::agent::messages::TALLY;
use crate::agent::scrub::{HistoryScrubber, scrubbed_history};
use crate::agent::sent::SentMessages;
use crate::agent::stack::{JUMP, Jump, LISTED, ModelCall, NextModel, OpenHook, Parts, Phase};
use crate::agent::tool::HANDOFF;
use crate::{MESSAGES, Origin, Scrubbers};

pub(super) const BEGIN: &str = "start";
const MODEL: &str = "model";
pub(super) const REVIEW: &str = "review";
/// `review` with only the hooks that guard tools, for a jump to the tools. It exists only where a middleware
/// declares that jump.
const APPROVE: &str = "approve";
const FINISH: &str = "finish";

/// What an agent's graph has besides its nodes.
pub(in crate::agent) struct Wiring {
    pub name: Option<String>,
    pub channels: Vec<ChannelSpec>,
    pub shared_channels: Vec<String>,
    pub parent_channels: Vec<String>,
    pub migrations: Vec<Migration>,
    pub on_open: Vec<OpenHook>,
    pub optional_channels: Vec<String>,
    pub attachments: Vec<Arc<dyn Any + Send + Sync>>,
    pub may_run: Vec<NestedGraph>,
    pub needs_store: bool,
}

/// What the node `model` needs.
pub(in crate::agent) struct Asking {
    pub model: Arc<dyn ChatModel>,
    pub system: Option<Arc<str>>,
    pub specs: Arc<[ToolSpec]>,
    pub max_repeated_turns: u32,
}

/// Without `asking`, the graph is a tool node: it runs the last reply's calls, and ends.
pub(in crate::agent) fn compile(
    wiring: Wiring,
    asking: Option<Asking>,
    parts: &Arc<Parts>,
) -> Result<Graph<Channels>> {
    let needs_store = wiring.needs_store;
    let graph = without_nodes(wiring, parts);
    match asking {
        Some(asking) => with_loop(graph, asking, needs_store, parts),
        None => with_one_turn(graph, parts),
    }
    .compile()
}

fn without_nodes(wiring: Wiring, parts: &Arc<Parts>) -> StateGraph<Channels> {
    let Wiring { name, channels, shared_channels, parent_channels, migrations, on_open, attachments, .. } =
        wiring;
    let own = [MESSAGES.spec(), JUMP.spec(), DISPATCH.spec(), TALLY.spec(), REFUSED.spec(), LISTED.spec()];
    let channels = (own.into_iter())
        .chain(parts.has_tool(Tool::returns_directly).then(|| RETURNED.spec()))
        .chain(parts.middleware.iter().flat_map(|middleware| middleware.channels()))
        .chain(channels)
        .map(|channel| {
            let is_among = |names: &[String]| names.iter().any(|name| name == channel.name());
            match (is_among(&shared_channels), is_among(&parent_channels)) {
                (true, _) => channel.shared_with_parent(),
                (_, true) => channel.read_from_parent(),
                _ => channel,
            }
        });
    let scrubbers: Vec<_> = parts.middleware.iter().filter_map(|middleware| middleware.scrubber()).collect();
    let (admitting, of_input) = (parts.clone(), Scrubbers::among(&scrubbers, Origin::Input));
    let mut graph = channels
        .fold(StateGraph::new(), StateGraph::channel)
        .default_name("agent")
        .keep_finished_on_new_input()
        // What Python's middleware kept in an imported thread.
        .optional_channels("langgraph.")
        .admit(move |admission| admit(&admitting, &of_input, admission));
    graph = name.into_iter().fold(graph, StateGraph::name);
    graph = migrations.into_iter().fold(graph, StateGraph::migration);
    graph = wiring.optional_channels.into_iter().fold(graph, StateGraph::optional_channels);
    graph = wiring.may_run.into_iter().fold(graph, StateGraph::may_run);
    graph = on_open.into_iter().fold(graph, StateGraph::on_open);
    graph = scrubbers.iter().map(HistoryScrubber::new).fold(graph, StateGraph::attach);
    graph = scrubbers.into_iter().fold(graph, StateGraph::attach);
    attachments.into_iter().fold(graph, StateGraph::attach_shared)
}

fn with_loop(
    graph: StateGraph<Channels>,
    asking: Asking,
    needs_store: bool,
    parts: &Arc<Parts>,
) -> StateGraph<Channels> {
    let middleware = &parts.middleware;
    let (returns_directly, hands_off) =
        (parts.has_tool(Tool::returns_directly), parts.has_tool(Tool::hands_off));
    let mut jumps: Vec<_> = middleware.iter().flat_map(|middleware| middleware.jumps()).collect();
    jumps.extend((returns_directly || hands_off).then_some(Jump::End));
    let or_jumps = |usual: &[&'static str]| {
        let mut targets: Vec<_> =
            usual.iter().copied().chain(jumps.iter().map(|jump| target(*jump))).collect();
        targets.sort_unstable();
        targets.dedup();
        targets
    };
    // Calls that a `before_agent` hook adds run only if it jumps to them.
    let mut begin =
        Node::new(BEGIN, |state: Arc<Channels>, _| async move { pairing::repair(&state, Scope::LastTurn) });
    if needs_store {
        begin = begin.before("(store)", require_store);
    }
    let (asking, stack) = (Arc::new(asking), parts.clone());
    let mut model =
        Node::new(MODEL, move |state, context| ask_model(asking.clone(), stack.clone(), state, context))
            .before("(pairing)", close_turn);
    if hands_off {
        begin = begin.before("(hand off)", drop_stale);
        model = model.before("(hand off)", end_if_handed_off);
    }
    if returns_directly {
        model = model.before("(return directly)", with_parts(parts, end_if_returned));
    }
    let graph = graph
        .add_node(Phase::BeforeAgent.attach(paired(begin, Scope::Everything), middleware))
        .add_node(Phase::BeforeModel.attach(model, middleware))
        .add_node(reviewing(REVIEW, parts));
    let graph = with_tools(graph, parts)
        .add_node(Phase::AfterAgent.attach(finish(), middleware))
        .edge(START, BEGIN)
        .edge(TOOL_NODE, MODEL)
        .branch(BEGIN, or_jumps(&[MODEL]), |state| jump(state).map(|jump| jump.map_or(MODEL, target)))
        .branch(MODEL, or_jumps(&[REVIEW]), |state| jump(state).map(|jump| jump.map_or(REVIEW, target)))
        .branch(REVIEW, or_jumps(&[TOOL_NODE, MODEL, FINISH]), after_review)
        .branch(FINISH, or_jumps(&endings(parts)).into_iter().filter(|to| *to != FINISH), move |state| {
            let ending = if hands_off { after_finish(state) } else { END };
            jump(state).map(|jump| jump.filter(|jump| *jump != Jump::End).map_or(ending, target))
        });
    if !jumps.contains(&Jump::Tools) {
        return graph;
    }
    graph.add_node(reviewing(APPROVE, parts)).branch(APPROVE, [TOOL_NODE, MODEL, FINISH], after_review)
}

fn with_one_turn(graph: StateGraph<Channels>, parts: &Arc<Parts>) -> StateGraph<Channels> {
    let graph = graph.node(BEGIN, with_parts(parts, mend_calls)).add_node(reviewing(REVIEW, parts));
    with_tools(graph, parts)
        .add_node(finish())
        .edge(START, BEGIN)
        .edge(BEGIN, REVIEW)
        .edge(TOOL_NODE, FINISH)
        .branch(REVIEW, [TOOL_NODE, FINISH], |state| {
            let sends = match Turn::last(state.get(&MESSAGES)?) {
                Some(turn) if jump(state)?.is_none() => due_calls(state, &turn)?,
                _ => Vec::new(),
            };
            Ok::<_, Error>(if sends.is_empty() { vec![FINISH.into()] } else { sends })
        })
        .branch(FINISH, endings(parts), after_finish)
}

fn with_tools(graph: StateGraph<Channels>, parts: &Arc<Parts>) -> StateGraph<Channels> {
    let tools = parts.clone();
    let node = Node::worker(&TOOL, move |batch, state: Arc<Channels>, context| {
        tool_task::run(tools.current(Some(&*state)), batch, state, context)
    });
    // LangGraph's clients take a graph that runs under this name for a sub-agent.
    let graph = graph.add_node(node.wire_name("tools"));
    if parts.has_tool(Tool::hands_off) {
        graph.channel(HANDOFF.spec()).node(HAND_OFF, hand_off)
    } else {
        graph
    }
}

/// Treats the reply that a tool node is given as an agent treats its model's.
async fn mend_calls(parts: Arc<Parts>, state: Arc<Channels>, _: Context) -> NodeResult<Update<Channels>> {
    let Some(Turn { reply, .. }) = Turn::last(state.get(&MESSAGES)?) else { return Ok(Update::new()) };
    let mended = pairing::with_distinct_call_ids(parts.unquote_numbers(reply.clone(), &[]));
    Ok(if mended.tool_calls() == reply.tool_calls() {
        Update::new()
    } else {
        Update::new().write(&MESSAGES, mended)
    })
}

/// The guards' hooks come last, and in `approve` they are the only ones.
fn reviewing(name: &str, parts: &Arc<Parts>) -> Node<Channels> {
    let (guards, others): (Vec<_>, Vec<_>) =
        parts.middleware.iter().cloned().partition(|middleware| middleware.guards_tools());
    let node = Node::new(name, with_parts(parts, review::review));
    Phase::AfterModel
        .attach(Phase::AfterModel.attach(node, if name == APPROVE { &[] } else { &others }), &guards)
}

fn finish() -> Node<Channels> {
    paired(Node::new(FINISH, |_, _| async { Ok(()) }), Scope::LastTurn)
}

fn paired(node: Node<Channels>, scope: Scope) -> Node<Channels> {
    node.before("(pairing)", move |state, _| async move { pairing::repair(&state, scope) })
}

fn endings(parts: &Parts) -> Vec<&'static str> {
    [END].into_iter().chain(parts.has_tool(Tool::hands_off).then_some(HAND_OFF)).collect()
}

fn due_calls(state: &Channels, turn: &Turn<'_>) -> Result<Vec<Goto>> {
    Ok(state.get(&DISPATCH)?.unanswered(turn).map(|batch| TOOL.send(batch)).collect())
}

fn with_parts<Fut>(
    parts: &Arc<Parts>,
    node: fn(Arc<Parts>, Arc<Channels>, Context) -> Fut,
) -> impl Fn(Arc<Channels>, Context) -> Fut + use<Fut> {
    let parts = parts.clone();
    move |state, context| node(parts.current(Some(&*state)), state, context)
}

fn target(jump: Jump) -> &'static str {
    match jump {
        Jump::Model => MODEL,
        Jump::Tools => APPROVE,
        Jump::End => FINISH,
    }
}

fn jump(state: &Channels) -> Result<Option<Jump>> {
    state.get(&JUMP).copied()
}

/// Building cannot tell, since `with_store`, a parent graph or a server may still bring one.
async fn require_store(_: Arc<Channels>, context: Context) -> NodeResult<()> {
    let problem = "the agent needs a store, as for a `StoreBackend`, and has none; give it one with `store` on its \
                   builder, or with `with_store` on its graph or on that backend";
    context.store().map(drop).map_err(|error| Error::new(error.kind(), problem).into())
}

async fn ask_model(
    asking: Arc<Asking>,
    mut parts: Arc<Parts>,
    state: Arc<Channels>,
    context: Context,
) -> NodeResult<Update<Channels>> {
    stop_if_stuck(state.get(&MESSAGES)?, asking.max_repeated_turns, &context).await?;
    let (conversation, tally) = state.get(&TALLY)?.advance(state.get(&MESSAGES)?);
    let (mut specs, mut update) = (asking.specs.clone(), Update::new());
    if let Some(sources) = parts.sources.clone() {
        let change = Box::pin(sources.change(&state, &context)).await?;
        let tools = sources.tools(change.as_deref().or(state.get(&LISTED)?.as_deref()));
        specs = tools.iter().map(|tool| tool.spec().clone()).collect();
        parts = parts.with_tools(tools);
        if change.is_some() {
            update = update.write(&LISTED, change);
        }
    }
    let start = state.get(&TALLY)?.start_of(state.get(&MESSAGES)?);
    let mut request = ChatRequest::new(scrubbed_history(&context, conversation, start)).with_tools(specs);
    request.system.clone_from(&asking.system);
    let call = ModelCall { model: asking.model.clone(), request, state };
    let reply = refused::ask(call, &NextModel { parts, position: 0, context }).await?;
    if reply.message.role() != Role::Assistant {
        return Err(NodeError::msg(format!(
            "a reply must be an assistant message, not a {} one",
            reply.message.role()
        )));
    }
    Ok(reply
        .update
        .and(update)
        .write(&MESSAGES, pairing::with_distinct_call_ids(reply.message))
        .write(&TALLY, tally))
}

fn after_review(state: &Channels) -> Result<Vec<Goto>> {
    if let Some(jump) = jump(state)? {
        return Ok(vec![target(jump).into()]);
    }
    let Some(turn) = Turn::last(state.get(&MESSAGES)?).filter(|turn| !turn.calls().is_empty()) else {
        return Ok(vec![FINISH.into()]);
    };
    let sends = due_calls(state, &turn)?;
    Ok(if sends.is_empty() { vec![MODEL.into()] } else { sends })
}

/// Pairs the last turn's calls with results. But calls that a fork or an update changed after their review have
/// yet to run: skipping the model leads to the review again.
async fn close_turn(state: Arc<Channels>, _: Context) -> NodeResult<Command<Channels>> {
    let dispatch = state.get(&DISPATCH)?;
    let is_unreviewed = |turn: Turn<'_>| !dispatch.is_for(turn.reply) && turn.is_waiting();
    if jump(&state)?.is_none() && Turn::last(state.get(&MESSAGES)?).is_some_and(is_unreviewed) {
        return Ok(Command::default().skip_rest());
    }
    pairing::repair(&state, Scope::LastTurn).map(Command::new)
}

fn admit(
    parts: &Arc<Parts>,
    scrubbers: &Scrubbers,
    mut admission: Admission<'_, Channels>,
) -> NodeResult<()> {
    if let Admission::Signal(SentMessages::SIGNAL, value) = admission {
        let mut channels = parts.middleware.iter().flat_map(|middleware| middleware.channels());
        if !channels.any(|channel| channel.name() == SentMessages::CHANNEL.name()) {
            return Err(NodeError::msg(
                "this agent takes no messages while it runs; give it `Steering`, or start a run",
            ));
        }
        return SentMessages::admit_as_input(value, |input| admit(parts, scrubbers, Admission::Input(input)));
    }
    for middleware in &parts.middleware {
        middleware.admit(admission.reborrow())?;
    }
    scrubbers.admit(admission.reborrow())?;
    match admission {
        Admission::Answer(question, answer) => review::admit_answer(&parts.current(None), question, answer),
        _ => Ok(()),
    }
}
