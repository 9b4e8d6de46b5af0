//! Threads that wait, in SQLite.

use std::fs;
use std::time::Duration;

use graph_checkpoint::EncryptionKey;
use graph_core::housekeeping::ExportedThread;
use graph_core::storage::Due;

use super::support::*;

/// The start of the year 3000, so that the virtual clock can always move on to it.
const START_MS: u64 = 32_503_680_000_000;
const DAY_MS: u64 = 86_400_000;

#[derive(Clone, Default, State)]
struct Parcel {
    #[reducer(append)]
    log: List<Text>,
}

/// A sleep, a subgraph that waits for a signal, and a question. Each may take a day.
fn parcels(sqlite: &Sqlite) -> Result<Graph<Parcel>> {
    const DAY: Duration = Duration::from_millis(DAY_MS);
    let pay = async |_, context: Context| {
        let payment: Option<Text> = context.wait_for_signal_until("pay", DAY).await?;
        Ok(Parcel::update().log([payment.unwrap_or("unpaid".into())]))
    };
    let ask = async |_, context: Context| {
        Ok(Parcel::update().log([context.interrupt_until("ok?", DAY, "no".to_owned())?]))
    };
    let graph = StateGraph::<Parcel>::new()
        .name("graph")
        .node("rest", async |_, context: Context| context.sleep(DAY).await)
        .subgraph("till", &StateGraph::<Parcel>::new().node("pay", pay).edge(START, "pay").compile()?)
        .node("ask", ask);
    Ok(graph
        .edge(START, "rest")
        .edge("rest", "till")
        .edge("till", "ask")
        .compile()?
        .with_checkpointer(sqlite.clone()))
}

fn fixture() -> String {
    format!("{}/fixtures/format-4.db", std::env::var("CARGO_MANIFEST_DIR").unwrap())
}

#[tokio::test]
#[ignore = "shows how the fixture was made, and writes it only if it is missing"]
async fn write_the_fixture() -> Result<()> {
    if fs::exists(fixture()).unwrap() {
        return Ok(());
    }
    let (clock, (_folder, path)) = (VirtualClock::start(), scratch());
    let sqlite = Sqlite::open(&path).await?;
    let graph = parcels(&sqlite)?;
    clock.advance_to(START_MS);
    graph.thread("asking").signal("pay", "early").key("k").await?;
    for id in ["asking", "signalled", "unpaid"] {
        graph.thread(id).run(Parcel::update()).await?;
    }
    clock.advance_to(START_MS + DAY_MS);
    graph.run_due().await?;
    graph.thread("sleeping").run(Parcel::update()).await?;
    graph.thread("signalled").signal("pay", "in time").await?;
    Archive::new(sqlite.clone()).compact().await?;
    sqlite.close().await?;
    fs::copy(path, fixture()).unwrap();
    Ok(())
}

#[tokio::test]
async fn a_database_of_format_4_is_woken_once_by_two_writers_replayed_and_forked() -> Result<()> {
    let (clock, (_folder, path)) = (VirtualClock::start(), scratch());
    fs::write(&path, fs::read(fixture()).unwrap()).unwrap();
    let (sqlite, other) = (Sqlite::open(&path).await?, Sqlite::open(&path).await?);
    let (graph, other, archive) = (parcels(&sqlite)?, parcels(&other)?, Archive::new(sqlite.clone()));
    assert_sound(&sqlite).await;
    let due = [(1, "signalled"), (2, "asking"), (2, "sleeping"), (2, "unpaid")];
    assert_eq!(archive.due(None, 9).await?, due.map(|(day, id)| Due::new(START_MS + day * DAY_MS, id)));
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
    archive
        .fork(
            "asking",
            &archive.history("asking", &archive.nested("asking").await?[0]).await?[1].id,
            "fork",
            [],
        )
        .await?;
    assert_eq!(graph.thread("fork").resume().await?.waits[0].signal.as_deref(), Some("pay"));
    assert_sound(&sqlite).await;
    Ok(())
}

/// The thread `signalled` of the fixture still takes the signal that it was sent.
async fn assert_signalled(sqlite: &Sqlite) -> Result<()> {
    let clock = VirtualClock::start();
    clock.advance_to(START_MS + DAY_MS);
    let thread = parcels(sqlite)?.thread("signalled");
    let outcome = thread.wake().await?;
    assert!(outcome.is_paused());
    assert_eq!(outcome.state.log, ["in time"]);
    assert_sound(sqlite).await;
    Ok(())
}

/// It is the fixture after `deepgraph encrypt`.
#[tokio::test]
async fn an_encrypted_database_of_format_4_opens_with_its_key_alone() -> Result<()> {
    let (_folder, path) = scratch();
    fs::write(&path, include_bytes!("../../fixtures/format-4-encrypted.db")).unwrap();
    assert_eq!(Sqlite::open(&path).await.err().map(|error| error.kind()), Some(ErrorKind::WrongKey));
    let key = EncryptionKey::from_hex(&format!("{:064}", 4))?;
    assert_signalled(&Sqlite::builder(&path).key(key).open().await?).await
}

/// It is what `deepgraph export` prints of the fixture.
#[tokio::test]
async fn an_export_of_format_3_brings_its_wait_and_its_signal() -> Result<()> {
    let (_folder, path) = scratch();
    let (sqlite, text) = (Sqlite::open(&path).await?, include_str!("../../fixtures/export-3.jsonl"));
    Archive::new(sqlite.clone()).import(ExportedThread::read(text.as_bytes())?).await?;
    assert_signalled(&sqlite).await
}
