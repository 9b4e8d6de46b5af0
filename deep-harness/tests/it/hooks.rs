use std::sync::Arc;

use deep_harness::middleware::{
    Flow, Jump, Middleware, ModelCall, ModelReply, NextModel, NextTool, ToolRequest, after_agent,
    after_model, before_model, wrap_model_call,
};
use deep_harness::{Agent, MESSAGES, ToolOutput, async_trait};
use deep_models::{Message, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::reducer::Sum;
use graph_core::{Admission, Channel, Channels, Context, ErrorKind, NodeError, NodeResult, Update};
use serde_json::json;

use crate::stage::{Log, calling, one_turn, texts};

const COUNT: Channel<Sum<u32>> = Channel::new("count");

struct Tracer(&'static str, Log);

impl Tracer {
    fn trace(&self, hook: &str) -> NodeResult<Flow> {
        self.1.add(format!("{hook} {}", self.0));
        Ok(Flow::proceed())
    }
}

#[async_trait]
impl Middleware for Tracer {
    fn name(&self) -> &str {
        self.0
    }

    fn instructions(&self) -> Option<String> {
        Some(format!("from {}", self.0))
    }

    fn admit(&self, admission: Admission<'_, Channels>) -> NodeResult<()> {
        let Admission::Input(input) = admission else { return Ok(()) };
        let is_secret =
            input.get(&MESSAGES).is_some_and(|edits| edits.items().any(|message| message.text() == "secret"));
        if is_secret { Err(NodeError::msg("no secrets")) } else { Ok(()) }
    }

    async fn before_agent(&self, _: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        self.trace("before_agent")
    }

    async fn before_model(&self, _: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        self.trace("before_model")
    }

    async fn wrap_model_call(&self, call: ModelCall, _: &Context, next: NextModel) -> NodeResult<ModelReply> {
        let _ = self.trace("wrap_model_call")?;
        next.run(call).await
    }

    async fn after_model(&self, _: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        self.trace("after_model")
    }

    async fn wrap_tool_call(
        &self,
        request: ToolRequest,
        _: &Context,
        next: NextTool,
    ) -> NodeResult<ToolOutput> {
        let _ = self.trace("wrap_tool_call")?;
        next.run(request).await
    }

    async fn after_agent(&self, _: &Arc<Channels>, _: &Context) -> NodeResult<Flow> {
        self.trace("after_agent")
    }
}

#[tokio::test]
async fn hooks_nest_in_order_and_add_no_steps() {
    let (log, model) = (Log::default(), one_turn([("log", json!({}))]));
    let builder =
        Agent::builder(model.clone()).system_prompt("mine").tool(log.tool("log")).checkpointer(Memory::new());
    let agent =
        builder.middleware(Tracer("a", log.clone())).middleware(Tracer("b", log.clone())).build().unwrap();
    agent.thread("t").run(Agent::input("go")).await.unwrap();

    let turn =
        "before_model a, before_model b, wrap_model_call a, wrap_model_call b, after_model b, after_model a";
    let tool = "wrap_tool_call a, wrap_tool_call b, log {}";
    let expected =
        format!("before_agent a, before_agent b, {turn}, {tool}, {turn}, after_agent b, after_agent a");
    assert_eq!(log.lines().join(", "), expected);
    assert_eq!(model.requests()[0].system.as_deref(), Some("mine\n\nfrom a\n\nfrom b"));
    let steps: Vec<_> =
        agent.thread("t").history().await.unwrap().into_iter().rev().flat_map(|step| step.next).collect();
    assert_eq!(steps, ["__start__", "start", "model", "review", "tool", "model", "review", "finish"]);
    insta::assert_snapshot!(agent.to_mermaid());
}

#[tokio::test]
async fn refused_input_is_never_stored() {
    let agent = Agent::builder(ScriptedModel::new([]))
        .middleware(Tracer("a", Log::default()))
        .checkpointer(Memory::new());
    let thread = agent.build().unwrap().thread("t");
    assert_eq!(thread.run(Agent::input("secret")).await.unwrap_err().kind(), ErrorKind::Refused);
    assert!(thread.record().await.unwrap().is_none());
}

#[tokio::test]
async fn a_jump_to_the_end_skips_its_phase_and_the_model_but_not_after_agent() {
    let (log, model) = (Log::default(), ScriptedModel::new([]));
    let refusal = || Update::new().write(&MESSAGES, Message::assistant("No."));
    let guard =
        before_model("guard", move |_, _| async move { Ok(Flow::jump(Jump::End).with_update(refusal())) });
    let agent = Agent::builder(model)
        .middleware(guard.can_jump(Jump::End))
        .middleware(Tracer("b", log.clone()))
        .build()
        .unwrap();
    assert_eq!(Agent::answer(&agent.run(Agent::input("go")).await.unwrap().state).unwrap(), "No.");
    assert_eq!(log.lines(), ["before_agent b", "after_agent b"]);
}

#[tokio::test]
async fn an_undeclared_jump_fails_by_name() {
    let guard = before_model("guard", |_, _| async { Ok(Flow::jump(Jump::End)) });
    let error = Agent::builder(ScriptedModel::new([]))
        .middleware(guard)
        .build()
        .unwrap()
        .run(Agent::input("go"))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("`guard` jumped to End without declaring"), "{error}");
}

#[tokio::test]
async fn after_agent_can_send_the_agent_back_to_the_model() {
    let again = after_agent("again", |state, _| async move {
        let more = Update::new().write(&COUNT, 1).write(&MESSAGES, Message::user("Try harder."));
        Ok(if *state.get(&COUNT)? == 0 { Flow::jump(Jump::Model).with_update(more) } else { Flow::proceed() })
    });
    let model = ScriptedModel::new([Message::assistant("draft"), Message::assistant("better")]);
    let agent =
        Agent::builder(model).middleware(again.can_jump(Jump::Model).with_channel(&COUNT)).build().unwrap();
    assert_eq!(Agent::answer(&agent.run(Agent::input("go")).await.unwrap().state).unwrap(), "better");
}

#[tokio::test]
async fn a_jump_to_the_tools_still_needs_approval() {
    let log = Log::default();
    let shortcut = before_model("shortcut", |state, _| async move {
        let call = Update::new().write(&MESSAGES, calling([("log", json!({}))]));
        Ok(if state.get(&MESSAGES)?.len() == 1 {
            Flow::jump(Jump::Tools).with_update(call)
        } else {
            Flow::proceed()
        })
    });
    let builder = Agent::builder(ScriptedModel::new([Message::assistant("done")]))
        .middleware(shortcut.can_jump(Jump::Tools));
    let thread = builder
        .tool(log.tool("log"))
        .interrupt_on("log")
        .checkpointer(Memory::new())
        .build()
        .unwrap()
        .thread("t");
    assert!(thread.run(Agent::input("go")).await.unwrap().is_paused());
    assert!(log.lines().is_empty());
    let done = thread.answer(json!({ "decisions": [{ "type": "approve" }] })).await.unwrap();
    assert_eq!(texts(&done.state), ["log {}"]);
}

#[tokio::test]
async fn a_call_that_a_hook_answers_does_not_run() {
    let log = Log::default();
    let answering = after_model("answer", |state, _| async move {
        let asks = state.get(&MESSAGES)?.last().is_some_and(|reply| !reply.tool_calls().is_empty());
        Ok(if asks {
            Update::new().write(&MESSAGES, Message::tool_result("c1", "cached"))
        } else {
            Update::new()
        })
    });
    let model = one_turn([("log", json!({ "n": 0 })), ("log", json!({ "n": 1 }))]);
    let agent = Agent::builder(model).tool(log.tool("log")).middleware(answering).build().unwrap();
    assert_eq!(texts(&agent.run(Agent::input("go")).await.unwrap().state), [r#"log {"n":0}"#, "cached"]);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test]
async fn a_pause_in_a_model_wrapper_does_not_call_the_model_again() {
    let confirm = wrap_model_call("confirm", |call, context, next| async move {
        let reply = next.run(call.with_instructions("extra")).await?;
        let suffix: String = context.interrupt(reply.message.text())?;
        let changed = Message::assistant(format!("{}{suffix}", reply.message.text()));
        Ok(ModelReply::from(changed).with_update(Update::new().write(&COUNT, 1)))
    });
    let model = ScriptedModel::new([Message::assistant("hi")]);
    let agent = Agent::builder(model.clone())
        .middleware(confirm.with_channel(&COUNT))
        .checkpointer(Memory::new())
        .build()
        .unwrap();
    agent.thread("t").run(Agent::input("go")).await.unwrap();
    let done = agent.thread("t").answer("!").await.unwrap();
    assert_eq!((Agent::answer(&done.state).unwrap().as_str(), *done.state.get(&COUNT).unwrap()), ("hi!", 1));
    assert_eq!(
        model.requests().iter().map(|request| request.system.as_deref()).collect::<Vec<_>>(),
        [Some("extra")]
    );
}
