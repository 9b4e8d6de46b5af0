//! The many ways in which servers stream tool calls.

use deep_models::{FinishReason, ToolCall};

use super::*;
use crate::message::reload;

fn piece(index: Option<u64>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
}

fn open(index: Option<u64>, id: &str, name: &str, arguments: &str) -> Value {
    piece(index, Some(id), Some(name), arguments)
}

fn more(index: Option<u64>, arguments: &str) -> Value {
    piece(index, None, None, arguments)
}

async fn assemble(fragments: impl IntoIterator<Item = Value>, reason: &str) -> Message {
    let events = fragments.into_iter().map(|fragment| delta(json!({"tool_calls": [fragment]})));
    receive(Reply::events(events.chain([finish(reason)]))).await.unwrap()
}

async fn assert_two_calls(fragments: impl IntoIterator<Item = Value>) {
    let expected = [ToolCall::new("a", "one", json!({"n": 1})), ToolCall::new("b", "two", json!({"n": 2}))];
    assert_eq!(assemble(fragments, "tool_calls").await.tool_calls(), expected);
}

const N: &str = r#"{"n":"#;

#[tokio::test]
async fn indices_may_be_missing_all_zero_or_start_at_one() {
    for (a, b) in [(None, None), (Some(0), Some(0)), (Some(1), Some(2))] {
        assert_two_calls([open(a, "a", "one", N), more(a, "1}"), open(b, "b", "two", N), more(b, "2}")])
            .await;
    }
    let (a, b) = (Some(0), Some(1));
    assert_two_calls([open(a, "a", "one", N), more(None, "1}"), open(b, "b", "two", N), more(None, "2}")])
        .await;
    assert_two_calls([open(None, "a", "one", N), more(a, "1}"), open(None, "b", "two", N), more(b, "2}")])
        .await;
}

#[tokio::test]
async fn calls_may_interleave_by_index_or_by_id() {
    let (a, b) = (Some(0), Some(1));
    assert_two_calls([open(a, "a", "one", N), open(b, "b", "two", N), more(a, "1}"), more(b, "2}")]).await;
    let by_id = |id, arguments| piece(a, Some(id), None, arguments);
    assert_two_calls([open(a, "a", "one", N), open(a, "b", "two", N), by_id("a", "1}"), by_id("b", "2}")])
        .await;
}

