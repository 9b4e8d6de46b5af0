//! A batch removes and replaces exactly what it names.

use std::ops::RangeInclusive;

use graph_core::storage::{Batch, Scan};
use graph_core::{ErrorKind, Namespace, ThreadId, ThreadRecord};

use super::support::{
    Subject, Verdict, appending, batch, everything, fails, note, notes, run_record, same, thread,
};

checks![
    a_range_is_removed_from_its_namespace_alone,
    an_entry_is_replaced_and_its_namespace_keeps_its_place,
    an_emptied_namespace_is_unlisted_and_can_be_used_again,
    a_failed_batch_removes_nothing,
    runs_are_removed_by_number,
    erasing_leaves_nothing_of_the_thread_and_all_of_others,
    erasing_comes_before_the_rest_of_the_batch,
];

const CHILD: &str = "0.0:child";

fn removing(namespace: &str, range: RangeInclusive<u64>, mut batch: Batch) -> Batch {
    batch.removed.push((namespace.into(), range));
    batch
}

async fn a_range_is_removed_from_its_namespace_alone(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    claim.commit(notes(0..8)).await?;
    claim.commit(appending(CHILD, [note(0, ""), note(2, "")])).await?;
    let nothing = [RangeInclusive::new(5, 4), 1 << 32..=u64::MAX];
    for range in [1..=3, 2..=2, 7..=u64::MAX].into_iter().chain(nothing) {
        claim.commit(removing("", range, Batch::default())).await?;
    }
    claim.commit(removing("9.9:unknown", 0..=9, Batch::default())).await?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [6, 5, 4, 0])?;
    same("the child's", subject.numbers(&thread(), Scan::new(&CHILD.into())).await?, [2, 0])?;
    same("namespaces", subject.namespaces(&thread()).await?, ["", CHILD].map(Namespace::from))
}

async fn an_entry_is_replaced_and_its_namespace_keeps_its_place(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    claim.commit(notes([0])).await?;
    claim.commit(appending(CHILD, [note(0, "")])).await?;
    claim.commit(removing("", 0..=0, appending("", [note(0, "new")]))).await?;
    same("entries", subject.entries(&thread(), everything()).await?, [note(0, "new")])?;
    same("namespaces", subject.namespaces(&thread()).await?, ["", CHILD].map(Namespace::from))
}

async fn an_emptied_namespace_is_unlisted_and_can_be_used_again(subject: Subject) -> Verdict {
    let (claim, other) = (subject.create(&thread()).await?, ThreadId::from("other"));
    claim.commit(notes([0])).await?;
    claim.commit(removing("", 0..=0, Batch::default())).await?;
    same("namespaces", subject.namespaces(&thread()).await?.len(), 0)?;
    subject.create(&other).await?.commit(notes([5])).await?;
    claim.commit(notes([1])).await?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [1])?;
    same("the other's", subject.numbers(&other, everything()).await?, [5])
}

async fn a_failed_batch_removes_nothing(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    claim.commit(notes(0..3)).await?;
    fails(
        "a number that stays taken",
        claim.commit(removing("", 0..=1, notes([2]))).await,
        ErrorKind::Storage,
    )?;
    let mut erasing = notes([7, 7]);
    erasing.erase = true;
    fails("a number used twice", claim.commit(erasing).await, ErrorKind::Storage)?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [2, 1, 0])
}

async fn runs_are_removed_by_number(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    claim.commit(batch(|batch| batch.runs.extend((1..=3).map(run_record)))).await?;
    claim.commit(batch(|batch| batch.removed_runs = vec![2, 9])).await?;
    let numbers: Vec<_> = subject.runs(&thread()).await?.iter().map(|run| run.number).collect();
    same("runs", numbers, [1, 3])
}

async fn erasing_leaves_nothing_of_the_thread_and_all_of_others(subject: Subject) -> Verdict {
    let mut filled = appending(CHILD, [note(0, "")]);
    filled.entries.extend(notes([0]).entries);
    filled.runs.push(run_record(1));
    let (claim, other) = (subject.create(&thread()).await?, ThreadId::from("other"));
    claim.commit(filled.clone()).await?;
    subject.create(&other).await?.commit(filled).await?;
    claim.commit(batch(|batch| batch.erase = true)).await?;

    same("threads", subject.listed(None, 9).await?, ["other"])?;
    for (id, count) in [(thread(), 0), (other, 1)] {
        same("runs", subject.runs(&id).await?.len(), count)?;
        same("namespaces", subject.namespaces(&id).await?.len(), 2 * count)?;
        same("entries", subject.entries(&id, everything()).await?.len(), count)?;
    }
    same("still claimed", subject.is_claimed(&thread()).await?, true)
}

async fn erasing_comes_before_the_rest_of_the_batch(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    claim.commit(notes(0..3)).await?;
    let mut anew = notes([1]);
    (anew.erase, anew.thread) = (true, Some(ThreadRecord::new(thread(), "anew")));
    claim.commit(anew).await?;
    same("threads", subject.listed(None, 9).await?, ["t"])?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [1])
}
