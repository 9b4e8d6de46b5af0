//! Each limit of `docs/limits.md` can be reached, and going beyond it leaves the thread usable.

use deep_harness::middleware::SubAgent;
use deep_harness::{Agent, Tool, ToolContext};
use deep_models::{Message, Role, ScriptedModel, ToolCall, ToolSpec};
use deepgraph_tests::workloads::agent::approve;
use deepgraph_tests::workloads::graphs::Work;

use super::support::*;

const MIB: usize = 1 << 20;

fn thread_of<S: State>(graph: StateGraph<S>) -> Thread<S> {
    graph.compile().unwrap().with_checkpointer(Memory::new()).thread("t")
}

#[tokio::test]
async fn a_write_is_at_most_64_mib() {
    let graph = StateGraph::<Work>::new().edge(START, "write").node("write", |state, _| async move {
        Ok(match state.name.as_str() {
            "one value" => Work::update().name("x".repeat(64 * MIB + 1)),
            "many items" => Work::update().log(vec!["x".repeat(MIB); 64]),
            _ => Work::update().log(["x".repeat(63 * MIB)]),
        })
    });
    let thread = thread_of(graph);
    for how in ["one value", "many items"] {
        fails(
            thread.run(Work::update().name(how)).await,
            ErrorKind::Encode,
            &["`write`", "channel", "64 MiB"],
        );
        assert_eq!(thread.state().await.unwrap().state, Work { name: how.into(), ..Work::default() });
    }
    fails(thread.run(Work::update().name("x".repeat(65 * MIB))).await, ErrorKind::Encode, &["64 MiB"]);
    assert_eq!(
        thread.run(Work::update().name("fits")).await.unwrap().state.log.get(0).unwrap().len(),
        63 * MIB
    );
}

#[tokio::test]
async fn an_item_at_the_deepest_nesting_does_not_block_a_later_snapshot() {
    #[derive(Clone, Default, State)]
    struct Deep {
        #[reducer(append)]
        items: List<Value>,
        #[reducer(sum)]
        count: u32,
    }
    let item = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let written = item.clone();
    let graph = StateGraph::<Deep>::new()
        .node("step", move |state, _| {
            let items = Vec::from_iter((state.count == 0).then(|| written.clone()));
            async { Ok(Deep::update().items(items).count(1)) }
        })
        .edge(START, "step")
        .branch("step", ["step", END], |state| if state.count < 400 { "step" } else { END });
    let thread = thread_of(graph);
    thread.run(Deep::update()).await.unwrap();
    assert_eq!(thread.state().await.unwrap().state.items, [item]);
}

#[tokio::test]
async fn a_step_chooses_at_most_a_million_destinations() {
    const WORKER: Target<()> = Target::new("worker");
    let graph = || {
        StateGraph::<Work>::new()
            .node("plan", |_, _| async { Ok(()) })
            .worker(&WORKER, |(), _, _| async { Ok(Work::update().count(1)) })
            .edge(START, "plan")
            .branch("plan", ["worker"], |state| {
                (0..state.name.parse().unwrap()).map(|_: u32| WORKER.send(())).collect::<Vec<_>>()
            })
    };
    let thread = thread_of(graph());
    fails(
        thread.run(Work::update().name("1000001")).await,
        ErrorKind::InvalidRoute,
        &["`plan`", "1000000", "batches"],
    );
    thread.update(Work::update().name("3")).as_node("plan").await.unwrap();
    assert_eq!(thread.resume().await.unwrap().state.count, 3);
    let widest = graph().interrupt_before(["worker"]).compile().unwrap().run(Work::update().name("1000000"));
    assert_eq!(widest.await.unwrap().next.len(), 1_000_000);
}

/// Deep agents, each the sub-agent of the one before. The innermost asks for approval.
fn chain_of_agents(depth: usize) -> Agent {
    let calling = |tool: &'static str, arguments: Value| {
        ScriptedModel::from_fn(move |request| {
            Ok(match request.messages.iter().find(|message| message.role() == Role::Tool) {
                Some(result) => Message::assistant(result.text().to_string()),
                None => Message::assistant("").with_tool_call(ToolCall::new("1", tool, arguments.clone())),
            })
        })
    };
    let spec = ToolSpec::new("dig", "Digs.", json!({ "type": "object" }));
    let dig = Tool::from_spec(spec, |_: Value, _: ToolContext| async { NodeResult::Ok("bottom".to_owned()) });
    let innermost = Agent::deep(calling("dig", json!({}))).tool(dig).interrupt_on("dig");
    let outermost = (0..depth).fold(innermost, |inner, _| {
        let inner = SubAgent::agent(
            "inner",
            "Goes deeper.",
            &inner.nested().without_general_purpose().build().unwrap(),
        );
        Agent::deep(calling("task", json!({ "description": "go", "subagent_type": "inner" }))).subagent(inner)
    });
    outermost.checkpointer(Memory::new()).build().unwrap()
}

#[test]
fn sub_agents_nest_24_deep_on_a_default_stack() {
    let nest = async {
        let thread = chain_of_agents(24).thread("t");
        let paused = thread.run(Agent::input("go")).stream(event::Modes::ALL).outcome().await.unwrap();
        let done = thread.answer(approve(&paused.interrupts[0]).unwrap()).await.unwrap();
        assert_eq!(Agent::answer(&done.state).unwrap(), "bottom");

        // The model that went too deep is told so, and the run goes on.
        let told = chain_of_agents(25).run(Agent::input("go")).await.unwrap();
        assert!(Agent::answer(&told.state).unwrap().contains("nested more than 24 deep"));
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    std::thread::Builder::new()
        .stack_size(2 * MIB)
        .spawn(move || runtime.block_on(nest))
        .unwrap()
        .join()
        .unwrap();
}
