use deep_models::{Block, FinishReason, Image, Instead, Message, Reasoning, TokenUsage, ToolCall};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub(crate) fn reload(message: &Message) -> Message {
    serde_json::from_str(&serde_json::to_string(message).unwrap()).unwrap()
}

fn rich() -> Message {
    Message::assistant("")
        .with_block(Reasoning::new("hm").with_origin("openai/reasoning").with_signature("sig"))
        .with_block("Look:")
        .with_block(Image::from_base64("image/png", "AAAA"))
        .with_tool_call(ToolCall::new("c1", "ls", json!({"b": 0.1, "a": [null]})).with_extra("x", json!(1)))
        .with_tool_call(ToolCall::truncated("c2", "ls", "{"))
}

#[test]
fn the_stored_form_is_pinned() {
    let full = rich()
        .with_id("m")
        .with_usage(TokenUsage::new(3, 4))
        .with_finish_reason(FinishReason::Length)
        .with_model("x");
    let cases = [
        (Message::user("hi"), json!({"role": "user", "content": "hi"})),
        (Message::assistant(""), json!({"role": "assistant"})),
        (
            Message::tool_error("c1", "REJECTED", "No.").with_tool_name("rm"),
            json!({"role": "tool", "content": "No.", "tool_call_id": "c1", "name": "rm", "error": "REJECTED"}),
        ),
        (
            full,
            json!({
                "id": "m", "role": "assistant",
                "content": [
                    {"type": "reasoning", "text": "hm", "origin": "openai/reasoning", "signature": "sig"},
                    {"type": "text", "text": "Look:"},
                    {"type": "image", "url": "data:image/png;base64,AAAA"},
                ],
                "tool_calls": [
                    {"id": "c1", "name": "ls", "args": {"a": [null], "b": 0.1}, "extras": {"x": 1}},
                    {"id": "c2", "name": "ls", "args": {}, "invalid": {
                        "raw": "{", "problem": "were cut off before the call was complete", "truncated": true}},
                ],
                "usage": {"input_tokens": 3, "output_tokens": 4}, "finish_reason": "length", "model": "x",
            }),
        ),
    ];
    for (message, stored) in cases {
        assert_eq!(json!(message), stored);
        assert_eq!(serde_json::from_value::<Message>(stored).unwrap(), message);
        assert_eq!(reload(&message), message);
    }
}

#[test]
fn a_mistake_in_a_written_message_is_named() {
    for (text, named) in [
        (r#"{"role":"user","contnet":"hi"}"#, "contnet"),
        (r#"{"role":"robot"}"#, "robot"),
        (r#"{"role":"user","content":7}"#, "a string or a list"),
        (r#"{"role":"user","content":[{"type":"image"}]}"#, "`url`"),
        (r#"{"role":"assistant","tool_calls":[{"id":"c","name":"ls","args":[]}]}"#, "a map"),
    ] {
        let error = serde_json::from_str::<Message>(text).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn a_message_is_one_pointer_and_edits_leave_clones_alone() {
    assert_eq!(size_of::<Message>(), size_of::<usize>());
    let original = rich();
    assert!(std::ptr::eq(original.blocks(), original.clone().blocks()));
    let edited = original.clone().with_text("New").with_id("m");
    assert_eq!((original.text().as_ref(), original.id()), ("Look:", None));
    assert_eq!(edited.blocks()[1], Block::from("New"));
    assert_eq!(edited.blocks()[2].as_image().unwrap().as_base64(), Some(("image/png", "AAAA")));
}

#[test]
fn only_tool_results_have_a_status() {
    assert_eq!(Message::tool_result("c", "Error: fine").error_code(), None);
    assert_eq!(Message::tool_error("c", "X", "").error_code(), Some("X"));
    assert_eq!(Message::user("hi").error_code(), None);
}

#[test]
fn the_digest_is_pinned_and_ignores_the_id_and_usage() {
    assert_eq!(rich().digest(), 3_409_148_301_444_673_187);
    assert_eq!(rich().with_id("m").with_usage(TokenUsage::new(1, 1)).digest(), rich().digest());
}

#[test]
fn the_digest_and_estimate_follow_every_edit() {
    let base = Message::user("ab");
    let (_, tokens) = (base.digest(), base.token_estimate());
    let call = |arguments| base.clone().with_tool_call(ToolCall::new("c", "t", arguments));
    let all = [
        base.clone(),
        base.clone().with_text("a").with_block("b"),
        Message::assistant("ab"),
        Message::tool_result("c", "ab"),
        Message::tool_result("d", "ab"),
        Message::tool_error("c", "X", "ab"),
        call(json!({"n": 1})),
        call(json!({"n": "1"})),
    ];
    let digests: std::collections::HashSet<_> = all.iter().map(Message::digest).collect();
    assert_eq!(digests.len(), all.len());
    assert!(call(json!({"text": "x".repeat(400)})).token_estimate() > tokens + 100);
}

#[test]
fn chinese_is_not_underestimated() {
    assert!((600..=1000).contains(&Message::user("需求".repeat(500)).token_estimate()));
    assert!((200..=300).contains(&Message::user("word ".repeat(200)).token_estimate()));
}

#[test]
fn arguments_that_cannot_be_run_or_stored_are_invalid_but_kept() {
    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let reserved = r#"{"a":1,"$serde_json::private::RawValue":"x"}"#.to_owned();
    for raw in [
        "{a: 1}".into(),
        "[1]".into(),
        r#"{"n":1e999}"#.into(),
        "{}{}".into(),
        nested(60),
        nested(9999),
        reserved,
    ] {
        let call = ToolCall::parse("c", "t", &raw);
        assert_eq!(call.arguments().unwrap_err().raw(), raw);
        assert_eq!(call.sendable_arguments(), &json!({}));
        assert!(call.arguments().unwrap_err().to_string().len() < 500);
        let message = Message::assistant("").with_tool_call(call.clone());
        assert_eq!(reload(&message), message);
        assert_eq!(call.with_arguments(json!({"a": 1})).arguments(), Ok(&json!({"a": 1})));
    }
    assert!(ToolCall::parse("c", "t", &nested(40)).arguments().is_ok());
    let deep: Value = serde_json::from_str(&nested(100)).unwrap();
    assert!(ToolCall::new("c", "t", deep.clone()).arguments().is_err());
    assert!(ToolCall::parse("c", "t", "").with_extra("x", deep).extras().is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_message_loads_back_equal(texts in prop::collection::vec(".{0,8}", 0..3), raw: String, number: f64) {
        let message = Message::assistant("")
            .with_blocks(texts.into_iter().map(Block::from))
            .with_tool_call(ToolCall::parse("a", "t", &raw))
            .with_tool_call(ToolCall::new("b", "t", json!({raw: number})));
        prop_assert_eq!(reload(&message).digest(), message.digest());
        prop_assert_eq!(reload(&message), message);
    }
}

#[test]
fn a_result_keeps_what_a_person_put_in_its_calls_place() {
    let edited = Instead::Edited { name: "ls".into(), args: json!({ "path": "/" }) };
    let stored = json!({ "edited": { "name": "ls", "args": { "path": "/" } } });
    for (instead, stored) in [(edited, stored), (Instead::Answered, json!("answered"))] {
        let result = Message::tool_result("c1", "done").with_instead(instead.clone());
        assert_eq!(json!(result)["instead"], stored);
        assert_eq!(reload(&result).instead(), Some(&instead));
        assert_eq!(Message::from_langchain(&result.to_langchain()).unwrap(), result);
    }
}
