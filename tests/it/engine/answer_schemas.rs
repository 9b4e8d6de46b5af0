//! Questions with a schema for their answer.

use graph_core::wire::{JsonGraph, Start};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::support::*;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Shipping {
    #[schemars(range(min = 1, max = 9))]
    boxes: u8,
    speed: Speed,
    to: Option<Address>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Speed {
    /// By ship.
    Slow,
    /// By air.
    Fast,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Address {
    city: String,
}

async fn ship(_: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    Ok(Doc::update().title(json!(context.interrupt_typed::<Shipping>("How?")?).to_string()))
}

fn asking_with(schema: Value) -> StateGraph<Doc> {
    let schema = AnswerSchema::new(schema).unwrap();
    only(Node::new("n", move |_, context: Context| {
        let answer = context.interrupt_with_schema::<Value>("How?", &schema);
        async move { Ok(Doc::update().title(answer?.to_string())) }
    }))
}

#[tokio::test]
async fn the_same_answers_are_refused_for_the_same_fields_as_in_langgraph() {
    let peer: Value = serde_json::from_str(include_str!("../../peers/questions.json")).unwrap();
    for graph in [only(Node::new("n", ship)), asking_with(peer["response_schema"].clone())] {
        let memory = Memory::new();
        let thread = thread_in(&memory, graph);
        let ours = thread.run(Doc::update()).await.unwrap().interrupts[0].schema().unwrap();
        for place in ["/required", "/properties/boxes/maximum", "/properties/boxes/type"] {
            assert_eq!(ours.pointer(place), peer["response_schema"].pointer(place));
        }
        let (paused, schema) = (stored(&memory).await, AnswerSchema::new(ours).unwrap());
        for attempt in peer["tries"].as_array().unwrap() {
            let mut fields: Vec<_> =
                schema.misfits(&attempt["answer"]).map(|it| it.field.join(".")).collect();
            fields.sort();
            fields.dedup();
            assert_eq!(json!(fields), attempt["refused"], "{attempt}");
            let result = thread.answer(&attempt["answer"]).await;
            if fields.is_empty() {
                let shipping: Value = serde_json::from_str(&result.unwrap().state.title).unwrap();
                assert_eq!(shipping, attempt["values"]["shipping"]);
            } else {
                fails(result, ErrorKind::InvalidAnswer, &[&fields[0]]);
                assert_eq!(stored(&memory).await, paused);
            }
            assert_eq!(attempt["pending"], thread.state().await.unwrap().interrupts.len());
        }
        thread.replay().assert_same().await;
    }
}

#[tokio::test]
async fn a_nested_question_keeps_its_schema_after_a_restart_and_in_a_fork() {
    let memory = Memory::new();
    let graph = || around(only(Node::new("n", ship))).compile().unwrap().with_checkpointer(memory.clone());
    graph().thread("t").run(Doc::update()).await.unwrap();
    let thread = graph().thread("t");
    thread.fork(&before(&thread, "sub").await, Doc::update()).to_thread("fork").await.unwrap();
    graph().thread("fork").resume().await.unwrap();

    for id in ["t", "fork"] {
        let thread = JsonGraph::from(graph()).thread(id);
        let misspelt = json!({ "boxes": 1, "speed": "slow", "to": { "city": "Oslo", "cty": "" } });
        let said = "`to.cty`: there is no such field; the fields are `city`";
        fails(thread.prepare(Start::new().answer(misspelt)).await, ErrorKind::InvalidAnswer, &[said]);
        let start = thread.prepare(Start::new().answer(json!({ "boxes": 1, "speed": "slow" }))).await;
        assert_eq!(thread.run(start.unwrap()).await.unwrap().status, Status::Done);
    }
}

#[tokio::test]
async fn an_answer_to_a_schema_that_has_since_changed_meets_the_new_one() {
    let memory = Memory::new();
    thread_in(&memory, asking_with(json!({ "maximum": 9 }))).run(Doc::update()).await.unwrap();
    let thread = thread_in(&memory, asking_with(json!({ "maximum": 5 })));
    fails(thread.answer(7).await, ErrorKind::InvalidAnswer, &["maximum of 5"]);
    assert_eq!(thread.state().await.unwrap().interrupts[0].schema(), Some(json!({ "maximum": 5 })));
    assert_eq!(thread.answer(5).await.unwrap().state.title, "5");
}

#[test]
fn a_refusal_speaks_of_the_variant_that_was_meant() {
    #[derive(JsonSchema)]
    #[serde(tag = "kind")]
    #[expect(dead_code)]
    enum Verdict {
        Approve,
        Refund { cents: u32 },
    }
    let schema = AnswerSchema::of::<Verdict>().unwrap();
    for (answer, said) in [
        (json!({ "kind": "Refund" }), "`cents`: it is required"),
        (
            json!({ "kind": "Refund", "cents": 1u64 << 32 }),
            "`cents`: 4294967296 is greater than the maximum of 4294967295",
        ),
        (
            json!({ "kind": "Refund", "cents": "9".repeat(500) }),
            r#"`cents`: the value is not of type "integer""#,
        ),
        (json!({ "kind": "Keep" }), r#"`kind`: it must be one of "Approve", "Refund""#),
        (json!({ "kind": "Approve", "cents": 1 }), "`cents`: there is no such field; the fields are `kind`"),
        (json!(true), r#"true is not of type "object""#),
    ] {
        assert_eq!(schema.check(&answer).unwrap_err(), said);
    }
    let no_fields = AnswerSchema::new(json!({ "properties": {} })).unwrap();
    assert_eq!(no_fields.check(&json!({ "a": 1 })).unwrap_err(), "`a`: there is no such field");
    fails(AnswerSchema::new(json!({ "type": "text" })), ErrorKind::Node, &["not a valid JSON Schema"]);
}

#[tokio::test]
async fn a_question_has_both_a_schema_and_a_deadline() {
    let clock = VirtualClock::start();
    for (boxes, is_fit) in [(1, true), (0, false)] {
        let thread = thread(only(Node::new("n", move |_, context: Context| async move {
            let usual = Shipping { boxes, speed: Speed::Slow, to: None };
            let shipping = context.with_deadline(SECOND, usual, || context.interrupt_typed("How?"))?;
            Ok(Doc::update().count(u32::from(shipping.boxes)))
        })));
        thread.run(Doc::update()).await.unwrap();
        fails(thread.answer(json!({ "boxes": 2 })).await, ErrorKind::InvalidAnswer, &["`speed`"]);
        clock.advance(SECOND);
        if is_fit {
            assert_eq!(thread.wake().await.unwrap().state.count, 1);
        } else {
            fails(thread.wake().await, ErrorKind::InvalidAnswer, &["`boxes`"]);
            assert_eq!(thread.answer(json!({ "boxes": 2, "speed": "fast" })).await.unwrap().state.count, 2);
        }
    }
}
