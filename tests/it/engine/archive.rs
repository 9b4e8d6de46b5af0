//! Reading and forking threads without their graph.

use super::support::*;

#[tokio::test]
async fn it_shows_values_kinds_and_pending_writes() -> Result<()> {
    const NOTES: Channel<reducer::Append<Text>> = Channel::new("notes").kind("notes/1");
    let graph = StateGraph::<Channels>::new()
        .name("notebook")
        .channel(&NOTES)
        .node("ask", |_, context| async move { context.interrupt::<()>("Go on?") })
        .node("note", |_, _| async { Ok(Update::new().write(&NOTES, ["late"])) })
        .branch(START, ["ask", "note"], |_| ["ask", "note"]);
    let memory = Memory::new();
    thread_in(&memory, graph)
        .run(Update::new().write(&NOTES, ["early"]))
        .thread_metadata("user", "ada")
        .await?;

    let (archive, id) = (Archive::new(memory), ThreadId::from("t"));
    let record = archive.threads(None, 10).await?.remove(0);
    assert_eq!(
        (&*record.graph, record.status, &record.metadata["user"]),
        ("notebook", Status::Paused, &json!("ada"))
    );
    let now = archive.state(&id).await?;
    let expected = json!({
        "values": { "notes": ["early"] }, "kinds": { "notes": "notes/1" },
        "pending": [{ "node": "note", "channel": "notes", "value": ["late"] }]
    });
    assert_eq!(json!(now.state), expected);
    assert_eq!(now.interrupts[0].question::<String>()?, "Go on?");
    let input = archive.state_at(&id, &now.checkpoint.parent.unwrap()).await?;
    assert_eq!(
        json!(input.state.pending),
        json!([{ "node": START, "channel": "notes", "value": ["early"] }])
    );
    fails(archive.state("other").await, ErrorKind::UnknownThread, &["`other`"]);
    fails(archive.state_at(&id, &"99".parse()?).await, ErrorKind::UnknownCheckpoint, &["`99`"]);
    Ok(())
}

#[tokio::test]
async fn its_forks_go_on_under_the_graph_at_any_depth() -> Result<()> {
    let memory = Memory::new();
    let graph = around(interview()).compile()?.with_checkpointer(memory.clone());
    let (archive, source) = (Archive::new(memory.clone()), graph.thread("t"));
    let outer = source.run(Doc::update()).await?.checkpoint.unwrap();
    let inner = archive.history(source.id(), &archive.nested(source.id()).await?[0]).await?.remove(0).id;
    let saved = stored(&memory).await;

    for (at, to, log) in [
        (&outer, "outer", &["set", "a", "yes", "z", "after"][..]),
        (&inner, "inner", &["set", "yes", "z", "after"]),
    ] {
        archive.fork(source.id(), at, to, [("log".to_owned(), json!(["set"]))]).await?;
        assert!(graph.thread(to).resume().await?.is_paused());
        assert_eq!(graph.thread(to).answer("yes").await?.state.log.to_vec(), log);
    }
    let typo = archive.fork(source.id(), &outer, "typo", [("lgo".to_owned(), json!([]))]).await;
    fails(typo, ErrorKind::InvalidUpdate, &["`lgo`", "`log`"]);
    assert_eq!(archive.thread("typo").await?, None);
    assert_eq!(stored(&memory).await, saved);
    Ok(())
}

#[tokio::test]
async fn each_run_has_a_record_with_the_usage_of_all_depths() -> Result<()> {
    let spends = Node::new("n", |doc, context: Context| async move {
        context.add_usage([("tokens", 5)]);
        asks(doc, context).await
    });
    let thread = thread(around(only(spends)));
    assert_eq!(thread.run(Doc::update()).await?.usage.get("tokens"), 5);
    thread.answer("yes").await?;
    let runs = thread.runs().await?;
    let summary: Vec<_> = runs.iter().map(|run| (run.number, run.status, run.usage.get("tokens"))).collect();
    assert_eq!(summary, [(1, Status::Paused, 5), (2, Status::Done, 5)]);
    assert!(
        matches!((&runs[0].start, &runs[1].start), (RunStart::Input(_), RunStart::Resume(ids)) if ids.len() == 1)
    );
    Ok(())
}

#[tokio::test]
async fn described_work_is_found_by_any_name() -> Result<()> {
    use graph_core::replay::{Describe, Description, Mismatch};

    struct Page;
    impl Describe for Page {
        fn describe(&self) -> Description {
            Description::default().with_document(storage::Shape::new("7"))
        }

        fn compare(&self, _: Option<&Description>, _: &dyn std::any::Any) -> Mismatch {
            Mismatch::new("the page differs")
        }
    }
    const NAME: &str = "GET https://example.com/#top";
    let fetches = Node::<Doc>::new("n", |_, context| async move {
        context.record(Effect::new(NAME).described_by(&Page), |_| async { Ok(()) }).await
    });
    let memory = Memory::new();
    thread_in(&memory, only(fetches)).run(Doc::update()).await?;
    let found = Archive::new(memory).descriptions("t", NAME).await?;
    assert_eq!(found.iter().map(|(_, page)| page.document(0)).collect::<Vec<_>>(), [Some(7)]);
    Ok(())
}
