//! Typed answers from a bare model call.

use deep_models::structured::{Strategy, Structured, StructuredError};
use deep_models::test_server::TestServer;
use deep_models::{ChatRequest, FinishReason, Message, ModelError, ModelErrorKind, ResponseFormat};
use deep_models::{ScriptedModel, ToolCall, ToolChoice};
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Note {
    title: String,
    done: Option<bool>,
    parts: Vec<Note>,
}

fn titled(title: &str) -> Note {
    Note { title: title.into(), ..Note::default() }
}

fn read(text: &str) -> Result<Note, String> {
    Structured::new().read(&Message::assistant(text)).map_err(|unfit| unfit.to_string())
}

fn question() -> ChatRequest {
    ChatRequest::new([Message::user("Take a note.")])
}

fn answering(raw: &str) -> Message {
    Message::assistant("").with_tool_call(ToolCall::parse("1", "Note", raw))
}

#[test]
fn slips_with_one_reading_are_mended() {
    let cases = [
        ("```json\r\n{\"title\": \"a\"}\r\n```", "a"),
        ("Sure {: see [1], [2-3] and [this](x). It's {\"title\": \"a\"}. Bye }", "a"),
        ("{title: 'it\\'s \"a\"', done: None, parts: [],}", "it's \"a\""),
        ("{ // why\n\"title\": /* } */ \"http://a/*b*/,]\" }", "http://a/*b*/,]"),
        ("好的：{\"title\": \"两\n行\"}。", "两\n行"),
        ("{\"title\": \"a\"} or, again, {'title': 'a'}", "a"),
    ];
    for (text, title) in cases {
        assert_eq!(read(text), Ok(titled(title)), "{text}");
    }
    assert_eq!(Structured::new().read(&answering("{title: 'a',}")), Ok(titled("a")));
}