#[tokio::test]
async fn a_name_may_come_late_repeat_or_be_split() {
    let (a, b) = (Some(0), Some(1));
    let id_only = |index, id| piece(index, Some(id), None, "");
    let named = |index, name, arguments| piece(index, None, Some(name), arguments);
    let (one, two) = (r#"{"n":1}"#, r#"{"n":2}"#);
    assert_two_calls([
        piece(a, Some("a"), None, N),
        named(a, "one", "1}"),
        id_only(b, "b"),
        named(b, "two", two),
    ])
    .await;
    assert_two_calls([id_only(a, "a"), named(a, "one", one), id_only(a, "b"), named(a, "two", two)]).await;
    assert_two_calls([id_only(a, "a"), id_only(b, "b"), named(a, "one", one), named(b, "two", two)]).await;
    assert_two_calls([
        id_only(a, "a"),
        named(a, "one", one),
        id_only(a, "b"),
        more(a, N),
        named(a, "two", "2}"),
    ])
    .await;
    assert_two_calls([
        open(a, "a", "one", N),
        open(a, "a", "one", "1}"),
        open(b, "b", "t", ""),
        named(b, "wo", two),
    ])
    .await;
}

#[tokio::test]
async fn a_fragment_with_no_name_and_no_arguments_is_ignored() {
    let (a, b) = (Some(0), Some(1));
    assert_two_calls([
        open(a, "a", "one", N),
        open(a, "stray", "", ""),
        open(a, "", "", "1}"),
        open(b, "b", "two", r#"{"n":2}"#),
        open(Some(2), "", "", ""),
        json!({"index": 3, "id": "other"}),
    ])
    .await;
}

#[tokio::test]
async fn missing_or_shared_ids_are_made_distinct() {
    let (a, b) = (Some(0), Some(1));
    for (id, second) in [(None, a), (None, b), (Some("same"), b)] {
        let fragments =
            [piece(a, id, Some("t"), r#"{"n":1}"#), piece(second, id, Some("t"), N), more(second, "2}")];
        let reply = assemble(fragments, "tool_calls").await;
        let [one, two] = reply.tool_calls() else { panic!("{reply:?}") };
        assert!(!one.id().is_empty() && !two.id().is_empty() && one.id() != two.id());
        assert_eq!((one.arguments(), two.arguments()), (Ok(&json!({"n": 1})), Ok(&json!({"n": 2}))));
    }
}

#[tokio::test]
async fn arguments_may_be_empty_or_an_object() {
    let calls =
        [open(None, "a", "one", ""), json!({"id": "b", "function": {"name": "two", "arguments": {"n": 2}}})];
    let expected = [ToolCall::new("a", "one", json!({})), ToolCall::new("b", "two", json!({"n": 2}))];
    let whole = json!({"choices": [{"message": {"content": null, "tool_calls": calls}}]});
    assert_eq!(receive(Reply::status(200, whole.to_string())).await.unwrap().tool_calls(), expected);
    assert_eq!(assemble(calls, "tool_calls").await.tool_calls(), expected);
}

#[tokio::test]
async fn calls_count_even_if_the_finish_reason_is_stop() {
    let reply = assemble([open(Some(0), "a", "one", "{}")], "stop").await;
    assert_eq!(reply.tool_calls(), [ToolCall::new("a", "one", json!({}))]);
    assert_eq!(reply.finish_reason(), Some(FinishReason::ToolCalls));
}

#[tokio::test]
async fn broken_or_cut_arguments_cannot_run_and_the_history_stays_sendable() {
    // An empty or well-formed last call is no proof that the model had finished it.
    for (raw, reason) in
        [("{n: oops}", "tool_calls"), (N, "length"), ("", "length"), (r#"{"n":2}"#, "length")]
    {
        let reply = assemble([open(Some(0), "a", "one", "{}"), open(Some(1), "b", "two", raw)], reason).await;
        let reply = reload(&reply);
        assert!(reply.tool_calls()[0].arguments().is_ok());
        let invalid = reply.tool_calls()[1].arguments().unwrap_err();
        assert_eq!((invalid.raw(), invalid.is_truncated()), (raw, reason == "length"));
        let body = sent(ChatRequest::new([reply])).await;
        assert_eq!(
            body["messages"][0]["tool_calls"][1]["function"],
            json!({"name": "two", "arguments": "{}"})
        );
    }
}

#[tokio::test]
async fn a_call_whose_name_never_came_gets_one() {
    assert_eq!(assemble([more(Some(0), "{}")], "tool_calls").await.tool_calls()[0].name(), "unnamed_tool");
}

#[tokio::test]
async fn a_thought_signature_is_stored_and_returned_unchanged() {
    let extra = json!({"google": {"thought_signature": "c2ln+/=="}});
    let mut signed = open(None, "a", "one", "{}");
    signed["extra_content"] = extra.clone();
    let apart = vec![open(None, "a", "one", "{}"), json!({"extra_content": extra})];
    for fragments in [vec![signed], apart] {
        let body = sent(ChatRequest::new([reload(&assemble(fragments, "stop").await)])).await;
        assert_eq!(body["messages"][0]["tool_calls"][0]["extra_content"], extra);
    }
}

#[tokio::test]
async fn an_id_may_return_in_a_later_turn() {
    let mut history = Vec::new();
    for result in ["first", "second"] {
        history.push(assemble([open(Some(0), "c", "one", "{}")], "tool_calls").await);
        history.push(Message::tool_result("c", result));
    }
    for (unique, second) in [(false, "c"), (true, "c_2")] {
        let body =
            sent_with(ChatRequest::new(history.clone()), |client| client.unique_call_ids(unique)).await;
        let turns = &body["messages"];
        assert_eq!([&turns[0]["tool_calls"][0]["id"], &turns[1]["tool_call_id"]], ["c"; 2]);
        assert_eq!([&turns[2]["tool_calls"][0]["id"], &turns[3]["tool_call_id"]], [second; 2]);
    }
}

#[tokio::test]
async fn a_long_name_is_not_copied_into_every_delta() {
    let fragments =
        [open(Some(0), "c", &"n".repeat(10_000), "")].into_iter().chain(vec![more(Some(0), " "); 100]);
    let event = delta(json!({"tool_calls": Value::from_iter(fragments)}));
    let server = TestServer::with_replies([Reply::events([event])]).unwrap();
    let mut deltas = Vec::new();
    server.client().build().unwrap().stream(&hello(), &mut |delta| deltas.push(delta)).await.unwrap();
    assert!(deltas.len() == 101 && json!(deltas).to_string().len() < 100_000);
}
