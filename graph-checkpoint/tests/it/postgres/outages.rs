//! Connections that break at the worst moment.

use std::net::Shutdown;

use graph_core::storage::Relay;
use graph_core::store::Expect;

use super::proxy::{Mishap, Proxy};
use super::*;

/// A checkpointer behind a proxy, and one that reaches the same schema directly.
async fn pair(timeout: Duration) -> (Site, Proxy, Postgres, Postgres) {
    let site = Site::new();
    let (proxy, direct) = (Proxy::before(&site), site.connect().await);
    let behind = Postgres::builder(&proxy.url).timeout(timeout).connect().await.unwrap();
    (site, proxy, behind, direct)
}

/// Short enough to wait out, and long enough for a busy machine's ordinary calls.
const BRIEF: Duration = Duration::from_secs(3);

fn last_step(seq: u64) -> Batch {
    let mut batch = step(seq);
    batch.release = true;
    batch
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_step_is_one_round_trip() {
    let (_, proxy, behind, _) = pair(PATIENCE).await;
    let claim = write(&behind, &thread(), 1).await;
    let before = proxy.requests();
    for seq in 1..=20 {
        claim.commit(step(seq)).await.unwrap();
    }
    claim.commit(last_step(21)).await.unwrap();
    drop(claim);
    behind.close().await.unwrap();
    assert_eq!(proxy.requests() - before, 21);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_write_whose_reply_is_lost_lands_once_and_says_so() -> Result<()> {
    let (_, proxy, behind, direct) = pair(PATIENCE).await;
    let lose_reply = |text| {
        assert!(proxy.has_struck());
        proxy.arm(text, Mishap::ReplyLost);
    };
    lose_reply("open claim");
    let claim = behind.claim(&thread(), false).await?;
    lose_reply("open commit");
    claim.commit(step(0)).await?;
    lose_reply("open commit");
    expect_error(claim.commit(step(0)).await, ErrorKind::Storage, "already has an entry 0");
    lose_reply("open commit");
    claim.commit(last_step(1)).await?;
    assert_eq!(numbers(&direct, &thread()).await, [0, 1]);

    lose_reply("open create");
    assert!(behind.compare_and_put(&["n"], "k", None, json!(1)).await?);
    lose_reply("open create");
    assert!(!behind.compare_and_put(&["n"], "k", None, json!(2)).await?);
    let version = direct.get(&["n"], "k").await?.unwrap().version;
    lose_reply("open delete");
    assert!(behind.write(&["n"], "k", None, Expect::Version(version)).await?);

    lose_reply("open topic");
    behind.publish("news", vec!["once".into()], PATIENCE).await?;
    lose_reply("news");
    assert_eq!(behind.read("news", 0, 9, Duration::ZERO).await?.len(), 1);
    assert!(proxy.has_struck());
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_says_so_even_if_others_have_written_since() -> Result<()> {
    let (_, proxy, behind, direct) = pair(PATIENCE).await;
    let (id, claim) = (thread(), write(&behind, &thread(), 1).await);
    proxy.arm("open commit", Mishap::ReplyLostThenDown);
    let (committed, _newer) = tokio::join!(claim.commit(last_step(1)), async {
        eventually("the outage", async || proxy.is_down()).await;
        let newer = direct.claim(&id, false).await.unwrap();
        proxy.set_down(false);
        newer
    });
    committed?;

    proxy.arm("open create", Mishap::ReplyLostThenDown);
    let (created, ()) = tokio::join!(behind.compare_and_put(&["n"], "k", None, json!(1)), async {
        eventually("the outage", async || proxy.is_down()).await;
        direct.delete(&["n"], "k").await.unwrap();
        proxy.set_down(false);
    });
    assert!(created? && direct.get(&["n"], "k").await?.is_none());
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_client_that_freezes_inside_a_request_holds_no_lock() -> Result<()> {
    let (_, proxy, behind, direct) = pair(PATIENCE).await;
    let (id, claim) = (thread(), write(&behind, &thread(), 1).await);
    proxy.arm("open commit", Mishap::SyncWithheld);
    let (committed, ()) = tokio::join!(claim.commit(step(1)), async {
        eventually("the commit lands without its Sync", async || numbers(&direct, &id).await == [0, 1]).await;
        direct.claim(&id, true).await.unwrap().commit(step(2)).await.unwrap();
        proxy.deliver();
    });
    committed?;
    expect_error(claim.commit(step(3)).await, ErrorKind::Superseded, "taken over");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_request_that_arrives_after_it_was_given_up_does_nothing() -> Result<()> {
    let (site, proxy, behind, direct) = pair(BRIEF).await;
    behind.put(&["n"], "k", json!("first")).await?;
    proxy.arm("late", Mishap::DelayedThenDown);
    expect_error(behind.put(&["n"], "k", json!("late")).await, ErrorKind::Storage, "check that the server");
    proxy.set_down(false);
    behind.put(&["n"], "k", json!("last")).await?;
    behind.close().await?;

    let server = proxy.deliver();
    server.shutdown(Shutdown::Write).unwrap();
    let port = server.local_addr().unwrap().port();
    let session = format!("{} AND client_port = {port}", site.sessions());
    eventually("the server is done with it", async || site.count(&session).await == 0).await;
    assert_eq!(direct.get(&["n"], "k").await?.unwrap().value, "last");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn after_a_long_outage_kept_claims_stand_and_dropped_ones_are_released() -> Result<()> {
    let (_, proxy, behind, direct) = pair(BRIEF).await;
    let (kept, dropped) = (ThreadId::from("kept"), ThreadId::from("dropped"));
    let (claim, to_drop) = (write(&behind, &kept, 1).await, write(&behind, &dropped, 1).await);
    proxy.set_down(true);
    drop(to_drop);
    // It waits behind the release, so that has failed too.
    expect_error(behind.is_claimed(&dropped).await, ErrorKind::Storage, "check that the server");
    eventually("the owner seems dead", async || !direct.is_claimed(&kept).await.unwrap()).await;

    proxy.set_down(false);
    eventually("the owner is back", async || direct.is_claimed(&kept).await.unwrap()).await;
    eventually("the release lands", async || !direct.is_claimed(&dropped).await.unwrap()).await;
    claim.commit(step(1)).await
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_message_published_while_a_reader_is_cut_off_wakes_it() -> Result<()> {
    let (site, proxy, behind, direct) = pair(PATIENCE).await;
    let (read, ()) = tokio::join!(behind.read("news", 0, 9, PATIENCE), async {
        let listening = format!("{} AND query LIKE 'LISTEN%'", site.sessions());
        eventually("it listens", async || site.count(&listening).await == 1).await;
        proxy.set_down(true);
        direct.publish("news", vec!["missed".into()], PATIENCE * 2).await.unwrap();
        proxy.set_down(false);
    });
    assert_eq!(read?[0].body, "missed");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_lock_that_is_never_given_up_ends_in_an_error() {
    let site = Site::new();
    drop(site.connect().await);
    let postgres = Postgres::builder(site.url()).timeout(BRIEF).connect().await.unwrap();
    let (claim, blocker) = (write(&postgres, &thread(), 1).await, site.client().await);
    blocker.batch_execute("BEGIN; LOCK TABLE entries").await.unwrap();
    expect_error(claim.commit(step(1)).await, ErrorKind::Storage, "");
    blocker.batch_execute("COMMIT").await.unwrap();
    claim.commit(step(2)).await.unwrap();
    assert_eq!(numbers(&postgres, &thread()).await.last(), Some(&2));
}
