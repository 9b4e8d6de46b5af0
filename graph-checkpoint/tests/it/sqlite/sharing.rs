//! Several users of one file.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt as _;

use super::*;

#[tokio::test]
async fn a_claim_binds_other_checkpointers() {
    let (folder, path) = scratch();
    let (first, second) = (Sqlite::open(&path).await.unwrap(), Sqlite::open(&path).await.unwrap());
    let old = write(&first, &thread(), 1).await;
    assert!(second.is_claimed(&thread()).await.unwrap());
    expect_error(second.claim(&thread(), false).await, ErrorKind::Busy, "another writer");

    let new = second.claim(&thread(), true).await.unwrap();
    expect_error(old.commit(step(1)).await, ErrorKind::Superseded, "taken over");
    drop(old);
    first.close().await.unwrap();
    new.commit(step(1)).await.unwrap();
    assert_eq!(count(&second, &thread()).await.unwrap(), 2);
    second.close().await.unwrap();
    assert_eq!(files(&folder), ["runs.db"]);
}

#[tokio::test]
async fn a_release_that_failed_reaches_other_checkpointers_without_a_further_write() {
    let (_folder, path) = scratch();
    let (first, second) = (Sqlite::open(&path).await.unwrap(), Sqlite::open(&path).await.unwrap());
    let claim = write(&first, &thread(), 1).await;
    run_sql(&path, "CREATE TRIGGER full_disk BEFORE DELETE ON claims BEGIN SELECT RAISE(FAIL, 'full'); END");
    drop(claim);
    assert!(!first.is_claimed(&thread()).await.unwrap() && second.is_claimed(&thread()).await.unwrap());

    run_sql(&path, "DROP TRIGGER full_disk");
    let freed = async {
        while second.is_claimed(&thread()).await.unwrap() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), freed).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_claim_is_seen_through_a_symbolic_link() {
    let ((_folder, path), (elsewhere, link)) = (scratch(), scratch());
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let _claim = write(&Sqlite::open(&link).await.unwrap(), &thread(), 1).await;
    assert!(Sqlite::open(&path).await.unwrap().is_claimed(&thread()).await.unwrap());
    assert_eq!(files(&elsewhere), ["runs.db"]);
}

#[tokio::test]
async fn a_viewer_follows_a_writer_and_tidies_up_after_it() {
    let (folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let viewer = Sqlite::builder(&path).read_only(true).open().await.unwrap();
    let _claim = write(&sqlite, &thread(), 3).await;
    assert!(viewer.is_claimed(&thread()).await.unwrap());
    sqlite.close().await.unwrap();
    assert!(!viewer.is_claimed(&thread()).await.unwrap());
    assert_eq!(count(&viewer, &thread()).await.unwrap(), 3);
    viewer.close().await.unwrap();
    assert_eq!(files(&folder), ["runs.db"]);
}

#[tokio::test]
async fn an_open_read_holds_up_no_commit() {
    let (_folder, path) = scratch();
    saved(&path, 1).await;
    let reader = rusqlite::Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM entries").unwrap();
    let sqlite = Sqlite::open(&path).await.unwrap();
    write(&sqlite, &"other".into(), 3).await;
    assert_eq!(count(&sqlite, &"other".into()).await.unwrap(), 3);
    sqlite.close().await.unwrap();
}

// The runtime has one thread, so a call that blocked it would never see the lock go.
#[tokio::test]
async fn a_commit_waits_for_the_lock_without_blocking_the_runtime_or_reads() {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let claim = write(&sqlite, &thread(), 1).await;
    let other = rusqlite::Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();

    let mut commit = pin!(claim.commit(step(1)));
    assert!(commit.as_mut().now_or_never().is_none());
    assert_eq!(count(&sqlite, &thread()).await.unwrap(), 1);
    other.execute_batch("COMMIT").unwrap();
    commit.await.unwrap();
    assert_eq!(count(&sqlite, &thread()).await.unwrap(), 2);
}
