//! Channels as JSON: what goes in, what comes out, and their schemas.

use graph_core::event::{EventKind, Modes};
use graph_core::reducer::Last;
use graph_core::wire::WireForm;

use super::*;

#[derive(Clone, Default, State)]
struct Desk {
    #[reducer(append)]
    rows: List<Vec<u8>>,
    #[reducer(by_id)]
    #[channel(kind = "cards/1", schema = cards)]
    cards: List<Card>,
    #[reducer(merge)]
    sizes: Map<u32>,
    #[reducer(merge)]
    notes: Map<Value>,
    #[channel(wire = Euros)]
    cents: u32,
    #[channel(private)]
    secret: Text,
    #[channel(no_input)]
    verdict: Text,
}

fn cards() -> Value {
    json!({ "items": { "$ref": "#/$defs/Card" }, "$defs": { "Card": { "type": "object" } } })
}

enum Euros {}

impl WireForm<Last<u32>> for Euros {
    fn value_to_json(cents: &u32) -> NodeResult<Value> {
        Ok(json!(cents / 100))
    }

    fn write_from_json(json: Value) -> NodeResult<u32> {
        Ok(serde_json::from_value::<u32>(json)? * 100)
    }
}

fn desk() -> StateGraph<Desk> {
    only(Node::new("n", |_, _| async { Ok(()) }))
}

#[tokio::test]
async fn writes_take_their_natural_form() -> Result<()> {
    let (typed, thread) = both(&Memory::new(), desk());
    let first = json!({
        "rows": [1, 2], "cards": { "id": "a", "text": "one" }, "sizes": { "x": 1, "y": 2 },
        "notes": { "k": 1, "gone": 2 }, "cents": 3,
    });
    go(&thread, input(first)).await?;
    let second = json!({
        "rows": [[3], [4]], "cards": [{ "id": "b", "text": "two" }, { "__remove__": "a" }], "sizes": { "x": null },
        "notes": { "k": null, "gone": { "__remove__": true } },
    });
    let expected = json!({
        "rows": [[1, 2], [3], [4]], "cards": [{ "id": "b", "text": "two" }], "sizes": { "y": 2 },
        "notes": { "k": null }, "cents": 3, "verdict": "",
    });
    assert_eq!(values(&thread, input(second)).await?, expected);
    assert_eq!(typed.state().await?.state.cents, 300);

    let third =
        json!({ "rows": { "__overwrite__": [[9]] }, "cards": [{ "__clear__": true }, { "text": "new" }] });
    let last = values(&thread, input(third)).await?;
    assert_eq!((&last["rows"], last["cards"].as_array().unwrap().len()), (&json!([[9]]), 1));
    assert!(last["cards"][0]["id"].is_string());
    Ok(())
}

#[tokio::test]
async fn an_error_names_the_channel_and_the_field() -> Result<()> {
    let thread = on_json(desk());
    for (json, parts) in [
        (json!({ "cards": [{ "text": "" }, { "text": 5 }] }), &["channel `cards`", "item 1", "`text`"][..]),
        (json!({ "sizes": { "x": "big" } }), &["channel `sizes`", "key `x`"]),
        (json!({ "rows": [[1], ["x"]] }), &["channel `rows`", "item 1", "`[0]`"]),
        (json!({ "row": [] }), &["no channel `row`"]),
        (json!({ "secret": "x" }), &["`secret`", "private"]),
        (json!({ "verdict": "x" }), &["`verdict`", "input"]),
        (json!("hello"), &["an object"]),
    ] {
        fails(thread.prepare(input(json)).await, ErrorKind::InvalidUpdate, parts);
    }
    fails(thread.update(json!({ "secret": "x" })).await, ErrorKind::InvalidUpdate, &["private"]);
    fails(thread.state().await, ErrorKind::UnknownThread, &[]);
    Ok(())
}

#[tokio::test]
async fn events_are_in_the_wire_form() -> Result<()> {
    let write = |_, _| async {
        let card = Card { id: Some("a".into()), text: "one".into() };
        let sizes = reducer::MapEdits::new().put("x", 1).remove("y");
        Ok(Desk::update().cards(card).sizes(sizes).secret("s").overwrite_rows(List::new()))
    };
    let graph = JsonGraph::from(only(Node::<Desk>::new("n", write)).compile()?);
    let event = graph.run(json!({})).stream(Modes::UPDATES).next().await.unwrap();
    let card = json!({ "id": "a", "text": "one" });
    let data = json!({ "cards": [card], "sizes": { "x": 1, "y": null }, "rows": { "__overwrite__": [] } });
    let task = json!({ "id": "2.0", "node": "n", "step": 1 });
    assert_eq!(event.to_json()?, json!({ "source": "", "type": "update", "task": task, "data": data }));
    let EventKind::Update(_, written) = event.kind else { panic!("{event:?}") };
    assert_eq!((written.items("cards/1")?, written.items("other/1")?), (vec![card], vec![]));
    assert_eq!(graph.run(data).await?.state.to_json()?["sizes"], json!({ "x": 1 }));
    Ok(())
}

#[test]
fn schemas_are_declared_or_open() {
    let schemas = JsonGraph::from(desk().compile().unwrap()).schemas();
    let (input, state) = (&schemas.input["properties"], &schemas.state["properties"]);
    assert_eq!(input["cents"], json!({ "default": 0 }));
    assert_eq!(input["rows"], json!({ "type": "array", "default": [] }));
    let target = input["cards"]["items"]["$ref"].as_str().unwrap();
    assert_eq!(schemas.input.pointer(&target[1..]), Some(&json!({ "type": "object" })));
    assert!(
        input.get("verdict").is_none() && state.get("verdict").is_some() && state.get("secret").is_none()
    );
}
