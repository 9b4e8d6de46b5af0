//! The contract of a [`Fence`].

use std::sync::Arc;

use graph_core::storage::{Fence, Relay};
use graph_core::store::{Expect, Item};
use graph_core::{Checkpointer, ErrorKind, Store};
use serde_json::json;

use super::support::{Flaw, Verdict, fails, notes, same, thread};

pub(super) trait Database: Checkpointer + Store + Relay {}

impl<D: Checkpointer + Store + Relay> Database for D {}

type Subject = Arc<dyn Database>;

checks![a_stale_guard_takes_no_thread, a_stale_guard_writes_no_item];

fn fence(database: &Subject) -> Result<&dyn Fence, Flaw> {
    database.fence().ok_or_else(|| Flaw("the database has no fence".into()))
}

/// A new version of the guard.
async fn renew(database: &Subject) -> Result<Item, Flaw> {
    database.put(&["guards"], "g", json!(1)).await?;
    database.get(&["guards"], "g").await?.ok_or_else(|| Flaw("an item that was put is missing".into()))
}

async fn a_stale_guard_takes_no_thread(database: Subject) -> Verdict {
    let (fence, thread) = (fence(&database)?, thread());
    let (stale, current) = (renew(&database).await?, renew(&database).await?);
    let first = database.claim(&thread, false).await?;
    fails(
        "a takeover with a stale guard",
        fence.take_over_guarded(&stale, &thread).await,
        ErrorKind::Superseded,
    )?;
    first.commit(notes([0])).await?;
    let second = fence.take_over_guarded(&current, &thread).await?;
    fails("a commit after a takeover", first.commit(notes([1])).await, ErrorKind::Superseded)?;
    Ok(second.commit(notes([1])).await?)
}

async fn a_stale_guard_writes_no_item(database: Subject) -> Verdict {
    let fence = fence(&database)?;
    let (stale, current) = (renew(&database).await?, renew(&database).await?);
    let write = |guard, key, value, expect| fence.write_guarded(guard, &["n"], key, value, expect);
    // Together, since a database may give them one transaction.
    let (late, sound) = futures::future::join(
        write(&stale, "late", Some(json!(1)), Expect::Anything),
        write(&current, "k", Some(json!(2)), Expect::Absent),
    )
    .await;
    fails("a put with a stale guard", late, ErrorKind::Superseded)?;
    same("a put with a current guard", sound?, true)?;
    same("a put that expects wrongly", write(&current, "k", Some(json!(3)), Expect::Absent).await?, false)?;
    database.delete(&["guards"], "g").await?;
    let deleted = write(&current, "k", None, Expect::Anything).await;
    fails("a delete whose guard is gone", deleted, ErrorKind::Superseded)?;
    same("the item of a stale guard", database.get(&["n"], "late").await?, None)?;
    same("the item", database.get(&["n"], "k").await?.map(|item| item.value), Some(json!(2)))
}
