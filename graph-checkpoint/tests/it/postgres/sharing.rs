//! Many runs on few connections, several checkpointers on one schema, and closing.

use futures::FutureExt as _;
use futures::future::{join_all, try_join_all};
use graph_core::storage::{Relay, Shape};

use super::*;

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_thousand_writers_and_readers_share_four_connections_and_their_transactions() -> Result<()> {
    let site = Site::new();
    let postgres = Postgres::builder(site.url()).max_connections(4).connect().await?;
    let ids: Vec<ThreadId> = (0..1000).map(|n| n.to_string().into()).collect();
    let readers = try_join_all(ids.iter().map(|id| postgres.read(id.as_str(), 0, 9, PATIENCE)));
    let (heard, _) = tokio::try_join!(readers, async {
        let _claims = join_all(ids.iter().map(|id| write(&postgres, id, 3))).await;
        assert_eq!((site.count("claims").await, site.count("entries").await), (1000, 3000));
        assert!(site.count(&site.sessions()).await <= 5);
        try_join_all(ids.iter().map(|id| postgres.publish(id.as_str(), vec![id.to_string()], PATIENCE))).await
    })?;
    assert!(heard.iter().zip(&ids).all(|(messages, id)| messages[0].body == id.as_str()));
    assert!(site.count("(SELECT DISTINCT xmin::text FROM entries) AS transactions").await < 1500);
    Ok(())
}

/// Each takes the same threads, shapes, items and topics, in an order of its own.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn contending_checkpointers_never_deadlock() -> Result<()> {
    let site = Site::in_new_database("").await;
    let contend = async |postgres: &Postgres, name: usize, round: usize| {
        let id = ThreadId::from(name.to_string());
        let mut batch = Batch::default();
        batch.thread = Some(ThreadRecord::new(&id, "graph"));
        batch.shapes.extend([name, 11 - name].map(|shape| Shape::new(format!("[{round}, {shape}]"))));
        let claim = postgres.claim(&id, true).await?;
        let (committed, merged, put, published) = tokio::join!(
            claim.commit(batch),
            postgres.merge_metadata(&id, [("round".into(), json!(round))].into()),
            postgres.put(&["n"], id.as_str(), json!(round)),
            postgres.publish(id.as_str(), vec!["news".into()], Duration::ZERO),
        );
        assert!(
            committed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Superseded),
            "{committed:?}"
        );
        merged.and(put).and(published)
    };
    let process = async |stride: usize| {
        let postgres = Postgres::builder(site.url()).max_connections(stride + 1).connect().await?;
        for round in 0..25 {
            try_join_all((0..12).map(|turn| contend(&postgres, (turn * stride + round) % 12, round))).await?;
        }
        postgres.close().await
    };
    try_join_all([1, 5, 7, 11].map(process)).await?;
    // A deadlock would have been tried again, so only the server's count shows it. Sessions report as they end.
    eventually("the sessions end", async || site.count(&site.sessions()).await == 0).await;
    assert_eq!(site.count("pg_stat_database WHERE datname = current_database() AND deadlocks = 0").await, 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_reader_misses_no_message_of_several_publishers() -> Result<()> {
    let site = Site::new();
    let publish = async |_| {
        let postgres = site.connect().await;
        for _ in 0..50 {
            postgres.publish("news", vec!["a".into(), "b".into()], PATIENCE).await?;
        }
        Ok(())
    };
    let read = async {
        let (postgres, mut heard, mut after) = (site.connect().await, String::new(), 0);
        while heard.len() < 400 {
            let messages = postgres.read("news", after, 7, PATIENCE).await?;
            after = messages.last().expect("a message was missed").number;
            heard.extend(messages.into_iter().map(|message| message.body));
        }
        Result::<_>::Ok(heard)
    };
    assert_eq!(tokio::try_join!(read, try_join_all((0..4).map(publish)))?.0, "ab".repeat(200));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn closing_finishes_writes_frees_threads_and_ends_waits() -> Result<()> {
    let site = Site::new();
    let (postgres, other) = (site.connect().await, site.connect().await);
    let claim = write(&postgres, &thread(), 1).await;
    claim.commit(step(1)).now_or_never();
    let (read, closed) = tokio::join!(postgres.read("news", 0, 1, PATIENCE), postgres.close());
    closed.and(postgres.close().await)?;
    assert!(!other.is_claimed(&thread()).await?);
    assert_eq!(numbers(&other, &thread()).await, [0, 1]);
    expect_error(read, ErrorKind::Storage, "closed");
    expect_error(claim.commit(step(2)).await, ErrorKind::Storage, "closed");
    expect_error(postgres.threads(None, 1).await, ErrorKind::Storage, "closed");

    drop(other);
    eventually("dropping disconnects too", async || site.count(&site.sessions()).await == 0).await;
    Ok(())
}

#[test]
#[ignore = "needs Postgres"]
fn it_outlasts_the_runtime_that_connected_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    let postgres = runtime().block_on(fresh());
    drop(runtime().block_on(write(&postgres, &thread(), 2)));
    assert!(!runtime().block_on(postgres.is_claimed(&thread())).unwrap());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn expired_messages_go_even_if_nothing_more_is_published() -> Result<()> {
    let site = Site::new();
    let postgres = site.connect().await;
    let reader = Postgres::builder(site.url()).timeout(Duration::from_secs(3)).connect().await?;
    postgres.publish("news", vec!["lasting".into()], Duration::from_secs(600)).await?;
    postgres.publish("news", vec!["brief".into()], Duration::from_secs(2)).await?;
    reader.read("news", 0, 9, PATIENCE).await?;
    eventually("only one is left", async || site.count("messages").await == 1).await;
    assert_eq!(reader.read("news", 0, 9, PATIENCE).await?[0].body, "lasting");
    Ok(())
}
