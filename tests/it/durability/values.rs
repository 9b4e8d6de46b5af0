//! A value comes back equal by every way through storage, or is refused when it is written.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use fastrand::Rng;
use graph_core::reducer::{Append, Last, Merge};
use serde::{Deserialize, Serialize};

use super::support::*;

trait Sample: Data + Debug + PartialEq {}
impl<T: Data + Debug + PartialEq> Sample for T {}

/// Where a task can put a value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Channel,
    ListItem,
    MapItem,
    Payload,
    Journal,
}

/// Whether it was accepted. If so it is loaded equal: by the graph, as plain JSON, and in a code-free fork.
async fn survives<T: Sample>(way: Way, value: &T) -> Result<()> {
    let (whole, list, map) = (
        Channel::<Last<Vec<T>>>::new("whole"),
        Channel::<Append<T>>::new("list"),
        Channel::<Merge<T>>::new("map"),
    );
    let (worker, given) = (Target::<T>::new("worker"), value.clone());
    let graph = StateGraph::<Channels>::new().channel(whole.spec()).channel(list.spec()).channel(map.spec());
    let update = match way {
        Way::Channel => Update::new().write(&whole, vec![value.clone()]),
        Way::ListItem => Update::new().write(&list, vec![value.clone()]),
        Way::MapItem => Update::new().write(&map, [("key", value.clone())]),
        Way::Payload | Way::Journal => Update::new(),
    };
    let (expected, sent) = (value.clone(), value.clone());
    let graph = graph
        .node("write", move |_, context| {
            let (update, given) = (update.clone(), given.clone());
            async move {
                if way == Way::Journal {
                    let recalled: T = context.once("work", |_| async { Ok(given.clone()) }).await?;
                    context.interrupt::<()>("recall it?")?;
                    assert_eq!(recalled, given);
                }
                Ok(update)
            }
        })
        .worker(&worker, move |payload: T, _: Arc<Channels>, _| {
            assert_eq!(payload, expected);
            async { Ok(()) }
        })
        .edge(START, "write")
        .branch("write", ["worker"], move |_| {
            Vec::from_iter((way == Way::Payload).then(|| Target::<T>::new("worker").send(sent.clone())))
        })
        .interrupt_before(["worker"]);
    let (memory, id) = (Memory::new(), ThreadId::from("t"));
    let (graph, archive) = (graph.compile()?.with_checkpointer(memory.clone()), Archive::new(memory));
    let ran = graph.thread("t").run(Update::new()).await;
    let saved = archive.state(&id).await.unwrap();
    ran?;
    archive.fork(&id, &saved.checkpoint.id, "fork", []).await.unwrap();
    for thread in [graph.thread("t"), graph.thread("fork")] {
        let state = thread.state().await.unwrap().state;
        match way {
            Way::Channel => assert_eq!(&state.get(&whole)?[0], value),
            Way::ListItem => assert_eq!(state.get(&list)?.get(0), Some(value)),
            Way::MapItem => assert_eq!(state.get(&map)?.get("key"), Some(value)),
            Way::Payload => assert_eq!(thread.resume().await.unwrap().status, Status::Done),
            Way::Journal if thread.id() == &id => {
                assert_eq!(thread.answer(()).await.unwrap().status, Status::Done)
            }
            Way::Journal => {}
        }
    }
    if way == Way::ListItem {
        // As `show --json` prints it.
        assert_eq!(&serde_json::from_str::<T>(&saved.state.values["list"][0].to_string()).unwrap(), value);
    }
    Ok(())
}

const WAYS: [Way; 5] = [Way::Channel, Way::ListItem, Way::MapItem, Way::Payload, Way::Journal];

async fn kept<T: Sample>(value: T) {
    for way in WAYS {
        survives(way, &value).await.unwrap();
    }
    assert_eq!(asked_and_answered(value.clone(), value.clone()).await.unwrap(), value);
}

