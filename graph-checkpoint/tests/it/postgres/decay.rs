//! Rows that were changed or lost behind the checkpointer's back.

use graph_core::storage::Shape;
use graph_core::{RunRecord, RunStart};

use super::*;

/// Threads `t` and `u`, of which the first has one of everything.
async fn spoiled(sql: &str) -> Postgres {
    let site = Site::new();
    let postgres = site.connect().await;
    let (mut batch, mut record) = (step(2), ThreadRecord::new(thread(), "graph"));
    record.metadata.insert("k".into(), json!(1));
    batch.thread = Some(record);
    batch.runs.push(RunRecord::new(1, RunStart::Resume(Vec::new())));
    batch.shapes.push(Shape::new("{}"));
    write(&postgres, &thread(), 2).await.commit(batch).await.unwrap();
    write(&postgres, &"u".into(), 1).await;
    postgres.put(&["n"], "k", json!(1)).await.unwrap();
    assert_eq!(postgres.verify().await.unwrap(), []);
    site.run(sql).await;
    postgres
}

async fn damage(postgres: &Postgres) -> Vec<String> {
    postgres.verify().await.unwrap().iter().map(ToString::to_string).collect()
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_changed_row_is_an_error_and_verify_names_it() {
    for sql in
        ["UPDATE threads SET record = record || ' ' WHERE id = 't'", r#"UPDATE labels SET body = '["k",2]'"#]
    {
        let postgres = spoiled(sql).await;
        expect_error(postgres.thread(&thread()).await, ErrorKind::Damaged, "checksum");
        let found = postgres.verify().await.unwrap();
        assert!(found.len() == 1 && found[0].thread == Some(thread()), "{found:?}");
        assert_eq!(postgres.threads(Some(&thread()), 9).await.unwrap().len(), 1);
        let listed = postgres.sound_threads(None, 1).await.unwrap();
        assert_eq!((listed.threads.len(), listed.threads[0].id.as_str(), listed.damaged), (1, "u", found));
    }

    let postgres =
        spoiled("UPDATE runs SET thread = 'u'; UPDATE shapes SET body = '[]'; UPDATE items SET value = '2'")
            .await;
    expect_error(postgres.runs(&"u".into()).await, ErrorKind::Damaged, "checksum");
    expect_error(postgres.shape(&Shape::new("{}").digest).await, ErrorKind::Damaged, "digest");
    expect_error(postgres.get(&["n"], "k").await, ErrorKind::Damaged, "checksum");
    assert_eq!(damage(&postgres).await.len(), 2);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_lost_or_misplaced_row_is_noticed() {
    let root = || Scan::new(&Namespace::root());
    let postgres =
        spoiled("UPDATE entries SET lane = (SELECT lane FROM lanes WHERE thread = 'u') WHERE number = 2")
            .await;
    expect_error(
        postgres.entries(&thread(), root()).await,
        ErrorKind::Damaged,
        "entry 2 of thread \"t\" is missing",
    );
    assert!(!postgres.entries(&"u".into(), root()).await.unwrap()[0].is_intact());

    let postgres = spoiled("DELETE FROM threads WHERE id = 't'").await;
    let found = damage(&postgres).await;
    assert!(
        found.len() == 3 && found.iter().all(|damage| damage.contains("belong to no thread: 1")),
        "{found:?}"
    );
    postgres.compact().await.unwrap();
    assert!(postgres.shape(&Shape::new("{}").digest).await.unwrap().is_some(), "the strays may need it");

    expect_error(spoiled("DROP TABLE runs").await.runs(&thread()).await, ErrorKind::Damaged, "runs");
}