#[test]
fn what_would_take_a_guess_is_refused_with_its_reason() {
    let deep = "[".repeat(100_000);
    let cases = [
        ("No.", "no JSON"),
        (r#"{"title": "a"} or {"title": "b"}"#, "several"),
        (r#"["a", true, []]"#, "not a JSON object"),
        (r#"{"parts": [{"title": 5}]}"#, "parts[0].title"),
        (r#"{"title": a, "parts": [{"title": "inner"}]}"#, "not valid JSON"),
        (&deep, "too deeply"),
    ];
    for (text, reason) in cases {
        assert!(read(text).unwrap_err().contains(reason), "{:?}", read(text));
    }
}

#[test]
fn a_reply_that_was_cut_off_is_never_completed() {
    let whole = r#"{"title": "a", "parts": [{"title": "b"}, {"title": "c"}]}"#;
    (0..whole.len()).for_each(|end| assert!(read(&whole[..end]).is_err(), "{end}"));
    let at_limit = Message::assistant(whole).with_finish_reason(FinishReason::Length);
    let cut_call = Message::assistant("").with_tool_call(ToolCall::truncated("1", "Note", whole));
    assert!([at_limit, cut_call].iter().all(|reply| Structured::<Note>::new().read(reply).is_err()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn valid_json_is_never_changed_and_no_text_panics(title in r#"[\[\]{}"',:/*\\ \na1好]{0,24}"#) {
        let _ = read(&title);
        prop_assert_eq!(read(&json!({"title": title}).to_string()), Ok(titled(&title)));
    }
}

#[tokio::test]
async fn the_strategy_follows_the_model_unless_it_is_chosen() {
    let plain = || ScriptedModel::new([answering(r#"{"title": "a"}"#)]);
    let cases = [
        (plain(), Strategy::Auto, [false, true, false]),
        (plain().with_schema_mode(), Strategy::Auto, [true, false, false]),
        (plain().with_schema_mode(), Strategy::Tool, [false, true, false]),
        (plain(), Strategy::Provider, [true, false, false]),
        (plain(), Strategy::Prompt, [false, false, true]),
    ];
    for (model, strategy, expected) in cases {
        assert_eq!(Structured::new().with_strategy(strategy).ask(&model, &question()).await, Ok(titled("a")));
        let sent = &model.requests()[0];
        let forced = sent.tool_choice == ToolChoice::Tool("Note".into()) && sent.tools.len() == 1;
        assert_eq!([sent.response_format.is_some(), forced, sent.system.is_some()], expected);
    }
}

#[tokio::test]
async fn a_wrong_answer_goes_back_with_the_reason() {
    let model = ScriptedModel::new([
        answering(r#"{"done": 3}"#),
        Message::assistant("{}"),
        answering(r#"{"title": "a"}"#),
    ]);
    let needs_title =
        |note: &Note| if note.title.is_empty() { Err("the title is empty".into()) } else { Ok(()) };
    assert_eq!(Structured::new().with_check(needs_title).ask(&model, &question()).await, Ok(titled("a")));
    let sent = &model.requests()[2].messages;
    assert!(sent.totals().is_paired());
    assert!(sent.get(2).unwrap().text().contains("done: invalid type"));
    assert!(sent.get(4).unwrap().text().contains("the title is empty"));
}

#[tokio::test]
async fn tries_are_bounded_and_the_fallback_hides_no_failed_call() {
    let (model, twice) =
        (ScriptedModel::from_fn(|_| Ok(Message::assistant("No."))), Structured::new().with_max_tries(2));
    let error = twice.ask(&model, &question()).await.unwrap_err();
    assert!(matches!(error, StructuredError::Unfit { tries: 2, .. }));
    assert_eq!((error.code(), model.requests().len()), ("STRUCTURED_OUTPUT", 2));

    let twice = twice.with_fallback(titled("none"));
    assert_eq!(twice.ask(&model, &question()).await, Ok(titled("none")));
    let down = ScriptedModel::from_results([Err(ModelError::new(ModelErrorKind::Auth, "no"))]);
    assert_eq!(twice.ask(&down, &question()).await.unwrap_err().code(), "MODEL_AUTH");
}

#[test]
fn an_answer_that_is_no_object_travels_in_one() {
    let list = Structured::<Vec<Note>>::new();
    let sent = list.prepare(&ScriptedModel::new([]), question()).unwrap();
    assert_eq!(
        sent.tools[0].simplified_schema()["properties"]["value"]["items"]["properties"]["title"]["type"],
        "string"
    );
    for text in [r#"{"value": [{"title": "a"}]}"#, r#"[{"title": "a"}]"#] {
        assert_eq!(list.read(&Message::assistant(text)), Ok(vec![titled("a")]));
    }
    assert_eq!(Structured::<u8>::new().read(&Message::assistant("```json\n7\n```")), Ok(7));
}

#[tokio::test]
async fn the_schema_mode_is_strict_only_where_that_loses_no_answer() {
    let server = TestServer::start(|_: &Value| Message::assistant(r#"{"title": "a"}"#)).unwrap();
    let model = server.client().build().unwrap();
    let note = Structured::<Note>::new().with_strategy(Strategy::Provider);
    assert_eq!(note.ask(&model, &question()).await, Ok(titled("a")));
    let format = &server.requests()[0]["response_format"];
    let (sent, schema) = (&format["json_schema"], &format["json_schema"]["schema"]);
    assert_eq!(
        (&format["type"], &sent["name"], &sent["strict"]),
        (&json!("json_schema"), &json!("Note"), &json!(true))
    );
    assert_eq!(
        (schema["required"].as_array().unwrap().len(), &schema["additionalProperties"]),
        (3, &json!(false))
    );
    assert_eq!(schema["properties"]["done"], json!({"type": ["boolean", "null"]}));

    for loose in [
        json!({"type": "object", "additionalProperties": {"type": "string"}}),
        json!({"type": "object", "properties": {"optional": {"type": "string"}}}),
    ] {
        assert_eq!(ResponseFormat::new("loose", loose).strict_schema(), None);
    }
}
