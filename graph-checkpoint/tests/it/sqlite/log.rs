//! The write-ahead log, which another thread moves into the database.

use std::sync::mpsc;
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

const MB: u64 = 1 << 20;

/// Writes a thread of about this many bytes without a pause, and gives the longest that the log was meanwhile.
async fn longest_log(sqlite: &Sqlite, path: &Path, thread: &str, bytes: u64) -> u64 {
    let (claim, mut longest) = (write(sqlite, &thread.into(), 0).await, 0);
    for seq in 0..bytes >> 15 {
        let mut batch = Batch::default();
        batch.entries.push((Namespace::root(), Entry::new(seq, EntryKind::Note, " ".repeat(1 << 15))));
        claim.commit(batch).await.unwrap();
        longest = longest.max(fs::metadata(path.with_extension("db-wal")).unwrap().len());
    }
    longest
}

const READ: &str = "BEGIN; SELECT count(*) FROM threads";

#[tokio::test]
async fn it_stays_short_beside_reads_that_overlap() {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    let [mut older, mut newer] = [(); 2].map(|()| rusqlite::Connection::open(&path).unwrap());
    older.execute_batch(READ).unwrap();
    let (reading, stopped) = mpsc::channel::<()>();
    let reads = std::thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_millis(10)) == Err(mpsc::RecvTimeoutError::Timeout) {
            newer.execute_batch(READ).unwrap();
            older.execute_batch("COMMIT").unwrap();
            std::mem::swap(&mut older, &mut newer);
        }
    });
    let longest = longest_log(&sqlite, &path, "t", 80 * MB).await;
    drop(reading);
    reads.join().unwrap();
    assert!(longest < 48 * MB, "{longest}");
}

#[tokio::test]
async fn it_stays_short_under_several_writers() {
    let (_folder, path) = scratch();
    let writer =
        async |thread| longest_log(&Sqlite::open(&path).await.unwrap(), &path, thread, 30 * MB).await;
    let longest = futures::future::join_all(["a", "b", "c"].map(writer)).await;
    assert!(longest.iter().all(|longest| *longest < 56 * MB), "{longest:?}");
}

#[tokio::test]
async fn a_read_that_stays_open_lets_it_grow_and_stops_no_writer() {
    let (_folder, path) = scratch();
    let (sqlite, reader) = (Sqlite::open(&path).await.unwrap(), rusqlite::Connection::open(&path).unwrap());
    reader.execute_batch(READ).unwrap();
    assert!(longest_log(&sqlite, &path, "a", 40 * MB).await > 40 * MB);
    drop(reader);
    longest_log(&sqlite, &path, "b", 8 * MB).await;
    assert!(fs::metadata(path.with_extension("db-wal")).unwrap().len() <= 32 * MB);
}

#[tokio::test]
async fn compacting_waits_for_a_move_by_another_program() {
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await.unwrap();
    longest_log(&sqlite, &path, "t", MB).await;
    let other = rusqlite::Connection::open(&path).unwrap();
    let (moving, stopped) = mpsc::channel::<()>();
    let moves = std::thread::spawn(move || {
        while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
            other.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).unwrap();
        }
    });
    for _ in 0..10 {
        sqlite.compact().await.unwrap();
    }
    drop(moving);
    moves.join().unwrap();
}
