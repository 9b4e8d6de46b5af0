//! Thread records, run records and shapes.

use graph_core::storage::{Entry, EntryKind, Metadata, Shape};
use graph_core::{ErrorKind, RunRecord, RunStart, Status, ThreadRecord};
use serde_json::json;

use super::support::{
    Subject, Verdict, appending, batch, everything, fails, notes, recording, run_record, same, thread,
};

checks![
    an_unknown_thread_has_nothing,
    a_thread_record_is_kept_until_replaced,
    threads_are_listed_in_pages,
    runs_are_kept_by_number,
    runs_are_read_from_a_number_on,
    a_thread_is_created_once_and_not_under_a_writer,
    shapes_are_shared_and_kept_once,
    metadata_is_merged_while_the_thread_is_held_and_outlasts_the_holders_record,
    concurrent_merges_all_land,
    compacting_removes_unused_shapes_and_nothing_else,
];

async fn an_unknown_thread_has_nothing(subject: Subject) -> Verdict {
    same("threads of a new checkpointer", subject.threads(None, 10).await?, [])?;
    let mut saved = notes([0]);
    saved.runs.push(run_record(1));
    subject.create(&"other".into()).await?.commit(saved).await?;

    same("record", subject.thread(&thread()).await?, None)?;
    same("runs", subject.runs(&thread()).await?, [])?;
    same("namespaces", subject.namespaces(&thread()).await?, [])?;
    same("entries", subject.entries(&thread(), everything()).await?, [])?;
    same("claimed", subject.is_claimed(&thread()).await?, false)
}

async fn runs_are_read_from_a_number_on(subject: Subject) -> Verdict {
    let runs = [1, 2, 4].map(run_record);
    subject.create(&thread()).await?.commit(batch(|batch| batch.runs.extend(runs.clone()))).await?;
    for (first, skipped) in [(0, 0), (2, 1), (3, 2), (u64::MAX, 3)] {
        same("runs", subject.runs_from(&thread(), first).await?, &runs[skipped..])?;
    }
    Ok(())
}

async fn a_thread_is_created_once_and_not_under_a_writer(subject: Subject) -> Verdict {
    let [first, second] = ["first", "second"].map(|graph| ThreadRecord::new(thread(), graph));
    let claim = subject.claim(&thread(), false).await?;
    fails("creating a thread whose id is held", (*subject).create(&first).await, ErrorKind::Busy)?;
    drop(claim);
    same("created", (*subject).create(&first).await?, true)?;
    let _claim = subject.claim(&thread(), false).await?;
    same("created again", (*subject).create(&second).await?, false)?;
    same("record", subject.thread(&thread()).await?, Some(first))
}

async fn a_thread_record_is_kept_until_replaced(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    let mut full = ThreadRecord::new(thread(), "审阅");
    (full.status, full.runs, full.created_ms, full.updated_ms) = (Status::Failed, 3, 1, u64::MAX);
    full.metadata.insert("a\0'".into(), json!({ "list": [0.1 + 0.2, 1e300, u64::MAX, null, "\0"] }));
    full.forked_from = Some(("source".into(), "12.0:review/3".parse()?));
    full.bookmarks.insert("good".into(), "3".parse()?);
    (full.first_id, full.pruned, full.revision) = (Some("first".into()), true, 2);
    let mut renamed = ThreadRecord::new(thread(), "renamed");
    renamed.metadata.clone_from(&full.metadata);
    for record in [ThreadRecord::new(thread(), "plain"), full, renamed] {
        claim.commit(recording(record.clone())).await?;
        claim.commit(batch(|_| ())).await?;
        same("record", subject.thread(&thread()).await?.as_ref(), Some(&record))?;
        same("listed records", subject.threads(None, 10).await?, [record])?;
    }
    Ok(())
}

async fn threads_are_listed_in_pages(subject: Subject) -> Verdict {
    for id in ["d", "b", "e", "a", "c"] {
        subject.create(&id.into()).await?;
    }
    same("all", subject.listed(None, usize::MAX).await?, ["a", "b", "c", "d", "e"])?;
    same("first page", subject.listed(None, 2).await?, ["a", "b"])?;
    same("second page", subject.listed(Some("b"), 2).await?, ["c", "d"])?;
    same("after an id that no thread has", subject.listed(Some("cc"), 5).await?, ["d", "e"])?;
    same("threads after the last", subject.listed(Some("e"), 2).await?.len(), 0)?;
    same("threads with a limit of 0", subject.listed(None, 0).await?.len(), 0)
}

