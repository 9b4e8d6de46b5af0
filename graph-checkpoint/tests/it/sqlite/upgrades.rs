//! A file whose format changes: ours by this version, and by a later one while this one has it open.

use futures::future::try_join_all;
use graph_core::{Archive, Store};
use rusqlite::Connection;
use serde_json::json;

use super::*;

fn format_1() -> (TempDir, PathBuf) {
    let (folder, path) = scratch();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/format-1.db");
    fs::write(&path, fs::read(fixture).unwrap()).unwrap();
    (folder, path)
}

fn format_of(path: &Path) -> i32 {
    Connection::open(path).unwrap().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_viewer_reads_format_1_and_changes_nothing() -> Result<()> {
    let (folder, path) = format_1();
    let before = fs::read(&path).unwrap();
    let viewer = Sqlite::builder(&path).read_only(true).open().await?;
    let checked = Archive::new(viewer.clone()).check().await?;
    assert_eq!((checked.threads, checked.damage), (4, vec![]));
    assert_eq!(viewer.get(&["users", "ada"], "tea").await?.unwrap().value, json!({ "stars": 5 }));
    viewer.close().await?;
    assert!(fs::read(&path).unwrap() == before);
    assert_eq!(files(&folder), ["runs.db"]);
    Ok(())
}

#[tokio::test]
async fn many_writers_upgrade_format_1_at_once() -> Result<()> {
    for _ in 0..4 {
        let (_folder, path) = format_1();
        let viewer = Sqlite::builder(&path).read_only(true).open().await?;
        let all = try_join_all((0..6).map(|_| Sqlite::open(&path))).await?;
        for (number, sqlite) in all.iter().enumerate() {
            write(sqlite, &number.to_string().into(), 1).await;
        }
        assert_eq!((format_of(&path), viewer.threads(None, 99).await?.len()), (5, 10));
        assert_eq!(viewer.verify().await?, []);
    }
    Ok(())
}

#[tokio::test]
async fn a_writer_of_format_1_can_claim_no_thread_after_the_upgrade() -> Result<()> {
    let (_folder, path) = format_1();
    let old = Connection::open(&path).unwrap();
    // As that release claims a thread.
    let mut claim = old.prepare("REPLACE INTO claims VALUES ('paused', 7, ?1)").unwrap();
    claim.execute([1]).unwrap();
    let _sqlite = Sqlite::open(&path).await?;
    assert!(claim.execute([2]).unwrap_err().to_string().contains("upgrade Deepgraph"));
    Ok(())
}

#[tokio::test]
async fn nothing_is_written_once_a_later_release_has_migrated_the_file() -> Result<()> {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await?;
    let claim = write(&sqlite, &thread(), 1).await;
    run_sql(&path, "PRAGMA user_version = 6");
    let refused = |result: Result<()>| expect_error(result, ErrorKind::Incompatible, "format 6");
    refused(claim.commit(step(1)).await);
    refused(sqlite.claim(&"other".into(), true).await.map(drop));
    refused(sqlite.put(&["n"], "k", json!(1)).await);
    refused(sqlite.merge_metadata(&thread(), [("k".into(), json!(1))].into()).await.map(drop));
    refused(sqlite.compact().await.map(drop));
    assert_eq!((count(&sqlite, &thread()).await?, sqlite.get(&["n"], "k").await?), (1, None));
    sqlite.close().await
}
