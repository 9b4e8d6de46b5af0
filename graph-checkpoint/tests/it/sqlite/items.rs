//! Search by meaning and expiry in a file.

use graph_core::Store;
use graph_core::store::{Expiry, Search};
use serde_json::json;

use super::*;
use crate::items::{self, MINUTE, pass, words};
use crate::secrets::{has, key, readable};

#[tokio::test]
async fn with_and_without_a_key() -> Result<()> {
    let ((_a, plain), (_b, encrypted)) = (scratch(), scratch());
    items::check(&Sqlite::open(plain).await?).await?;
    items::check(&Sqlite::builder(encrypted).key(key(1)).open().await?).await
}

#[tokio::test]
async fn a_sweep_leaves_no_byte_of_an_expired_item() -> Result<()> {
    let (folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await?.with_index(words()).with_expiry(Expiry::after(10 * MINUTE));
    for (text, reader) in [("secret first", "erased"), ("secret second", "t"), ("secret third: tea", "t")] {
        sqlite.put(&["n"], "secret key", json!(text)).await?;
        sqlite.keep(&reader.into(), &sqlite.search(Search::all()).await?).await?;
    }
    let mut erase = Batch::default();
    erase.erase = true;
    sqlite.claim(&"erased".into(), false).await?.commit(erase).await?;
    assert!(has(&bytes(&folder), "secret second") && readable(&bytes(&folder)).1);
    pass(20 * MINUTE);
    assert_eq!(sqlite.sweep().await?, 1);
    assert!(!has(&bytes(&folder), "secret") && !readable(&bytes(&folder)).1);
    sqlite.close().await?;
    let rows = "SELECT (SELECT count(*) FROM sketches) + (SELECT count(*) FROM item_reads)";
    assert_eq!(rusqlite::Connection::open(path).unwrap().query_row(rows, [], |row| row.get(0)), Ok(0));
    Ok(())
}

#[tokio::test]
async fn a_damaged_vector_is_reported() -> Result<()> {
    for table in ["vectors", "sketches"] {
        let (_folder, path) = scratch();
        let sqlite = Sqlite::open(&path).await?.with_index(words());
        sqlite.put(&["n"], "k", json!("tea")).await?;
        run_sql(&path, &format!("UPDATE {table} SET body = zeroblob(length(body))"));
        expect_error(sqlite.search_by_meaning("tea", Search::all()).await, ErrorKind::Damaged, "vectors");
        assert_eq!(sqlite.verify().await?.len(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn writes_that_wait_together_share_transactions_and_keep_their_own_outcomes() -> Result<()> {
    const WRITES: u64 = 96;
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await?;
    let logged_pages = || std::fs::metadata(path.with_extension("db-wal")).unwrap().len() / 4096;
    let (other, before) = (rusqlite::Connection::open(&path).unwrap(), logged_pages());
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut writes = Vec::new();
    for number in 0..WRITES {
        let sqlite = &sqlite;
        let mut write = Box::pin(async move {
            sqlite.compare_and_put(&["n"], &(number / 2).to_string(), None, json!(number)).await
        });
        assert!(
            write.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop())).is_pending()
        );
        writes.push(write);
    }
    other.execute_batch("ROLLBACK").unwrap();
    for (number, write) in writes.into_iter().enumerate() {
        assert_eq!(write.await?, number % 2 == 0);
    }
    // Alone, each that lands would write three pages.
    assert!(logged_pages() - before < WRITES / 2, "{} pages", logged_pages() - before);
    Ok(())
}
