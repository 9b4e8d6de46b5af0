//! A dump of a schema in each format. Users have such schemas, so a dump is never written again.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use graph_core::{Context, Graph, List, NodeResult, START, State, StateGraph, Status, Text};

use super::*;
use crate::format_2;

const DUMP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/postgres-1.sql");
const DUMP_2: &str = "postgres-2.sql";

#[derive(Clone, Default, State)]
struct Notes {
    #[reducer(append)]
    log: List<Text>,
}

async fn logs(_: Arc<Notes>, context: Context) -> NodeResult<NotesUpdate> {
    Ok(Notes::update().log([context.node()]))
}

/// `draft`, a subgraph that asks a question, then `send`.
fn graph(postgres: &Postgres) -> Result<Graph<Notes>> {
    let review = StateGraph::<Notes>::new()
        .node(
            "ask",
            |_, context| async move { Ok(Notes::update().log([context.interrupt::<String>("ok?")?])) },
        )
        .edge(START, "ask")
        .compile()?;
    let graph = StateGraph::new().node("draft", logs).subgraph("review", &review).node("send", logs);
    let graph = graph.edge(START, "draft").edge("draft", "review").edge("review", "send").compile()?;
    Ok(graph.with_checkpointer(postgres.clone()))
}

pub(super) async fn empty_site() -> Site {
    Site { schema: "deepgraph".into(), ..Site::in_new_database("").await }
}

#[tokio::test]
#[ignore = "shows how the fixture was made, and writes it only if it is missing"]
async fn write_the_dump() -> Result<()> {
    if fs::exists(DUMP).unwrap() {
        return Ok(());
    }
    let site = empty_site().await;
    let postgres = site.connect().await;
    for id in ["done", "paused"] {
        graph(&postgres)?.thread(id).run(Notes::update()).thread_metadata("owner", "ada").await?;
    }
    graph(&postgres)?.thread("done").answer("yes").await?;
    postgres.put(&["users", "ada"], "tea", json!({ "stars": 5 })).await?;
    fs::write(DUMP, dump(&site)).unwrap();
    Ok(())
}

#[tokio::test]
#[ignore = "shows how the fixture was made, and writes it only if it is missing"]
async fn write_the_dump_of_format_2() -> Result<()> {
    if !format_2::fixture(DUMP_2).exists() {
        let site = empty_site().await;
        format_2::write(&site.connect().await).await?;
        fs::write(format_2::fixture(DUMP_2), dump(&site)).unwrap();
    }
    Ok(())
}

pub(super) fn dump(site: &Site) -> String {
    let mut pg_dump = Command::new(variable("DEEPGRAPH_TEST_POSTGRES_BIN") + "/pg_dump");
    let dump = pg_dump.args(["--inserts", "--no-owner", "--schema=deepgraph", &site.database_url()]).output();
    let dump = String::from_utf8(dump.unwrap().stdout).unwrap();
    // Without comments, and without the commands that only psql knows.
    let lines = dump
        .lines()
        .filter(|line| !line.is_empty() && !line.trim().starts_with("--") && !line.starts_with('\\'));
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_dump_of_format_2_is_replayed_resumed_and_forked() -> Result<()> {
    let site = empty_site().await;
    site.run(&fs::read_to_string(format_2::fixture(DUMP_2)).unwrap()).await;
    format_2::verify(&site.connect().await).await
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_dump_is_read_resumed_and_forked() -> Result<()> {
    let site = empty_site().await;
    site.run(&fs::read_to_string(DUMP).unwrap()).await;
    let postgres = Postgres::builder(site.url()).must_exist(true).connect().await?;
    let threads = postgres.threads(None, 9).await?;
    let listed: Vec<_> =
        threads.iter().map(|it| (it.id.as_str(), it.status, it.runs, &it.metadata["owner"])).collect();
    assert_eq!(
        listed,
        [("done", Status::Done, 2, &json!("ada")), ("paused", Status::Paused, 1, &json!("ada"))]
    );
    let item = postgres.get(&["users", "ada"], "tea").await?.unwrap();
    assert_eq!(item.value, json!({ "stars": 5 }));
    assert!(postgres.compare_and_put(&["users", "ada"], "tea", Some(item.version), json!(4)).await?);
    assert!(postgres.get(&["users", "ada"], "tea").await?.unwrap().version > item.version);

    let graph = graph(&postgres)?;
    assert_eq!(graph.thread("paused").answer("no").await?.state.log, ["draft", "no", "send"]);
    let history = graph.thread("done").history().await?;
    let at = &history.iter().find(|checkpoint| checkpoint.next == ["send"]).unwrap().id;
    graph.thread("done").fork(at, Notes::update().log(["edit"])).to_thread("fork").await?;
    assert_eq!(graph.thread("fork").resume().await?.state.log, ["draft", "yes", "edit", "send"]);
    assert_eq!(postgres.verify().await?, []);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_viewer_leaves_format_1_alone_and_many_writers_upgrade_it_at_once() -> Result<()> {
    let site = empty_site().await;
    site.run(&fs::read_to_string(DUMP).unwrap()).await;
    let viewer = Postgres::builder(site.url()).read_only(true).connect().await?;
    let checked = graph_core::Archive::new(viewer.clone()).check().await?;
    assert_eq!((checked.threads, checked.damage, site.count("deepgraph_format").await), (2, vec![], 1));

    // As a writer of format 1 claims a thread.
    let old = site.client().await;
    let claim = "CALL save(7, 0, $1, '{open claim}', '{done}', '{\"\"}', '{1}', '{1}', '{NULL}', NULL)";
    let claim = old.prepare(claim).await.unwrap();
    old.query(&claim, &[&1_i64]).await.unwrap();

    let all = futures::future::try_join_all((0..6).map(|_| Postgres::connect(site.url()))).await?;
    assert_eq!((site.count("deepgraph_format").await, site.count("claims").await), (5, 0));
    let refusal = old.query(&claim, &[&2_i64]).await.unwrap_err();
    assert!(refusal.as_db_error().unwrap().message().contains("has format 5"), "{refusal:?}");
    for (number, postgres) in all.iter().enumerate() {
        write(postgres, &number.to_string().into(), 1).await;
    }
    assert_eq!(viewer.threads(None, 99).await?.len(), 8);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn nothing_is_written_once_a_later_release_has_migrated_the_schema() -> Result<()> {
    let site = Site::new();
    let postgres = site.connect().await;
    let claim = write(&postgres, &thread(), 1).await;
    site.run("INSERT INTO deepgraph_format VALUES (6)").await;
    let refused = |result: Result<()>| expect_error(result, ErrorKind::Incompatible, "format 6");
    refused(claim.commit(step(1)).await);
    refused(postgres.claim(&"other".into(), true).await.map(drop));
    refused(postgres.put(&["n"], "k", json!(1)).await);
    refused(postgres.merge_metadata(&thread(), [("k".into(), json!(1))].into()).await.map(drop));
    refused(
        postgres.keep(&thread(), &[graph_core::store::Item::new(&["n"], "k", json!(1), 1)]).await.map(drop),
    );
    refused(postgres.compact().await.map(drop));
    assert_eq!((numbers(&postgres, &thread()).await, site.count("items").await), (vec![0], 0));
    Ok(())
}
