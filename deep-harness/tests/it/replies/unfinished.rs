use std::sync::Arc;

use deep_harness::middleware::{
    ModelFallback, Pii, PiiKind, Size, SubAgentSpec, Summarization, ToolSelector,
};
use deep_harness::{Agent, MESSAGES, call_model, call_structured, error_code};
use deep_models::structured::Structured;
use deep_models::{
    ChatRequest, FinishReason, Message, ModelError, ModelErrorKind, Reasoning, ScriptedModel, TokenUsage,
};
use graph_checkpoint::Memory;
use graph_core::{Channels, Context, START, StateGraph, Status, Update};
use serde_json::{Value, json};

use crate::stage::{Log, calling, codes, one_turn, texts};

fn say(text: &str) -> Message {
    Message::assistant(text)
}

fn cut(text: &str) -> Message {
    say(text).with_finish_reason(FinishReason::Length)
}

fn filtered(text: &str) -> Message {
    say(text).with_finish_reason(FinishReason::ContentFilter)
}

fn always(reply: Message) -> ScriptedModel {
    ScriptedModel::from_fn(move |_| Ok(reply.clone()))
}

/// Each reply, with its code and how often it is asked for.
fn unfinished() -> [(Message, &'static str, usize); 6] {
    [
        (say(" \n"), "MODEL_EMPTY_REPLY", 3),
        (say("").with_block(Reasoning::new("Hm.")), "MODEL_EMPTY_REPLY", 3),
        (say("Let me look.").with_finish_reason(FinishReason::ToolCalls), "MODEL_EMPTY_REPLY", 3),
        (cut("High tide is"), "MODEL_CUT_OFF", 3),
        (filtered("High tide"), "MODEL_REFUSED", 2),
        (calling([("log", json!({}))]).with_finish_reason(FinishReason::ContentFilter), "MODEL_REFUSED", 2),
    ]
}

#[tokio::test]
async fn an_unfinished_reply_is_asked_for_again_and_never_kept() {
    for (reply, ..) in unfinished() {
        let (log, model) = (Log::default(), ScriptedModel::new([reply, say("At six.")]));
        let agent = Agent::builder(model).tool(log.tool("log")).checkpointer(Memory::new());
        let thread = agent.build().unwrap().thread("t");
        let state = thread.run(Agent::input("When?")).await.unwrap().state;
        let kept: Vec<_> = state.get(&MESSAGES).unwrap().iter().map(Message::text).collect();
        assert_eq!(kept, ["When?", "At six."]);
        assert!(log.lines().is_empty());
        thread.replay().assert_same().await;
    }
}

#[tokio::test]
async fn if_no_try_is_whole_the_run_fails_with_what_came_and_can_be_resumed() {
    for (reply, code, tries) in unfinished() {
        let reply = reply.with_usage(TokenUsage::new(10, 5));
        let model = ScriptedModel::new(vec![reply.clone(); tries].into_iter().chain([say("At six.")]));
        let thread = Agent::deep(model).checkpointer(Memory::new()).build().unwrap().thread("t");
        let error = thread.run(Agent::input("When?")).await.unwrap_err();
        assert_eq!(error_code(&error), Some(code));
        assert_eq!(error.find::<ModelError>().unwrap().partial(), Some(&reply));

        let stopped = thread.state().await.unwrap();
        assert!(stopped.failures[0].error.contains(reply.text().trim()));
        assert_eq!(Agent::answer(&stopped.state), None);
        let runs = thread.runs().await.unwrap();
        assert_eq!((runs[0].status, runs[0].usage.get("output_tokens")), (Status::Failed, 5 * tries as u64));
        assert_eq!(Agent::answer(&thread.resume().await.unwrap().state).unwrap(), "At six.");
    }
}

#[tokio::test]
async fn a_remark_beside_a_call_is_not_the_answer() {
    let remark = || calling([("log", json!({}))]).with_text("Let me look.");
    let agent = |model: &ScriptedModel| {
        Agent::builder(model.clone()).tool(Log::default().tool("log")).build().unwrap()
    };
    let model = ScriptedModel::new([remark(), say(""), say("It is 4.")]);
    let state = agent(&model).run(Agent::input("go")).await.unwrap().state;
    assert_eq!(Agent::answer(&state).unwrap(), "It is 4.");
    assert!(model.requests()[2].messages.last().unwrap().text().contains("final answer"));

    let silent = ScriptedModel::new([remark(), say(""), say(""), say("")]);
    let error = agent(&silent).run(Agent::input("go")).await.unwrap_err();
    assert_eq!(error_code(&error), Some("MODEL_EMPTY_REPLY"));
}

#[tokio::test]
async fn a_server_that_refuses_the_note_is_asked_without_it() {
    let refusal = ModelError::new(ModelErrorKind::BadRequest, "unexpected role");
    let model = ScriptedModel::from_results([Ok(say("")), Err(refusal), Ok(say("At six."))]);
    Agent::builder(model.clone()).build().unwrap().run(Agent::input("When?")).await.unwrap();
    assert_eq!(model.requests()[0], model.requests()[2]);
}

#[tokio::test]
async fn the_longest_part_is_kept_and_scrubbed() {
    let model = ScriptedModel::new([cut("Write to ann@example.com and"), cut("Write"), say("")]);
    let agent = Agent::builder(model).middleware(Pii::new([PiiKind::Email])).build().unwrap();
    let error = agent.run(Agent::input("go")).await.unwrap_err();
    assert_eq!(error_code(&error), Some("MODEL_CUT_OFF"));
    assert!(error.to_string().ends_with("\nWrite to [REDACTED_EMAIL] and"), "{error}");
}

#[tokio::test]
async fn a_fallback_model_is_asked_next() {
    let agent = Agent::deep(always(filtered(""))).middleware(ModelFallback::to(always(say("At six."))));
    let state = agent.build().unwrap().run(Agent::input("When?")).await.unwrap().state;
    assert_eq!(Agent::answer(&state).unwrap(), "At six.");
}

#[tokio::test]
async fn a_parent_gets_an_error_result_with_what_came() {
    let parent = one_turn([("task", json!({ "subagent_type": "tides", "description": "When?" }))]);
    let agent =
        Agent::deep(parent).subagent(SubAgentSpec::new("tides", "Knows.").model(always(cut("At si"))));
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    let state = thread.run(Agent::input("go")).await.unwrap().state;
    assert_ne!(codes(&state), ["ok"]);
    assert!(texts(&state)[0].contains("cut off") && texts(&state)[0].ends_with("At si"));
    thread.replay().assert_same().await;
}

#[tokio::test]
async fn a_cut_off_summary_never_replaces_the_history() {
    for (summarizer, expected) in [
        (ScriptedModel::new([cut("The user i"), say("The user is Ada.")]), Some("The user is Ada.")),
        (always(cut("The user i")), None),
    ] {
        let summarization = Summarization::new()
            .with_model(summarizer)
            .with_trigger(Size::Messages(3))
            .with_keep(Size::Messages(1));
        let agent = Agent::builder(always(say("Ada."))).middleware(summarization).build().unwrap();
        let history = [Message::user("I am Ada."), say("Hello."), Message::user("Who am I?")];
        let state = agent.run(Update::new().write(&MESSAGES, history)).await.unwrap().state;
        assert_eq!(Summarization::summary(&state).map(|summary| summary.text()), expected);
    }
}

#[tokio::test]
async fn a_node_gets_a_whole_reply_and_keeps_it_over_a_pause() {
    let model = ScriptedModel::new([cut("At si"), say("At six.")]);
    let node = move |_: Arc<Channels>, context: Context| {
        let model = model.clone();
        async move {
            let request = ChatRequest::new([Message::user("When?")]);
            let reply = call_model(&context, &model, &request).await?;
            let _: bool = context.interrupt("Send it?")?;
            let format = Structured::<u32>::new().with_fallback(7);
            assert_eq!(call_structured(&context, &always(cut("1")), &request, &format).await?, 7);
            Ok(Update::new().write(&MESSAGES, reply))
        }
    };
    let graph = StateGraph::new().channel(MESSAGES.spec()).node("ask", node).edge(START, "ask");
    let thread = graph.compile().unwrap().with_checkpointer(Memory::new()).thread("t");
    thread.run(Update::new()).await.unwrap();
    assert_eq!(Agent::answer(&thread.answer(true).await.unwrap().state).unwrap(), "At six.");
}

#[tokio::test]
async fn a_typed_answer_and_a_selection_keep_their_fallbacks() {
    let format = Structured::<u32>::new().with_fallback(7);
    let agent = Agent::builder(always(cut("1"))).response_format(format).build().unwrap();
    assert_eq!(Agent::response::<Value>(&agent.run(Agent::input("go")).await.unwrap().state).unwrap(), 7);

    let (log, model) = (Log::default(), always(say("done")));
    let selector = ToolSelector::new().with_model(always(cut("{"))).offer_all_on_failure();
    let agent = Agent::builder(model.clone()).tools([log.tool("a"), log.tool("b")]).middleware(selector);
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    assert_eq!(model.requests()[0].tools.len(), 2);
}
