//! Messages in LangChain's form.

use deep_models::{FinishReason, Image, Message, Reasoning, TokenUsage, ToolCall};
use serde_json::json;

#[test]
fn a_message_is_written_as_langchain_writes_it() {
    let reply =
        Message::assistant("hi").with_id("m").with_tool_call(ToolCall::new("c", "f", json!({ "x": 1 })));
    let expected = json!({
        "type": "ai", "content": "hi", "id": "m", "name": null, "additional_kwargs": {}, "response_metadata": {},
        "tool_calls": [{ "name": "f", "args": { "x": 1 }, "id": "c", "type": "tool_call" }],
        "invalid_tool_calls": [], "usage_metadata": null,
    });
    assert_eq!(reply.to_langchain(), expected);
}

#[test]
fn what_is_written_reads_back_equal() {
    let mut usage = TokenUsage::new(10, 5);
    (usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens) = (4, 3, 2);
    let reply = Message::assistant("")
        .with_block(Reasoning::new("hm").with_origin("anthropic").with_signature("s"))
        .with_block(Reasoning::redacted("r"))
        .with_block("so")
        .with_tool_call(ToolCall::new("a", "f", json!({})).with_extra("signature", json!("x")))
        .with_tool_call(ToolCall::parse("b", "f", "{oops"))
        .with_tool_call(ToolCall::truncated("c", "f", "{}"))
        .with_usage(usage)
        .with_model("small")
        .with_finish_reason(FinishReason::Length);
    let picture = Message::user("see").with_block(Image::from_base64("image/png", "AA=="));
    let refusal = Message::tool_error("a", "REJECTED", "no").with_tool_name("f");
    for message in
        [reply, picture, refusal, Message::system(""), Message::tool_result("a", "ok").with_id("m")]
    {
        assert_eq!(Message::from_langchain(&message.to_langchain()).unwrap(), message);
    }
}

#[test]
fn each_form_that_clients_send_is_read() {
    let class = json!(["langchain_core", "messages", "HumanMessage"]);
    for json in [
        json!("hi"),
        json!(["human", "hi"]),
        json!({ "role": "user", "content": ["hi"], "id": null, "example": false }),
        json!({ "type": "human", "content": [{ "type": "text", "text": "hi" }], "id": "" }),
        json!({ "lc": 1, "type": "constructor", "id": class, "kwargs": { "content": "hi" } }),
    ] {
        assert_eq!(Message::from_langchain(&json).unwrap(), Message::user("hi"), "{json}");
    }
    let url = "data:image/png;base64,AA==";
    for block in [
        json!({ "type": "image_url", "image_url": url }),
        json!({ "type": "image", "url": url }),
        json!({ "type": "image", "base64": "AA==", "mime_type": "image/png" }),
        json!({ "type": "image", "mimeType": "image/png", "data": "AA==", "metadata": { "name": "a.png" } }),
        json!({ "type": "image_url", "image_url": { "url": url, "detail": "low" } }),
        json!({ "type": "file", "mimeType": "image/png", "data": "AA==" }),
        json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AA==" } }),
    ] {
        let message = Message::from_langchain(&json!({ "role": "user", "content": [block] })).unwrap();
        assert_eq!(message.blocks(), [Image::from_url(url).into()]);
        let stored = serde_json::to_string(&message).unwrap();
        assert_eq!(stored.matches("AA==").count(), 1, "{stored}");
        assert_eq!(
            serde_json::from_str::<Message>(&stored).unwrap().to_langchain()["content"],
            json!([block])
        );
    }
    let call =
        json!({ "id": "c", "type": "function", "function": { "name": "f", "arguments": "{\"x\":1}" } });
    let reply =
        Message::from_langchain(&json!({ "role": "assistant", "content": null, "tool_calls": [call] }));
    assert_eq!(reply.unwrap().tool_calls(), [ToolCall::new("c", "f", json!({ "x": 1 }))]);
}

#[test]
fn an_error_names_the_field() {
    for (json, part) in [
        (json!(5), "a message is"),
        (json!({ "content": "hi" }), "`role`"),
        (json!({ "role": "king", "content": "hi" }), "`king`"),
        (json!({ "role": "user", "contents": "hi" }), "`content`"),
        (json!({ "role": "user", "content": "", "id": 5 }), "`id`"),
        (json!({ "role": "user", "content": ["", { "type": "video" }] }), "`content[1]`: the type `video`"),
        (json!({ "role": "tool", "content": "" }), "`tool_call_id`"),
        (json!({ "role": "ai", "content": "", "tool_calls": [{ "name": "f" }] }), "`id`"),
    ] {
        let error = Message::from_langchain(&json).unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
    }
}
