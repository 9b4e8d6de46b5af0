//! Stored data that today's type has no place for.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use graph_core::reducer::{Append, Last, Merge};
use serde::{Deserialize, Serialize};

use super::support::*;

/// Where a paused thread can hold a value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Channel,
    ListItem,
    MapItem,
    PendingWrite,
    Payload,
    Journal,
}

const WAYS: [Way; 5] = [Way::Channel, Way::ListItem, Way::MapItem, Way::PendingWrite, Way::Payload];

/// Saves `value` in one way, and pauses. Without a value it can only go on from there.
fn graph<T: Data>(way: Way, value: Option<T>) -> StateGraph<Channels> {
    let (whole, list, map) = (
        Channel::<Last<Vec<T>>>::new("whole"),
        Channel::<Append<T>>::new("list"),
        Channel::<Merge<T>>::new("map"),
    );
    let write = |wanted: &[Way]| match value.clone().filter(|_| wanted.contains(&way)) {
        Some(value) if way == Way::Channel => Update::new().write(&whole, vec![value]),
        Some(value) if way == Way::MapItem => Update::new().write(&map, [("key", value)]),
        Some(value) => Update::new().write(&list, vec![value]),
        None => Update::new(),
    };
    let (first, beside) = (write(&[Way::Channel, Way::ListItem, Way::MapItem]), write(&[Way::PendingWrite]));
    let (worker, sent) =
        (Target::<Vec<T>>::new("ask"), Vec::from_iter(value.clone().filter(|_| way == Way::Payload)));
    let result = Vec::from_iter(value.filter(|_| way == Way::Journal));
    StateGraph::<Channels>::new()
        .channel(whole.spec())
        .channel(list.spec())
        .channel(map.spec())
        .node("first", move |_, _| std::future::ready(Ok(first.clone())))
        .node("beside", move |_, _| std::future::ready(Ok(beside.clone())))
        .worker(&worker, move |_: Vec<T>, _: Arc<Channels>, context| {
            let result = result.clone();
            async move {
                context.once("work", |_| async { Ok(result) }).await?;
                context.interrupt::<()>("?")
            }
        })
        .edge(START, "first")
        .edge("first", "beside")
        .branch("first", ["ask"], move |_| vec![Target::<Vec<T>>::new("ask").send(sent.clone())])
}

async fn paused(way: Way, old: &Value) -> Memory {
    let memory = Memory::new();
    thread_in(&memory, graph(way, Some(old.clone()))).run(Update::new()).await.unwrap();
    memory
}

async fn refused<New: Data>(old: Value, name: &str) {
    for way in WAYS {
        let memory = paused(way, &old).await;
        let before = stored(&memory).await;
        let resumed = thread_in(&memory, graph::<New>(way, None)).answer(()).await;
        fails(resumed, ErrorKind::Incompatible, &[name, "Migration"]);
        assert_eq!(stored(&memory).await, before, "{way:?}");
        let ended = thread_in(&memory, graph::<Value>(way, None)).answer(()).await.unwrap();
        assert_eq!(ended.status, Status::Done);
    }
}

async fn loaded<New: Data>(old: Value) {
    for way in WAYS {
        let thread = thread_in(&paused(way, &old).await, graph::<New>(way, None));
        assert_eq!(thread.answer(()).await.unwrap().status, Status::Done, "{way:?}");
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Contact {
    mobile: Option<String>,
    #[serde(default, alias = "title", skip_serializing_if = "String::is_empty")]
    name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    Person(Contact),
    Office { phone: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
    Person(Contact),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Flat {
    #[serde(flatten)]
    contact: Contact,
}

#[tokio::test]
async fn a_field_that_would_be_dropped_fails_by_name_and_nothing_is_saved() {
    let old = || json!({ "phone": "555", "name": "Ada \"the\": {first}" });
    refused::<Contact>(old(), "phone").await;
    refused::<BTreeMap<u8, Vec<Option<Contact>>>>(json!({ "1": [null, old()] }), "1.1.phone").await;
    refused::<Result<Contact, u8>>(json!({ "Ok": old() }), "phone").await;
}

#[tokio::test]
async fn so_does_one_that_serde_reads_from_a_buffer() {
    let people = json!([{ "type": "Office", "phone": "1" }, { "type": "Person", "phone": "555" }]);
    refused::<Vec<Tagged>>(people, "1.phone").await;
    refused::<Untagged>(json!({ "phone": "555" }), "phone").await;
    refused::<Flat>(json!({ "phone": "555", "title": "Ada" }), "phone").await;
}

#[tokio::test]
async fn so_does_one_that_has_moved() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Pair {
        home: Flat,
        work: Work,
    }
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Work {
        #[serde(default)]
        phone: String,
    }
    refused::<Pair>(json!({ "home": { "mobile": null, "phone": "555" }, "work": {} }), "home.phone").await;
}

#[tokio::test]
async fn a_change_that_drops_nothing_needs_no_migration() {
    for old in [json!({}), json!({ "phone": null }), json!({ "title": "Ada" }), json!({ "name": "" })] {
        loaded::<Contact>(old.clone()).await;
        loaded::<Flat>(old.clone()).await;
        loaded::<Untagged>(old).await;
    }
    loaded::<HashSet<BTreeMap<String, u8>>>(json!([{ "a\"": 1 }, { "b\\": 2 }, { ":": 3 }])).await;
}

#[tokio::test]
async fn a_migration_can_move_the_field_or_drop_it() {
    #[derive(Deserialize)]
    struct Old {
        phone: String,
    }
    let memory = paused(Way::ListItem, &json!({ "phone": "555", "fax": "556" })).await;
    let moved = |old: Old| Ok(Contact { mobile: Some(old.phone), name: String::new() });
    let graph = graph::<Contact>(Way::ListItem, None).migration(Migration::to(1).retype_items("list", moved));
    let state = thread_in(&memory, graph).answer(()).await.unwrap().state;
    let list = state.get(&Channel::<Append<Contact>>::new("list")).unwrap();
    assert_eq!(list.get(0).unwrap().mobile.as_deref(), Some("555"));
}

#[tokio::test]
async fn a_journal_result_fails_by_name_and_the_old_code_goes_on() {
    let memory = paused(Way::Journal, &json!({ "phone": "555" })).await;
    let resumed = thread_in(&memory, graph::<Contact>(Way::Journal, None)).answer(()).await;
    fails(resumed, ErrorKind::Incompatible, &["`work`", "phone"]);
    let old = thread_in(&memory, graph::<Value>(Way::Journal, None));
    let waits = !old.state().await.unwrap().interrupts.is_empty();
    let ended = if waits { old.answer(()).await } else { old.resume().await };
    assert_eq!(ended.unwrap().status, Status::Done);
}

#[tokio::test]
async fn a_question_can_be_read_as_a_smaller_type() {
    let ask =
        |_, context: Context| async move { context.interrupt::<()>(json!({ "name": "Ada", "phone": "5" })) };
    let thread = thread_in(&Memory::new(), StateGraph::<Channels>::new().node("ask", ask).edge(START, "ask"));
    let paused = thread.run(Update::new()).await.unwrap();
    assert_eq!(paused.interrupts[0].question::<Contact>().unwrap().name, "Ada");
}
