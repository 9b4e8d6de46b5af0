//! Many callers at once.

use graph_core::{ErrorKind, ThreadId};
use tokio::task::JoinSet;

use super::support::{Subject, Verdict, appending, everything, fails, note, notes, same, thread};

checks![
    threads_commit_side_by_side,
    a_failing_batch_spares_other_threads,
    one_of_many_claims_wins,
    one_of_many_takeovers_can_write,
    reads_never_see_part_of_a_commit,
];

const TASKS: usize = 24;

/// Runs `work` in [`TASKS`] tasks at once, each with its own number.
async fn race<F>(subject: &Subject, work: impl Fn(Subject, usize) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    (0..TASKS).map(|task| work(subject.clone(), task)).collect::<JoinSet<_>>().join_all().await
}

async fn threads_commit_side_by_side(subject: Subject) -> Verdict {
    let write = async |subject: Subject, task: usize| -> Verdict {
        let id = ThreadId::from(task.to_string());
        let claim = subject.create(&id).await?;
        let mut log = Vec::new();
        for seq in 0..10 {
            log.insert(0, note(seq, id.as_str()));
            claim.commit(appending("", [note(seq, id.as_str())])).await?;
            same("entries once a commit has returned", &subject.entries(&id, everything()).await?, &log)?;
        }
        Ok(())
    };
    race(&subject, write).await.into_iter().collect::<Verdict>()?;
    same("threads", subject.threads(None, usize::MAX).await?.len(), TASKS)
}

/// For storage that puts the commits of several threads into one transaction.
async fn a_failing_batch_spares_other_threads(subject: Subject) -> Verdict {
    let write = async |subject: Subject, task: usize| -> Verdict {
        let id = ThreadId::from(task.to_string());
        let claim = subject.create(&id).await?;
        let mut saved = Vec::new();
        for seq in 0..6 {
            if (task as u64 + seq).is_multiple_of(3) {
                fails("a number used twice", claim.commit(notes([seq, seq])).await, ErrorKind::Storage)?;
            } else {
                claim.commit(notes([seq])).await?;
                saved.insert(0, seq);
            }
        }
        same("numbers", subject.numbers(&id, everything()).await?, saved)
    };
    race(&subject, write).await.into_iter().collect()
}

async fn one_of_many_claims_wins(subject: Subject) -> Verdict {
    let claims = race(&subject, async |subject: Subject, _| subject.claim(&thread(), false).await).await;
    let refusals: Vec<_> = claims.iter().filter_map(|claim| Some(claim.as_ref().err()?.kind())).collect();
    same("refusals", refusals, [ErrorKind::Busy; TASKS - 1])
}

async fn one_of_many_takeovers_can_write(subject: Subject) -> Verdict {
    subject.create(&thread()).await?;
    let claims = race(&subject, async |subject: Subject, _| subject.claim(&thread(), true).await).await;
    let mut refusals = Vec::new();
    for (seq, claim) in (0..).zip(claims) {
        refusals.extend(claim?.commit(notes([seq])).await.err().map(|error| error.kind()));
    }
    same("refusals", refusals, [ErrorKind::Superseded; TASKS - 1])
}

async fn reads_never_see_part_of_a_commit(subject: Subject) -> Verdict {
    const BATCH: u64 = 7;
    let claim = subject.create(&thread()).await?;
    let writer = tokio::spawn(async move {
        for first in (0..40).map(|round| round * BATCH) {
            claim.commit(notes(first..first + BATCH)).await?;
            tokio::task::yield_now().await;
        }
        Verdict::Ok(())
    });
    while !writer.is_finished() {
        let seen = subject.entries(&thread(), everything()).await?.len() as u64;
        same("entries beyond a whole number of batches", seen % BATCH, 0)?;
        tokio::task::yield_now().await;
    }
    writer.await?
}