async fn refused<T: Sample>(value: T, why: &str) {
    for way in WAYS {
        assert_refusal(survives(way, &value).await, why);
    }
}

#[track_caller]
fn assert_refusal<T: Debug>(result: Result<T>, why: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::Encode && error.message().contains(why), "{why}: {error:?}");
}

/// The answer as the node got it.
async fn asked_and_answered<T: Sample>(question: T, answer: T) -> Result<T> {
    let (asked, (tell, told)) = (question.clone(), std::sync::mpsc::channel());
    let graph = StateGraph::<Channels>::new()
        .node("ask", move |_, context| {
            std::future::ready(context.interrupt::<T>(&asked).map(|answer| tell.send(answer).unwrap()))
        })
        .edge(START, "ask")
        // A hook sees the answer as a `Value`.
        .admit(|_| Ok(()));
    let thread = graph.compile()?.with_checkpointer(Memory::new()).thread("t");
    thread.run(Update::new()).await?;
    assert_eq!(thread.state().await?.interrupts[0].question::<T>()?, question);
    thread.answer(answer).await?;
    Ok(told.recv().unwrap())
}

#[derive(Clone, Debug, PartialEq)]
struct Bytes(Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flat<T> {
    own: u8,
    #[serde(flatten)]
    rest: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Either<A, B> {
    First(A),
    Second(B),
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!([inner]))
}

#[tokio::test]
async fn awkward_values_come_back_equal() {
    kept((u64::MAX, i64::MIN, u128::from(u64::MAX), i128::from(i64::MIN), (1_u64 << 53) + 1)).await;
    kept((0.1_f32, f32::MAX, f32::from_bits(1), f64::MAX, f64::from_bits(1), 1e23)).await;
    kept(("nul \0, 你, \u{2028} and \u{10ffff}".to_owned(), '\0', Bytes(vec![0, 255]))).await;
    kept(BTreeMap::from([(u128::MAX, Some(Some(1))), (0, None)])).await;
    kept(((0..50).collect::<HashSet<_>>(), (-25..25).zip(0..).collect::<HashMap<i8, u8>>())).await;
    kept(Flat { own: 1, rest: BTreeMap::from([("big".to_owned(), u64::MAX)]) }).await;
    kept(Either::<u8, u64>::Second(256)).await;
    kept(Cow::<str>::Borrowed("borrowed")).await;
    kept(None::<u8>).await;
    kept(nested(99)).await;
}

#[tokio::test]
async fn lossy_values_are_refused() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Wrapped(Option<u8>);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Chain(Option<Box<Chain>>);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Lopsided {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        items: Vec<u8>,
        #[serde(skip_deserializing)]
        written: u8,
    }
    let different = "a different value";

    refused(vec![Some(f64::NAN)], "NaN").await;
    refused(f32::NEG_INFINITY, "-inf").await;
    refused(u128::from(u64::MAX) + 1, "64 bits").await;
    refused(i128::from(i64::MIN) - 1, "64 bits").await;
    refused(Some(None::<u8>), "`None`").await;
    refused(Some(()), "`None`").await;
    refused(Some(Wrapped(None)), "`None`").await;
    refused(Some(Value::Null), "`None`").await;
    refused(BTreeMap::from([((1, 2), 3)]), "key").await;
    refused(nested(101), "nested").await;
    refused((0..300).fold(Chain(None), |rest, _| Chain(Some(Box::new(rest)))), "nested").await;
    refused(Lopsided { items: vec![], written: 0 }, "would not load").await;
    refused(Lopsided { items: vec![1], written: 1 }, different).await;
    refused(Flat { own: 1, rest: BTreeMap::from([("own".to_owned(), 2)]) }, "same key twice").await;
    refused(Flat { own: 1, rest: BTreeMap::from([("wide".to_owned(), 1_u128)]) }, "would not load").await;
    refused(vec![Either::<u8, u64>::Second(1)], different).await;
    refused(vec![Either::<f64, u64>::Second(u64::MAX)], different).await;
    refused(json!({ "$serde_json::private::RawValue": "1" }), "cannot save").await;
    assert_refusal(survives(Way::ListItem, &Either::<u8, u8>::Second(1)).await, different);
}

