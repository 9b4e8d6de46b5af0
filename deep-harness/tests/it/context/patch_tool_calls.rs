use deep_harness::middleware::{PatchToolCalls, wrap_model_call};
use deep_models::Conversation;

use super::*;

/// What the model gets when an outer middleware sends `messages`.
async fn sent(messages: Conversation) -> Conversation {
    let model = saying("ok");
    let outer = wrap_model_call("outer", move |mut call, _, next| {
        call.request.messages = messages.clone();
        async move { next.run(call).await }
    });
    let agent = Agent::builder(model.clone()).middleware(outer).middleware(PatchToolCalls::new());
    agent.build().unwrap().run(Agent::input("hi")).await.unwrap();
    last_request(&model).messages
}

fn result(id: &str) -> Message {
    Message::tool_result(id, format!("result {id}"))
}

#[tokio::test]
async fn a_paired_history_is_not_copied() {
    let messages = Conversation::from([Message::user("hi"), calling(&["a", "b"]), result("a"), result("b")]);
    let sent = sent(messages.clone()).await;
    assert!(std::ptr::eq(sent.get(0).unwrap(), messages.get(0).unwrap()));
}

#[tokio::test]
async fn a_reused_id_does_not_hide_a_call_without_its_result() {
    let sent = sent([calling(&["a"]), Message::user("and?"), calling(&["a"]), result("a")].into()).await;
    let stand_in = sent.get(1).unwrap();
    assert_eq!((stand_in.tool_call_id(), stand_in.error_code()), (Some("a"), Some("ABANDONED")));
    assert_eq!(roles(&ChatRequest::new(sent.clone())), "assistant tool user assistant tool");
    assert_eq!(sent.last(), Some(&result("a")));
}

#[tokio::test]
async fn results_follow_their_calls_and_strays_go() {
    let (hi, wait, reply) = (Message::user("hi"), Message::user("wait"), calling(&["a", "b"]));
    let given = [
        result("x"),
        hi.clone(),
        reply.clone(),
        result("b"),
        wait.clone(),
        result("a"),
        result("a"),
        result("y"),
    ];
    assert_eq!(sent(given.into()).await, [hi, reply, result("a"), result("b"), wait].into());
}

#[tokio::test]
async fn a_stray_result_in_the_callers_history_stays_in_the_state() {
    let model = saying("ok");
    let agent = Agent::builder(model.clone()).middleware(PatchToolCalls::new()).build().unwrap();
    let outcome = agent.run(input([result("a"), Message::user("hi")])).await.unwrap();
    assert_eq!(roles(&last_request(&model)), "user");
    assert_eq!(outcome.state.get(&MESSAGES).unwrap().len(), 3);
}
