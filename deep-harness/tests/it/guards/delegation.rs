//! A tool keeps its agent's guards wherever it is handed.

use deep_harness::middleware::{
    Flow, FnMiddleware, Middleware, NextTool, SubAgentSpec, SubAgents, ToolCallLimit, ToolRequest,
    after_model, before_model, wrap_tool_call,
};
use deep_harness::{
    Agent, ApprovalRequest, ApprovalResponse, Decision, MESSAGES, ToolError, ToolOutput, async_trait,
};
use deep_models::{Message, Role, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::reducer::{Last, Sum};
use graph_core::{Channel, ChannelSpec, Channels, Context, NodeResult, Update};
use serde_json::json;

use super::{approve, done, task};
use crate::stage::{Log, calling, codes, one_turn};

/// Calls `wipe` and `look`, and then ends.
fn wiper() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let has_called = request.messages.last().unwrap().role() == Role::Tool;
        Ok(if has_called { done() } else { calling([("wipe", json!({})), ("look", json!({}))]) })
    })
}

fn no_wiping() -> FnMiddleware {
    wrap_tool_call("guard", |request, _, next| async move {
        if request.call.name() == "wipe" {
            Err(ToolError::new("blocked").into())
        } else {
            next.run(request).await
        }
    })
}

fn answering_wipes() -> FnMiddleware {
    after_model("guard", |state, _| async move {
        let calls = state.get(&MESSAGES)?.last().unwrap().tool_calls().iter();
        let refusals =
            calls.filter(|call| call.name() == "wipe").map(|call| Message::tool_result(call.id(), "no"));
        Ok(Update::new().write(&MESSAGES, refusals.collect::<Vec<_>>()))
    })
}

#[tokio::test]
async fn a_guard_holds_in_every_declared_sub_agent() {
    for guard in [no_wiping, answering_wipes] {
        let log = Log::default();
        let tools = || [log.tool("wipe"), log.tool("look")];
        let helper = || SubAgentSpec::new("helper", "Helps.").model(wiper());
        let helpers = || SubAgents::new([helper()]).with_default_tools(tools());
        let deep = |model| Agent::deep(model).tools(tools()).middleware(guard());

        let calls = [calling([task("general-purpose")]), calling([("wipe", json!({})), ("look", json!({}))])];
        let middle = SubAgentSpec::new("middle", "Delegates.").model(one_turn([task("helper")]));
        let agents = [
            deep(ScriptedModel::new(calls.into_iter().chain([done(), done()]))).build(),
            deep(one_turn([task("helper")])).subagent(helper()).build(),
            deep(one_turn([task("middle")])).subagent(middle.middleware(helpers())).build(),
            Agent::builder(one_turn([task("helper")])).middleware(helpers()).middleware(guard()).build(),
        ];
        for agent in agents {
            agent.unwrap().run(Agent::input("go")).await.unwrap();
        }
        assert_eq!(log.lines(), ["look {}"; 4]);
    }
}

#[tokio::test]
async fn a_guard_judges_by_its_agents_state_and_counts_across_sub_agents() {
    const ALLOWED: Channel<Last<Option<u32>>> = Channel::new("allowed").private();
    const WIPED: Channel<Sum<u32>> = Channel::new("wiped").private();
    struct Ration;
    #[async_trait]
    impl Middleware for Ration {
        fn name(&self) -> &str {
            "ration"
        }

        fn channels(&self) -> Vec<ChannelSpec> {
            vec![ALLOWED.spec(), WIPED.spec()]
        }

        async fn before_agent(&self, _: &std::sync::Arc<Channels>, _: &Context) -> NodeResult<Flow> {
            Ok(Update::new().write(&ALLOWED, Some(1)).into())
        }

        async fn wrap_tool_call(
            &self,
            request: ToolRequest,
            _: &Context,
            next: NextTool,
        ) -> NodeResult<ToolOutput> {
            if request.call.name() != "wipe" {
                return next.run(request).await;
            }
            if *request.state.get(&ALLOWED)? == Some(*request.state.get(&WIPED)?) {
                return Err(ToolError::new("no more").into());
            }
            Ok(next.run(request).await?.with_update(Update::new().write(&WIPED, 1)))
        }
    }
    let log = Log::default();
    let model = ScriptedModel::new([calling([task("helper")]), calling([task("helper")]), done()]);
    let agent = Agent::deep(model).tools([log.tool("wipe"), log.tool("look")]).middleware(Ration);
    let agent =
        agent.subagent(SubAgentSpec::new("helper", "Helps.").model(wiper())).checkpointer(Memory::new());
    let thread = agent.build().unwrap().thread("t");
    thread.run(Agent::input("go")).await.unwrap();
    assert_eq!(log.lines(), ["wipe {}", "look {}", "look {}"]);
    assert!(thread.replay().await.unwrap().difference.is_none());
}

