use super::*;

#[tokio::test]
async fn tips_branch_points_and_bookmarks_stay_and_numbers_go_on() -> Result<()> {
    let (thread, archive, memory) = after_a_run(counter(10)).await?;
    thread.bookmark("early", &id("2")).await?;
    thread.fork(&id("5"), Doc::update().count(2)).await?;
    let end = thread.resume().await?.state;

    let before = stored(&memory).await;
    let foreseen = archive.prune(Keep::last(2)).dry_run(true).await?;
    assert_eq!(stored(&memory).await, before);
    assert_eq!(archive.prune(Keep::last(2)).await?, foreseen);
    assert_eq!((foreseen.threads, foreseen.removed, foreseen.kept), (1, 12, 5));
    assert_eq!(ids(&thread).await, ["2", "5", "11", "15", "16"]);
    let parents: Vec<_> = thread.history().await?.into_iter().map(|checkpoint| checkpoint.parent).collect();
    assert_eq!(json!(parents), json!(["15", "5", "5", "2", null]));
    assert_eq!(thread.state().await?.state, end);
    fails(thread.state_at(&id("3")).await, ErrorKind::UnknownCheckpoint, &["`3`"]);

    archive.remove_bookmark(&t(), "early").await?;
    archive.prune(Keep::last(0)).await?;
    assert_eq!(thread.update(Doc::update()).await?.checkpoint.id, id("17"));
    assert_eq!(ids(&thread).await, ["5", "11", "16", "17"]);
    Ok(())
}

#[tokio::test]
async fn by_age_only_old_checkpoints_go() -> Result<()> {
    let (thread, archive, memory) = after_a_run(counter(4)).await?;
    for seq in 0..3 {
        // Without its first digit, the time lies decades back.
        let age =
            |old: Entry| Some(Entry::new(old.seq, old.kind, old.body.replace(r#""time":1"#, r#""time":"#)));
        tamper(&memory, seq, age).await;
    }
    let day = Keep::newer_than(86_400 * SECOND);
    archive.prune(day.or(Keep::last(4))).await?;
    assert_eq!(ids(&thread).await, ["2", "3", "4", "5"]);
    archive.prune(day).await?;
    assert_eq!(ids(&thread).await, ["3", "4", "5"]);
    Ok(())
}

#[tokio::test]
async fn a_paused_subgraph_keeps_what_it_inherits_and_a_finished_one_goes() -> Result<()> {
    let (thread, archive, _) = after_a_run(around(interview())).await?;
    archive.prune(Keep::last(1)).await?;
    assert_eq!((ids(&thread).await, thread.nested().await?.len()), (vec!["2".to_owned()], 1));
    ran();
    assert_eq!(thread.answer("yes").await?.state.log, ["before", "a", "yes", "z", "after"]);
    assert_eq!(ran(), ["ask", "z", "after"]);
    archive.prune(Keep::last(1)).await?;
    assert_eq!((ids(&thread).await.len(), thread.nested().await?.len()), (1, 0));
    Ok(())
}

#[tokio::test]
async fn a_long_thread_is_read_across_its_gaps() -> Result<()> {
    let (thread, archive, _) = after_a_run(counter(3000)).await?;
    thread.bookmark("start", &id("1")).await?;
    assert_eq!(archive.check().await?.checkpoints, 3002);
    archive.prune(Keep::last(450)).await?;
    let checked = archive.check().await?;
    assert_eq!((checked.checkpoints, checked.damage), (451, vec![]));
    assert_eq!(thread.state_at(&id("2560")).await?.state.log.len(), 2559);
    assert_eq!(thread.run(Doc::update()).await?.state.count, 6000);
    Ok(())
}

#[tokio::test]
async fn busy_and_damaged_threads_are_left_as_they_are() -> Result<()> {
    let (_, archive, memory) = after_a_run(counter(4)).await?;
    for copy in ["busy", "free"] {
        archive.copy(&t(), copy).await?;
    }
    tamper(&memory, 2, |_| None).await;
    let (before, _claim) = (stored(&memory).await, memory.claim(&"busy".into(), false).await?);
    let pruned = archive.prune(Keep::last(1)).await?;
    assert_eq!((pruned.threads, pruned.busy, pruned.damaged), (1, vec!["busy".into()], vec![t()]));
    assert_eq!(stored(&memory).await, before);
    fails(archive.prune(Keep::last(1)).thread("busy").await, ErrorKind::Busy, &[]);
    fails(archive.prune(Keep::last(1)).thread("none").await, ErrorKind::UnknownThread, &["`none`"]);
    Ok(())
}
