//! A row that has changed, moved or gone is an error, and `check` names it.

use graph_core::{Archive, START, State, StateGraph, Store};
use serde_json::json;

use super::*;

#[derive(Clone, Default, State)]
struct Count {
    n: u32,
}

/// The threads `a`, `b` and `c`, in lanes 1 to 3, and one item; then `sql`.
async fn harmed(path: &Path, sql: &str) -> (Sqlite, Archive) {
    let sqlite = Sqlite::open(path).await.unwrap();
    let graph = StateGraph::<Count>::new().edge(START, "double");
    let graph = graph.node("double", |count, _| async move { Ok(Count::update().n(count.n * 2)) });
    let graph = graph.compile().unwrap().with_checkpointer(sqlite.clone());
    for (n, id) in (1..).zip(["a", "b", "c"]) {
        graph.thread(id).run(Count::update().n(n)).await.unwrap();
    }
    sqlite.put(&["users"], "key", json!(1)).await.unwrap();
    sqlite.close().await.unwrap();
    run_sql(path, sql);
    let sqlite = Sqlite::open(path).await.unwrap();
    (sqlite.clone(), Archive::new(sqlite))
}

#[tokio::test]
async fn no_change_to_a_row_is_read_in_silence() {
    let cases = [
        ("UPDATE threads SET record = replace(record, 'done', 'paused') WHERE id = 'b'", "checksum"),
        ("UPDATE runs SET record = replace(record, 'done', 'paused') WHERE thread = 'b'", "checksum"),
        ("UPDATE runs SET thread = 'b', number = 2 WHERE thread = 'a'", "checksum"),
        ("UPDATE shapes SET body = replace(body, 'double', 'treble')", "shape"),
        ("UPDATE shapes SET digest = 'x'", "shape"),
        ("UPDATE entries SET parent = 0 WHERE key = 2 << 32 | 2", "entry 2: its checksum"),
        ("UPDATE entries SET checkpoint = 0 WHERE key = 2 << 32 | 2", "entry 2: its checksum"),
        ("UPDATE entries SET key = key + 4 WHERE key = 2 << 32 | 2", "entry 6: its checksum"),
        ("UPDATE entries SET key = 9 << 32 WHERE key = 2 << 32 | 2", "entry 2 of thread \"b\" is missing"),
        ("DELETE FROM lanes WHERE lane = 2", "entry 2 of thread \"b\" is missing"),
        (
            "DELETE FROM lanes WHERE lane = 2; UPDATE lanes SET thread = 'b' WHERE lane = 1",
            "entry 0: its checksum",
        ),
    ];
    for (sql, finding) in cases {
        let ((_folder, path), b) = (scratch(), ThreadId::from("b"));
        let (_sqlite, archive) = harmed(&path, sql).await;
        let read = async { archive.runs(&b).await.and(archive.state(&b).await) };
        assert_eq!(read.await.map(drop).map_err(|error| error.kind()), Err(ErrorKind::Damaged), "{sql}");

        let checked = archive.check().await.unwrap();
        let mut of_b = checked.damage.iter().filter(|damage| damage.thread.as_ref() == Some(&b));
        assert!(of_b.any(|damage| damage.to_string().contains(finding)), "{sql}: {checked:?}");
        assert_eq!(checked.threads, 3, "{sql}");
        archive.delete(&b).await.unwrap();
    }
}

#[tokio::test]
async fn nor_is_a_change_to_an_item() {
    for change in ["value = '2'", "updated = 0"] {
        let (_folder, path) = scratch();
        let (sqlite, archive) = harmed(&path, &format!("UPDATE items SET {change}")).await;
        expect_error(sqlite.get(&["users"], "key").await, ErrorKind::Damaged, "checksum");
        let damage = archive.check().await.unwrap().damage;
        assert!(damage.len() == 1 && damage[0].problem.contains(r#""key" in ["users"]"#), "{damage:?}");
    }
}

#[tokio::test]
async fn check_finds_a_broken_index_and_rows_of_no_thread() {
    let index_of_other_rows = "CREATE INDEX extra ON lanes (thread); PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = 'CREATE INDEX extra ON lanes (namespace)' WHERE name = 'extra'";
    for (sql, finding) in [(index_of_other_rows, "integrity check"), ("DELETE FROM threads", "no thread: 3")]
    {
        let (_folder, path) = scratch();
        let damage = harmed(&path, sql).await.1.check().await.unwrap().damage;
        assert!(damage.iter().any(|damage| damage.problem.contains(finding)), "{damage:?}");
    }
}

#[tokio::test]
async fn a_damaged_record_is_named_and_stops_no_search_or_prune() {
    for change in ["record = '{'", "record = x'ff'", "checksum = -1"] {
        let (_folder, path) = scratch();
        let (sqlite, archive) = harmed(&path, &format!("UPDATE threads SET {change} WHERE id = 'b'")).await;
        let ids =
            |threads: &[ThreadRecord]| Vec::from_iter(threads.iter().map(|it| it.id.to_string())).concat();
        assert_eq!(ids(&archive.search().await.unwrap()), "ca");
        let listed = sqlite.sound_threads(Some(&"a".into()), 1).await.unwrap();
        assert_eq!((ids(&listed.threads), &listed.damaged[0].thread), ("c".into(), &Some("b".into())));
        assert_eq!(archive.search().limit(1).with_damaged().await.unwrap().damaged, listed.damaged);
        let pruned = archive.prune(graph_core::housekeeping::Keep::last(1)).await.unwrap();
        assert_eq!((pruned.threads, pruned.damaged), (2, vec!["b".into()]));
    }
}
