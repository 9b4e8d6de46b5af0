//! One writer a thread.

use futures::FutureExt as _;
use graph_core::ErrorKind::{Busy, Superseded};

use super::support::{Subject, Verdict, batch, everything, fails, notes, same, thread};

checks![
    claiming_creates_nothing,
    a_second_claim_is_busy,
    a_takeover_supersedes_the_writer,
    a_superseded_claim_stays_superseded,
    dropping_a_superseded_claim_frees_nothing,
    a_release_saves_its_batch_and_frees_the_thread,
    a_dropped_claim_is_gone_at_once,
    a_dropped_claim_leaves_no_commit_in_flight,
];

async fn claiming_creates_nothing(subject: Subject) -> Verdict {
    let mut claim = Some(subject.claim(&thread(), true).await?);
    for held in [true, false] {
        same("claimed", subject.is_claimed(&thread()).await?, held)?;
        same("record", subject.thread(&thread()).await?, None)?;
        same("threads", subject.threads(None, 10).await?, [])?;
        same("namespaces", subject.namespaces(&thread()).await?, [])?;
        drop(claim.take());
    }
    Ok(())
}

async fn a_second_claim_is_busy(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    fails("a second claim", subject.claim(&thread(), false).await, Busy)?;
    fails("a third claim", subject.claim(&thread(), false).await, Busy)?;
    subject.create(&"other".into()).await?;
    Ok(claim.commit(notes([0])).await?)
}

async fn a_takeover_supersedes_the_writer(subject: Subject) -> Verdict {
    let old = subject.create(&thread()).await?;
    old.commit(notes([0])).await?;
    let new = subject.claim(&thread(), true).await?;
    fails("the old writer's commit", old.commit(notes([1])).await, Superseded)?;
    fails("its empty commit", old.commit(batch(|_| ())).await, Superseded)?;
    fails("its release", old.commit(batch(|batch| batch.release = true)).await, Superseded)?;
    new.commit(notes([2])).await?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [2, 0])
}

/// For storage whose epochs start again once a thread is free.
async fn a_superseded_claim_stays_superseded(subject: Subject) -> Verdict {
    let old = subject.create(&thread()).await?;
    subject.claim(&thread(), true).await?.commit(batch(|batch| batch.release = true)).await?;
    fails("a commit while the thread is free", old.commit(notes([0])).await, Superseded)?;
    let _newest = subject.claim(&thread(), false).await?;
    fails("a commit once it is claimed again", old.commit(notes([0])).await, Superseded)
}

async fn dropping_a_superseded_claim_frees_nothing(subject: Subject) -> Verdict {
    let old = subject.create(&thread()).await?;
    let new = subject.claim(&thread(), true).await?;
    drop(old);
    same("claimed", subject.is_claimed(&thread()).await?, true)?;
    fails("another claim", subject.claim(&thread(), false).await, Busy)?;
    Ok(new.commit(notes([0])).await?)
}

async fn a_release_saves_its_batch_and_frees_the_thread(subject: Subject) -> Verdict {
    let old = subject.create(&thread()).await?;
    let mut last = notes([0]);
    last.release = true;
    old.commit(last).await?;
    same("claimed", subject.is_claimed(&thread()).await?, false)?;
    fails("a commit after the release", old.commit(notes([1])).await, Superseded)?;
    let new = subject.claim(&thread(), false).await?;
    drop(old);
    new.commit(notes([2])).await?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [2, 0])
}

async fn a_dropped_claim_is_gone_at_once(subject: Subject) -> Verdict {
    drop(subject.create(&thread()).await?);
    for round in 0..40 {
        drop(subject.claim(&thread(), false).await?);
        // Only in some rounds, so that `claim` too meets a drop that has just happened.
        if round % 2 == 0 {
            same("claimed", subject.is_claimed(&thread()).await?, false)?;
        }
    }
    same("the record is kept", subject.thread(&thread()).await?.is_some(), true)
}

async fn a_dropped_claim_leaves_no_commit_in_flight(subject: Subject) -> Verdict {
    let old = subject.create(&thread()).await?;
    old.commit(notes(0..500)).now_or_never().transpose()?;
    drop(old);
    same("claimed", subject.is_claimed(&thread()).await?, false)?;
    let when_free = subject.numbers(&thread(), everything()).await?.len();
    subject.claim(&thread(), false).await?.commit(notes([500])).await?;
    same("entries after one more", subject.numbers(&thread(), everything()).await?.len(), when_free + 1)
}
