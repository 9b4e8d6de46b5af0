//! A file that we cannot use gives one clear error, and stays as it was.

use ErrorKind::{Damaged, Incompatible, Storage};

use super::*;

async fn is_refused(folder: &TempDir, path: &Path, kind: ErrorKind, words: &str) {
    // `-shm` is only an index of the log, which any reader may rebuild.
    let contents = || {
        let names = files(folder).into_iter().filter(|name| !name.ends_with("-shm"));
        names.map(|name| (fs::read(folder.path().join(&name)).ok(), name)).collect::<Vec<_>>()
    };
    let (names, before) = (files(folder), contents());
    for read_only in [false, true] {
        let error = expect_error(Sqlite::builder(path).read_only(read_only).open().await, kind, words);
        assert!(error.message().contains(&format!("{path:?}")) && error.message().contains("; "), "{error}");
        assert_eq!(files(folder), names);
        assert!(contents() == before, "a file was changed");
    }
}

#[tokio::test]
async fn a_file_that_is_not_sqlite() {
    for text in ["\n".to_owned(), "notes".to_owned(), "some notes\n".repeat(1000), "\0".repeat(4096)] {
        let (folder, path) = scratch();
        fs::write(&path, text).unwrap();
        is_refused(&folder, &path, Incompatible, "not a SQLite database").await;
    }
}

#[tokio::test]
async fn another_applications_database() {
    for sql in [
        "CREATE TABLE threads (id)",
        "PRAGMA journal_mode = WAL; CREATE TABLE orders (id)",
        "PRAGMA application_id = 7",
        "PRAGMA user_version = 1",
    ] {
        let (folder, path) = scratch();
        run_sql(&path, sql);
        is_refused(&folder, &path, Incompatible, "another application").await;
    }
}

#[tokio::test]
async fn another_applications_database_after_a_crash() {
    let rollback = "CREATE TABLE t (v); PRAGMA cache_size = 1; BEGIN; INSERT INTO t VALUES (zeroblob(1e6))";
    for sql in [rollback, "PRAGMA journal_mode = WAL; CREATE TABLE t (v)"] {
        let ((live, live_path), (folder, path)) = (scratch(), scratch());
        let connection = rusqlite::Connection::open(live_path).unwrap();
        connection.execute_batch(sql).unwrap();
        for name in files(&live) {
            fs::copy(live.path().join(&name), folder.path().join(name)).unwrap();
        }
        assert!(files(&folder).len() > 1);
        is_refused(&folder, &path, Incompatible, "another application").await;
    }
}

#[tokio::test]
async fn a_newer_format() {
    let (folder, path) = scratch();
    saved(&path, 1).await;
    run_sql(&path, "PRAGMA user_version = 6");
    is_refused(&folder, &path, Incompatible, "format 6").await;
}

#[tokio::test]
async fn a_path_that_cannot_be_a_file() {
    let (folder, path) = scratch();
    is_refused(&folder, folder.path(), Storage, "directory").await;
    is_refused(&folder, &path.join("runs.db"), Storage, "folder does not exist").await;
    is_refused(&folder, Path::new(""), Storage, "give the path of a file").await;
}

#[tokio::test]
async fn a_missing_file_that_must_exist() {
    let (folder, path) = scratch();
    for builder in [Sqlite::builder(&path).must_exist(true), Sqlite::builder(&path).read_only(true)] {
        expect_error(builder.open().await, Storage, "does not exist");
    }
    assert!(files(&folder).is_empty());
}

#[tokio::test]
async fn a_truncated_database() {
    let (folder, path) = scratch();
    saved(&path, 50).await;
    fs::File::options().write(true).open(&path).unwrap().set_len(10_000).unwrap();
    is_refused(&folder, &path, Damaged, "damaged").await;
}

#[tokio::test]
async fn a_missing_table() {
    let (folder, path) = scratch();
    saved(&path, 1).await;
    run_sql(&path, "DROP TABLE entries");
    is_refused(&folder, &path, Damaged, "no such table").await;
}

#[tokio::test]
async fn an_overwritten_page() {
    let (_folder, path) = scratch();
    saved(&path, 50).await;
    let mut bytes = fs::read(&path).unwrap();
    bytes.last_chunk_mut::<4096>().unwrap().fill(0xff);
    fs::write(&path, bytes).unwrap();
    expect_error(count(&Sqlite::open(&path).await.unwrap(), &thread()).await, Damaged, "backup");
}

#[tokio::test]
async fn rows_that_make_no_sense() {
    let (_folder, path) = scratch();
    saved(&path, 1).await;
    run_sql(&path, "UPDATE threads SET record = '{'; INSERT INTO shapes VALUES ('digest', '{}')");
    let sqlite = Sqlite::open(&path).await.unwrap();
    expect_error(sqlite.thread(&thread()).await, Damaged, "record");
    expect_error(sqlite.shape("digest").await, Damaged, "shape");
    for change in ["body = CAST(x'ff' AS TEXT)", "body = x'00'", "body = '{}', checksum = -1"] {
        run_sql(&path, &format!("UPDATE entries SET {change}"));
        expect_error(count(&sqlite, &thread()).await, Damaged, "damaged");
    }
}