#[tokio::test]
async fn lossy_questions_answers_and_store_items_are_refused() {
    assert_refusal(asked_and_answered(f64::NAN, 1.0).await, "NaN");
    assert_refusal(asked_and_answered(1.0, f64::INFINITY).await, "inf");
    assert_refusal(asked_and_answered(u128::MAX, 1).await, "64 bits");
    assert_refusal(asked_and_answered(1, u128::MAX).await, "64 bits");
    assert_refusal(asked_and_answered(None, Some(None::<u8>)).await, "`None`");

    let (_folder, path) = scratch();
    let stores: [Box<dyn Store>; 2] = [Box::new(Memory::new()), Box::new(Sqlite::open(path).await.unwrap())];
    for store in stores {
        let awkward = json!([u64::MAX, i64::MIN, 0.1_f32, 1e23, "\0", nested(99)]);
        store.put(&["\0"], "\0", awkward.clone()).await.unwrap();
        for lossy in [nested(200), json!({ "$serde_json::private::RawValue": "1" })] {
            assert_refusal(store.put(&["\0"], "\0", lossy).await, "would not load");
        }
        assert_eq!(store.get(&["\0"], "\0").await.unwrap().unwrap().value, awkward);
    }
}

/// Much of serde's data model, with the attributes that make it buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Any {
    Unit,
    Signed(i128),
    Unsigned(u128),
    Floats(f32, f64),
    Text { text: String, bytes: Bytes },
    Maybe(Option<Option<Box<Any>>>),
    List(Vec<Any>),
    ByNumber(HashMap<i64, Any>),
    Flattened(Flat<BTreeMap<String, Any>>),
    Untagged(Either<Either<u8, f32>, Either<i64, Box<Any>>>),
}

fn any(random: &mut Rng, depth: u8) -> Any {
    let (count, shift) = (random.usize(..3), random.u32(..128));
    let part = |random: &mut Rng| any(random, depth - 1);
    match random.u8(..if depth == 0 { 5 } else { 12 }) {
        0 => Any::Unit,
        1 => Any::Signed(random.i128(..) >> shift),
        2 => Any::Unsigned(random.u128(..) >> shift),
        3 => Any::Floats(f32::from_bits(random.u32(..)), f64::from_bits(random.u64(..))),
        4 => Any::Text {
            text: (0..3).map(|_| random.char(..=['\x7f', char::MAX, ' '][count])).collect(),
            bytes: Bytes(vec![random.u8(..); count]),
        },
        5 => Any::Maybe((count > 0).then(|| (count > 1).then(|| Box::new(part(random))))),
        6 => Any::List((0..count).map(|_| part(random)).collect()),
        7 => Any::ByNumber((0..count).map(|_| (random.i64(..), part(random))).collect()),
        8 => {
            let rest = ["a", "own"][..count].iter().map(|key| ((*key).to_owned(), part(random))).collect();
            Any::Flattened(Flat { own: 0, rest })
        }
        9 => Any::Untagged(Either::First(Either::Second(f32::from_bits(random.u32(..))))),
        10 => Any::Untagged(Either::Second(Either::First(random.i64(..) >> (shift / 2)))),
        _ => Any::Untagged(Either::Second(Either::Second(Box::new(part(random))))),
    }
}

#[tokio::test]
async fn any_value_comes_back_equal_or_is_refused() {
    let (mut random, mut refusals) = (Rng::with_seed(1), 0);
    for way in WAYS.into_iter().cycle().take(1500) {
        if let Err(error) = survives(way, &any(&mut random, 3)).await {
            assert_eq!(error.kind(), ErrorKind::Encode, "{error}");
            refusals += 1;
        }
    }
    assert!((150..900).contains(&refusals), "{refusals} were refused, so one side is hardly tried");
}
