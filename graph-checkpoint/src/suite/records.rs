//! Thread records, run records and shapes.

use graph_core::storage::Shape;
use graph_core::{RunRecord, RunStart, Status, ThreadRecord};
use serde_json::json;

use super::support::{Subject, Verdict, batch, everything, notes, recording, run_record, same, thread};

checks![
    an_unknown_thread_has_nothing,
    a_thread_record_is_kept_until_replaced,
    threads_are_listed_in_pages,
    runs_are_kept_by_number,
    shapes_are_shared_and_kept_once,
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

async fn a_thread_record_is_kept_until_replaced(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    let mut full = ThreadRecord::new(thread(), "审阅");
    (full.status, full.runs, full.created_ms, full.updated_ms) = (Status::Failed, 3, 1, u64::MAX);
    full.metadata.insert("a\0'".into(), json!({ "list": [0.1 + 0.2, 1e300, u64::MAX, null, "\0"] }));
    full.forked_from = Some(("source".into(), "12.0:review/3".parse()?));
    for record in [full, ThreadRecord::new(thread(), "plain")] {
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