async fn runs_are_kept_by_number(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    let first = RunRecord::new(1, RunStart::Input("0".parse()?));
    let tenth = RunRecord::new(10, RunStart::Rerun("4.0:g/2".parse()?));
    let mut second = RunRecord::new(2, RunStart::Resume(vec!["3.0#0".into()]));
    (second.status, second.ended_ms, second.error) = (Status::Failed, Some(7), Some("no\0 \"luck\"".into()));
    second.usage.add("input_tokens", u64::MAX);
    for run in [&tenth, &run_record(2), &first, &second] {
        claim.commit(batch(|batch| batch.runs.push(run.clone()))).await?;
    }
    claim.commit(recording(ThreadRecord::new(thread(), "renamed"))).await?;
    same("runs", subject.runs(&thread()).await?, [first, second, tenth])
}

async fn shapes_are_shared_and_kept_once(subject: Subject) -> Verdict {
    let shapes = [Shape::new(r#"{"nodes": ["é"]}"#), Shape::new("{}")];
    same("an unknown shape", subject.shape(&shapes[0].digest).await?, None)?;
    let mut impostor = shapes[0].clone();
    impostor.body = r#"{"nodes":[]}"#.into();
    for (id, given) in [("a", [&shapes[0], &shapes[0]]), ("b", [&impostor, &shapes[1]])] {
        let saved = batch(|batch| batch.shapes.extend(given.into_iter().cloned()));
        subject.create(&id.into()).await?.commit(saved).await?;
    }
    for shape in shapes {
        same("shape", subject.shape(&shape.digest).await?, Some(shape))?;
    }
    Ok(())
}

fn labels<const N: usize>(pairs: [(&str, u32); N]) -> Metadata {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), json!(value))).collect()
}

async fn metadata_is_merged_while_the_thread_is_held_and_outlasts_the_holders_record(
    subject: Subject,
) -> Verdict {
    let claim = subject.claim(&thread(), false).await?;
    same("a merge into no thread", subject.merge_metadata(&thread(), labels([("a", 0)])).await?, None)?;
    let mut record = ThreadRecord::new(thread(), "graph");
    record.metadata = labels([("a", 1), ("b", 1)]);
    claim.commit(recording(record.clone())).await?;

    let merged = subject.merge_metadata(&thread(), labels([("b", 2), ("c", 2)])).await?;
    same("the merged record", &merged, &subject.thread(&thread()).await?)?;
    record.metadata = labels([("c", 3)]);
    claim.commit(recording(record)).await?;
    let stored = subject.thread(&thread()).await?.map(|record| record.metadata);
    same("metadata", stored, Some(labels([("a", 1), ("b", 2), ("c", 3)])))
}

async fn concurrent_merges_all_land(subject: Subject) -> Verdict {
    let (id, _claim) = (thread(), subject.create(&thread()).await?);
    let merges = (0..20).map(|key| subject.merge_metadata(&id, labels([(&key.to_string(), key)])));
    futures::future::try_join_all(merges).await?;
    same("keys", subject.thread(&id).await?.map(|record| record.metadata.len()), Some(20))
}

async fn compacting_removes_unused_shapes_and_nothing_else(subject: Subject) -> Verdict {
    let (used, unused) = (Shape::new("[1]"), Shape::new("[2]"));
    let body = json!({ "shape": used.digest }).to_string();
    let entry = Entry::new(0, EntryKind::Checkpoint { parent: None }, body);
    let mut saved = appending("", [entry.clone()]);
    saved.shapes = vec![used.clone(), unused.clone()];
    let claim = subject.create(&thread()).await?;
    claim.commit(saved).await?;

    subject.compact().await?;
    same("a shape that the writer may yet need", subject.shape(&unused.digest).await?.is_some(), true)?;
    drop(claim);
    subject.compact().await?;
    same("the unused shape", subject.shape(&unused.digest).await?, None)?;
    same("the used shape", subject.shape(&used.digest).await?, Some(used))?;
    same("entries", subject.entries(&thread(), everything()).await?, [entry])?;
    subject.claim(&thread(), false).await?.commit(notes([1])).await?;
    same("damage", subject.verify().await?, [])
}
