//! Opening, closing, and what is on disk in between.

use std::time::Duration;

use futures::FutureExt as _;

use super::*;

#[tokio::test]
async fn a_closed_database_is_one_small_file_that_opens_again() {
    let (folder, path) = scratch();
    saved(&path, 300).await;
    assert_eq!(files(&folder), ["runs.db"]);
    assert!(fs::metadata(&path).unwrap().len() < 300 * 1250 * 16 / 10);

    let sqlite = Sqlite::builder(&path).must_exist(true).survive_power_loss(true).open().await.unwrap();
    sqlite.claim(&thread(), false).await.unwrap().commit(step(300)).await.unwrap();
    assert_eq!(count(&sqlite, &thread()).await.unwrap(), 301);
}

#[tokio::test]
async fn the_file_is_marked_as_ours_and_readable_with_plain_sql() {
    let (_folder, path) = scratch();
    saved(&path, 3).await;
    let sql = "SELECT application_id, user_version, record ->> 'graph', key & 0xffffffff, typeof(body)
               FROM pragma_application_id, pragma_user_version, threads, entries ORDER BY key DESC";
    let row: (i32, i32, String, i64, String) =
        rusqlite::Connection::open(&path).unwrap().query_row(sql, [], |row| row.try_into()).unwrap();
    assert_eq!(row, (i32::from_be_bytes(*b"DGph"), 5, "graph".into(), 2, "text".into()));
}

#[tokio::test]
async fn closing_finishes_what_was_started_and_ends_every_clone() {
    let (folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let (clone, claim) = (sqlite.clone(), write(&sqlite, &thread(), 1).await);
    let (commit, first, second) =
        futures::future::join3(claim.commit(step(1)), sqlite.close(), clone.close()).await;
    commit.and(first).and(second).unwrap();
    assert_eq!(files(&folder), ["runs.db"]);
    expect_error(claim.commit(step(2)).await, ErrorKind::Storage, "closed");
    expect_error(clone.thread(&thread()).await, ErrorKind::Storage, "closed");

    let reopened = Sqlite::open(&path).await.unwrap();
    assert!(!reopened.is_claimed(&thread()).await.unwrap());
    assert_eq!(count(&reopened, &thread()).await.unwrap(), 2);
}

#[tokio::test]
async fn dropping_the_last_clone_and_claim_closes() {
    let (folder, path) = scratch();
    let claim = write(&Sqlite::open(&path).await.unwrap(), &thread(), 1).await;
    claim.commit(step(1)).await.unwrap();
    drop(claim);
    let tidy = async {
        while files(&folder) != ["runs.db"] {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), tidy).await.unwrap();
}

#[tokio::test]
async fn an_empty_file_is_a_new_database() {
    let (_folder, path) = scratch();
    fs::write(&path, "").unwrap();
    let viewer = Sqlite::builder(&path).read_only(true).open().await.unwrap();
    assert_eq!(viewer.threads(None, 10).await.unwrap(), []);
    assert_eq!(fs::metadata(&path).unwrap().len(), 0);
    saved(&path, 2).await;
    assert_eq!(count(&viewer, &thread()).await.unwrap(), 2);
}

#[tokio::test]
async fn a_viewer_changes_nothing() {
    let (folder, path) = scratch();
    saved(&path, 2).await;
    let before = fs::read(&path).unwrap();
    let viewer = Sqlite::builder(&path).read_only(true).open().await.unwrap();
    assert_eq!(count(&viewer, &thread()).await.unwrap(), 2);
    expect_error(viewer.claim(&thread(), true).await, ErrorKind::Storage, "read-only");
    viewer.close().await.unwrap();
    assert_eq!(files(&folder), ["runs.db"]);
    assert!(fs::read(&path).unwrap() == before);
}

#[tokio::test]
async fn a_claim_that_is_cancelled_or_unused_leaves_no_row() {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    drop(sqlite.claim(&thread(), false).now_or_never());
    drop(sqlite.claim(&thread(), false).await.unwrap());
    assert!(!sqlite.is_claimed(&thread()).await.unwrap());
    let sql = "SELECT 1 FROM claims UNION SELECT 1 FROM threads UNION SELECT 1 FROM lanes";
    assert!(!rusqlite::Connection::open(&path).unwrap().prepare(sql).unwrap().exists([]).unwrap());
}

#[tokio::test]
async fn metadata_that_would_not_load_is_not_saved() {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let mut record = ThreadRecord::new(thread(), "graph");
    record.metadata.insert("deep".into(), (0..200).fold(0.into(), |inner, _| serde_json::json!([inner])));
    let mut batch = step(1);
    batch.thread = Some(record);
    expect_error(write(&sqlite, &thread(), 1).await.commit(batch).await, ErrorKind::Encode, "metadata");
    assert_eq!(sqlite.threads(None, 10).await.unwrap().len(), 1);
}
