//! One writer a thread.

use tokio::time::sleep;

use super::support::*;

/// Runs the thread, and a second later runs it again as `on_busy` says.
async fn contend(on_busy: OnBusy) -> (Result<Outcome<Doc>>, Result<Outcome<Doc>>, Thread<Doc>) {
    let signs = Node::new("n", |doc: Arc<Doc>, _| async move {
        sleep(10 * SECOND).await;
        Ok(Doc::update().log([doc.title.as_str()]))
    });
    let thread = thread(only(signs));
    let (first, second) = tokio::join!(thread.run(Doc::update().title("first")).into_future(), async {
        sleep(SECOND).await;
        assert_eq!(thread.record().await?.unwrap().status, Status::Running);
        fails(thread.update(Doc::update()).await, ErrorKind::Busy, &[]);
        thread.run(Doc::update().title("second")).on_busy(on_busy).await
    });
    (first, second, thread)
}

#[tokio::test(start_paused = true)]
async fn a_second_run_is_refused() -> Result<()> {
    let (first, second, thread) = contend(OnBusy::Refuse).await;
    fails(second, ErrorKind::Busy, &["another writer"]);
    assert_eq!(first?.state.log, ["first"]);
    assert_eq!(thread.runs().await?.len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_second_run_can_wait() -> Result<()> {
    assert_eq!(contend(OnBusy::Wait).await.1?.state.log, ["first", "second"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stale_writer_cannot_commit() -> Result<()> {
    let (first, second, thread) = contend(OnBusy::TakeOver).await;
    fails(first, ErrorKind::Superseded, &[]);
    assert_eq!(second?.state, thread.state().await?.state);
    assert_eq!(thread.state().await?.state.log, ["second"]);
    assert_eq!(
        thread.runs().await?.iter().map(|run| run.status).collect::<Vec<_>>(),
        [Status::Abandoned, Status::Done]
    );
    Ok(())
}

#[tokio::test]
async fn a_thread_needs_a_checkpointer() -> Result<()> {
    fails(
        interview().compile()?.thread("t").run(Doc::update()).await,
        ErrorKind::NoCheckpointer,
        &["with_checkpointer"],
    );
    assert_nothing_ran();
    Ok(())
}
