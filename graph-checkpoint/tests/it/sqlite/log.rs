//! The write-ahead log, which another thread moves into the database.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn steps_reach_the_database_file_long_before_the_writer_would_move_them() {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let claim = write(&sqlite, &thread(), 500).await;
    let moved = async {
        // The thread may not have been ready for the first request.
        for seq in 500..1000 {
            if fs::metadata(&path).unwrap().len() > 400 * 1250 {
                return true;
            }
            claim.commit(step(seq)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        false
    };
    assert!(moved.await);
}

#[tokio::test]
async fn compacting_and_closing_wait_for_a_move() {
    let (folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let threads = ["a", "b", "c"].map(ThreadId::from);
    for thread in &threads {
        write(&sqlite, thread, 510).await;
        if thread.as_str() != "c" {
            sqlite.compact().await.unwrap();
        }
    }
    sqlite.close().await.unwrap();
    assert_eq!(files(&folder), ["runs.db"]);
    let sqlite = Sqlite::open(&path).await.unwrap();
    for thread in &threads {
        assert_eq!(count(&sqlite, thread).await.unwrap(), 510);
    }
}
