//! Threads that wait: in a new schema, and in the dump of format 4.

use std::fs;

use graph_core::storage::Due;
use graph_core::{Archive, Context, Graph, List, START, State, StateGraph, Text, VirtualClock};

use super::format::{dump, empty_site};
use super::*;
use crate::format_2::fixture;

const DUMP: &str = "postgres-4.sql";
/// The start of the year 3000, so that the virtual clock can always move on to it.
const START_MS: u64 = 32_503_680_000_000;
const DAY_MS: u64 = 86_400_000;

#[derive(Clone, Default, State)]
struct Parcel {
    #[reducer(append)]
    log: List<Text>,
}

/// A sleep, a subgraph that waits for a signal, and a question. Each may take a day.
async fn parcels(site: &Site) -> Result<Graph<Parcel>> {
    const DAY: Duration = Duration::from_millis(DAY_MS);
    let pay = async |_, context: Context| {
        let payment: Option<Text> = context.wait_for_signal_until("pay", DAY).await?;
        Ok(Parcel::update().log([payment.unwrap_or("unpaid".into())]))
    };
    let ask = async |_, context: Context| {
        Ok(Parcel::update().log([context.interrupt_until("ok?", DAY, "no".to_owned())?]))
    };
    let graph = StateGraph::<Parcel>::new()
        .node("rest", async |_, context: Context| context.sleep(DAY).await)
        .subgraph("till", &StateGraph::<Parcel>::new().node("pay", pay).edge(START, "pay").compile()?)
        .node("ask", ask);
    let graph = graph.name("graph").edge(START, "rest").edge("rest", "till").edge("till", "ask").compile()?;
    Ok(graph.with_checkpointer(site.connect().await))
}

async fn begin(site: &Site) -> Result<()> {
    let (clock, graph) = (VirtualClock::start(), parcels(site).await?);
    clock.advance_to(START_MS);
    graph.thread("asking").signal("pay", "early").key("k").await?;
    for id in ["asking", "signalled", "unpaid"] {
        graph.thread(id).run(Parcel::update()).await?;
    }
    clock.advance_to(START_MS + DAY_MS);
    assert_eq!(graph.run_due().await?.threads.len(), 3);
    graph.thread("sleeping").run(Parcel::update()).await?;
    graph.thread("signalled").signal("pay", "in time").await.map(drop)
}

/// Two writers wake what [`begin`] has left, each thread once.
async fn finish(site: &Site) -> Result<()> {
    let (clock, archive) = (VirtualClock::start(), Archive::new(site.connect().await));
    let (graph, other) = (parcels(site).await?, parcels(site).await?);
    let mut due = archive.due(None, 9).await?;
    due.sort();
    let expected = [(1, "signalled"), (2, "asking"), (2, "sleeping"), (2, "unpaid")];
    assert_eq!(due, expected.map(|(day, id)| Due::new(START_MS + day * DAY_MS, id)));
    assert!(!graph.thread("asking").signal("pay", "again").key("k").await?);

    while let Some(due) = graph.next_due().await? {
        clock.advance_to(due.at_ms);
        let (ours, theirs) = tokio::try_join!(graph.run_due().into_future(), other.run_due().into_future())?;
        assert!(ours.errors.is_empty() && theirs.errors.is_empty(), "{ours:?} {theirs:?}");
    }
    for (id, payment, runs) in [
        ("asking", "early", 3),
        ("signalled", "in time", 4),
        ("sleeping", "unpaid", 4),
        ("unpaid", "unpaid", 4),
    ] {
        assert_eq!(graph.thread(id).replay().assert_same().await.state.log, [payment, "no"]);
        assert_eq!(archive.runs(id).await?.len(), runs, "{id}");
    }
    let inside = archive.history("asking", &archive.nested("asking").await?[0]).await?;
    archive.fork("asking", &inside[1].id, "fork", []).await?;
    assert_eq!(graph.thread("fork").resume().await?.waits[0].signal.as_deref(), Some("pay"));
    assert_eq!(archive.check().await?.damage, []);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn threads_are_woken_once_by_two_writers() -> Result<()> {
    let site = Site::new();
    begin(&site).await?;
    finish(&site).await
}

#[tokio::test]
#[ignore = "shows how the fixture was made, and writes it only if it is missing"]
async fn write_the_dump_of_format_4() -> Result<()> {
    if !fixture(DUMP).exists() {
        let site = empty_site().await;
        begin(&site).await?;
        fs::write(fixture(DUMP), dump(&site)).unwrap();
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_dump_of_format_4_is_woken_replayed_and_forked() -> Result<()> {
    let site = empty_site().await;
    site.run(&fs::read_to_string(fixture(DUMP)).unwrap()).await;
    finish(&site).await
}