#[tokio::test]
async fn other_hooks_reach_a_sub_agent_only_if_they_are_inherited() {
    for (is_inherited, turns) in [(false, 2), (true, 4)] {
        let log = Log::default();
        let seen = log.clone();
        let count = before_model("count", move |_, _| {
            seen.add("turn");
            async { Ok(()) }
        });
        let agent = Agent::deep(one_turn([task("helper")]))
            .middleware(if is_inherited { count.inherited() } else { count })
            .subagent(SubAgentSpec::new("helper", "Helps.").model(wiper()));
        agent.build().unwrap().run(Agent::input("go")).await.unwrap();
        assert_eq!(log.lines().len(), turns);
    }
}

#[tokio::test]
async fn a_sub_agents_own_rule_leaves_the_parents_for_other_tools() {
    let helper = || SubAgentSpec::new("helper", "Helps.").model(wiper()).approval_rules(["look"]);
    let log = Log::default();
    let tools = || [log.tool("wipe"), log.tool("look")];
    let deep = |helper| {
        let agent = Agent::deep(one_turn([task("helper")])).tools(tools()).interrupt_on("wipe");
        agent.subagent(helper).checkpointer(Memory::new()).build()
    };
    let plain = Agent::builder(one_turn([task("helper")])).tools(tools()).interrupt_on("wipe");
    let plain =
        plain.middleware(SubAgents::new([helper()]).with_default_tools(tools())).checkpointer(Memory::new());
    for (agent, expected) in [
        (deep(helper()), &["wipe", "look"][..]),
        (plain.build(), &["wipe", "look"]),
        (deep(helper().without_approval("wipe")), &["look"]),
    ] {
        let paused = agent.unwrap().thread("t").run(Agent::input("go")).await.unwrap();
        let asked = ApprovalRequest::of(&paused.interrupts[0]).unwrap().action_requests;
        assert_eq!(asked.iter().map(|action| action.name.as_str()).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_guard_reads_a_private_channel_of_its_agent_in_a_sub_agent_too() {
    const LOCKED: Channel<Last<bool>> = Channel::new("locked").private();
    const OPEN_LOCK: Channel<Last<bool>> = Channel::new("open_lock");
    let guard = |lock: Channel<Last<bool>>| {
        wrap_tool_call("guard", move |request, _, next| {
            let lock = lock.clone();
            async move {
                if request.call.name() == "wipe" && *request.state.get(&lock)? {
                    return Err(ToolError::new("locked").into());
                }
                next.run(request).await
            }
        })
    };
    let log = Log::default();
    let deep = || {
        let agent = Agent::deep(one_turn([task("helper")])).tools([log.tool("wipe"), log.tool("look")]);
        agent.subagent(SubAgentSpec::new("helper", "Helps.").model(wiper()))
    };
    let locking = before_model("locking", |_, _| async { Ok(Update::new().write(&LOCKED, true)) });
    let agent = deep().channel(&LOCKED).middleware(locking).middleware(guard(LOCKED));
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    let agent = deep().middleware(guard(OPEN_LOCK).with_channel(&OPEN_LOCK).inherited());
    agent.build().unwrap().run(Agent::input("go").write(&OPEN_LOCK, true)).await.unwrap();
    assert_eq!(log.lines(), ["look {}"; 2]);
}

#[tokio::test]
async fn a_limit_on_one_tool_counts_the_calls_of_all_sub_agents() {
    let wipe = || calling([("wipe", json!({}))]);
    let input = || [wipe(), calling([task("helper"), task("helper"), task("helper")]), wipe(), done()];
    let log = Log::default();
    let agent = Agent::deep(ScriptedModel::new(input().into_iter().chain(input())))
        .tools([log.tool("wipe"), log.tool("look")])
        .middleware(ToolCallLimit::of("wipe").per_run(3).per_thread(5))
        .subagent(SubAgentSpec::new("helper", "Helps.").model(wiper()));
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    for wipes in [3, 5] {
        thread.run(Agent::input("go")).await.unwrap();
        assert_eq!(log.lines().iter().filter(|line| *line == "wipe {}").count(), wipes);
    }
    assert!(thread.replay().await.unwrap().difference.is_none());
}

#[tokio::test]
async fn a_sub_agents_call_counts_once_through_its_approval() {
    let log = Log::default();
    let delegate = || calling([task("helper")]);
    let agent = Agent::deep(ScriptedModel::new([delegate(), delegate(), delegate(), done()]))
        .tools([log.tool("wipe"), log.tool("look")])
        .interrupt_on("wipe")
        .middleware(ToolCallLimit::of("wipe").per_run(2))
        .subagent(SubAgentSpec::new("helper", "Helps.").model(wiper()));
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    let mut outcome = thread.run(Agent::input("go")).await.unwrap();
    while outcome.is_paused() {
        outcome = approve(&thread, &outcome).await.unwrap();
    }
    assert_eq!(log.lines().iter().filter(|line| *line == "wipe {}").count(), 2);
}

#[tokio::test]
async fn an_edit_into_another_tool_meets_the_hooks_and_the_limits() {
    let looking = || calling([("look", json!({}))]);
    let log = Log::default();
    let agent = || {
        let model = ScriptedModel::new([looking(), looking(), done()]);
        let agent = Agent::builder(model).tools([log.tool("wipe"), log.tool("look")]).interrupt_on("look");
        agent.middleware(ToolCallLimit::of_all().per_run(2)).checkpointer(Memory::new())
    };
    for (agent, wipes, results) in [
        (agent().middleware(answering_wipes()), 0, ["ok", "ok"]),
        (agent().middleware(ToolCallLimit::of("wipe").per_run(1)), 1, ["ok", "TOOL_CALL_LIMIT"]),
    ] {
        let thread = agent.build().unwrap().thread("t");
        let mut outcome = thread.run(Agent::input("go")).await.unwrap();
        while outcome.is_paused() {
            outcome = thread.answer(ApprovalResponse::from(Decision::edit("wipe", json!({})))).await.unwrap();
        }
        assert_eq!(log.lines(), vec!["wipe {}"; wipes]);
        assert_eq!(codes(&outcome.state), results);
        assert!(thread.replay().await.unwrap().difference.is_none());
    }
}

#[tokio::test]
async fn a_guards_writes_to_a_plain_channel_come_back_and_stay_private() {
    const WIPED: Channel<Last<u32>> = Channel::new("wiped").private();
    struct Once;
    #[async_trait]
    impl Middleware for Once {
        fn name(&self) -> &str {
            "once"
        }

        fn channels(&self) -> Vec<ChannelSpec> {
            vec![WIPED.spec()]
        }

        async fn wrap_tool_call(
            &self,
            request: ToolRequest,
            _: &Context,
            next: NextTool,
        ) -> NodeResult<ToolOutput> {
            match (request.call.name(), *request.state.get(&WIPED)?) {
                ("wipe", 0) => Ok(next.run(request).await?.with_update(Update::new().write(&WIPED, 1))),
                ("wipe", _) => Err(ToolError::new("no more").into()),
                _ => next.run(request).await,
            }
        }
    }
    let (log, memory) = (Log::default(), Memory::new());
    let thread = |id, model| {
        let agent =
            Agent::deep(model).tools([log.tool("wipe"), log.tool("look")]).middleware(Once).channel(&WIPED);
        let agent = agent.subagent(SubAgentSpec::new("helper", "Helps.").model(wiper()));
        agent.checkpointer(memory.clone()).build().unwrap().thread(id)
    };
    let in_turn = ScriptedModel::new([calling([task("helper")]), calling([task("helper")]), done()]);
    thread("t", in_turn).run(Agent::input("go")).await.unwrap();
    assert_eq!(log.lines(), ["wipe {}", "look {}", "look {}"]);
    let archive = graph_core::Archive::new(memory.clone());
    let outline = archive.outline("t", &archive.nested("t").await.unwrap()[0]).await.unwrap();
    assert!(outline.channels.iter().any(|channel| channel.name == "wiped" && channel.is_private()));

    let together = thread("u", one_turn([task("helper"), task("helper")])).run(Agent::input("go")).await;
    assert!(together.unwrap_err().to_string().contains("both wrote channel `wiped`"));
}
