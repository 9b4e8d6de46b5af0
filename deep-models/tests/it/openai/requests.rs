//! What the client sends.

use deep_models::{Image, ToolCall, ToolChoice, ToolSpec};

use super::*;

#[tokio::test]
async fn a_full_request() {
    let schema =
        json!({"properties": {"path": {"$ref": "#/$defs/P"}}, "$defs": {"P": {"type": ["string", "null"]}}});
    let request = ChatRequest::new([
        Message::user("Look").with_block(" here").with_id("m1"),
        Message::assistant("").with_tool_call(ToolCall::new("c", "ls", json!({"path": "/"}))),
        Message::tool_error("c", "TOOL_ERROR", "No such folder").with_tool_name("ls"),
        Message::assistant(""),
    ])
    .with_tools([ToolSpec::new("ls", "Lists.", schema)])
    .with_tool_choice(ToolChoice::Tool("ls".into()))
    .with_temperature(0.1);
    let body =
        sent_with(request, |client| client.temperature(0.9).max_output_tokens(50).body_field("top_p", 0.5))
            .await;
    let expected = json!({
        "model": "test-model", "stream": true, "stream_options": {"include_usage": true},
        "temperature": 0.1, "max_tokens": 50, "top_p": 0.5,
        "messages": [
            {"role": "user", "content": "Look here"},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "c", "type": "function", "function": {"name": "ls", "arguments": r#"{"path":"/"}"#}}]},
            {"role": "tool", "content": "No such folder", "tool_call_id": "c"},
        ],
        "tools": [{"type": "function", "function": {"name": "ls", "description": "Lists.",
            "parameters": {"type": "object", "properties": {"path": {"type": "string"}}}}}],
        "tool_choice": {"type": "function", "function": {"name": "ls"}},
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn a_bare_request_has_nothing_that_a_server_could_refuse() {
    let request = hello().with_system("").with_tool_choice(ToolChoice::None);
    let body = sent_with(request, |client| client.body_field("stream_options", Value::Null)).await;
    assert_eq!(
        body,
        json!({"model": "test-model", "stream": true, "messages": [{"role": "user", "content": "hello"}]})
    );
}

#[tokio::test]
async fn all_instructions_become_one_leading_string() {
    let messages = [Message::system("B").with_block("b"), Message::user("hi"), Message::system("C")];
    let body = sent(ChatRequest::new(messages).with_system("A")).await;
    assert_eq!(
        body["messages"],
        json!([{"role": "system", "content": "A\n\nBb\n\nC"}, {"role": "user", "content": "hi"}])
    );
}

#[tokio::test]
async fn images_go_in_user_turns_and_never_between_results() {
    let image = Image::from_base64("image/png", "AAAA");
    let body = sent(ChatRequest::new([
        Message::user("See").with_block(image.clone()),
        Message::assistant("").with_tool_calls(["a", "b"].map(|id| ToolCall::parse(id, "read", ""))),
        Message::tool_result("a", "").with_block(image),
        Message::tool_result("b", "text"),
        Message::assistant("Nice."),
    ]))
    .await;
    let turns = body["messages"].as_array().unwrap();
    let roles: Vec<_> = turns.iter().map(|turn| &turn["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "tool", "user", "assistant"]);
    let part = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
    assert_eq!(turns[0]["content"], json!([{"type": "text", "text": "See"}, part]));
    assert_eq!(turns[4]["content"][1], part);
    assert!(turns[2]["content"].as_str().unwrap().contains("image"));
}

#[tokio::test]
async fn the_body_s_keys_are_sorted_in_every_build() {
    let body = sent_with(hello(), |client| client.body_field("extra", json!({"z": 1, "a": 2}))).await;
    let keys = body.as_object().unwrap().keys().filter(|key| *key != "messages");
    assert_eq!(keys.collect::<Vec<_>>(), ["extra", "model", "stream", "stream_options"]);
    assert_eq!(body["extra"].to_string(), r#"{"a":2,"z":1}"#);
}
