//! A panic in the user's code is an error of the run.

use super::support::*;

async fn explodes(_: Arc<Doc>, _: Context) -> NodeResult<()> {
    tokio::task::yield_now().await;
    panic!("boom")
}

#[tokio::test]
async fn in_a_node_hook_or_branch_it_fails_that_task_alone() -> Result<()> {
    let idle = || Node::<Doc>::new("n", |_, _| async { Ok(()) });
    let graphs = [
        only(Node::new("n", explodes)),
        only(Node::new("n", explodes).cpu_bound()),
        only(Node::new("n", |_, _| -> std::future::Ready<NodeResult<()>> { panic!("boom") })),
        only(idle().before("hook", explodes)),
        only(idle().around("hook", |doc, context, _| explodes(doc, context))),
        only(idle().after("hook", explodes)),
        only(idle()).branch("n", [END], |_| -> &'static str { panic!("boom") }),
    ];
    for graph in graphs {
        let thread = thread(graph.node("sibling", logs).edge(START, "sibling"));
        fails(thread.run(Doc::update()).await, ErrorKind::Panic, &["node `n`", "boom"]);
        fails(thread.resume().await, ErrorKind::Panic, &[]);
        assert_eq!(thread.state().await?.failures[0].node, "n");
        assert_eq!(ran(), ["sibling"]);
    }
    Ok(())
}

#[tokio::test]
async fn in_a_reducer_it_fails_the_run() -> Result<()> {
    struct Fragile;
    impl Reducer for Fragile {
        type Value = u8;
        type Write = u8;

        fn reduce(_: &mut u8, write: u8) -> NodeResult<()> {
            assert_ne!(write, 0, "boom");
            Ok(())
        }

        fn combine(_: &mut u8, _: u8) -> Option<u8> {
            panic!("boom")
        }
    }
    #[derive(Clone, Default, State)]
    struct Shelf {
        #[reducer(with = Fragile)]
        vase: u8,
    }
    let writes =
        |name, vase: u8| (name, Node::new(name, move |_, _| async move { Ok(Shelf::update().vase(vase)) }));
    fails(run(chain([writes("n", 0)])).await, ErrorKind::Panic, &["node `n`", "`vase`", "boom"]);
    let combines = chain([writes("a", 1), writes("b", 2)]).compile()?;
    fails(run(only(Node::<Shelf>::subgraph("n", &combines))).await, ErrorKind::Panic, &["boom"]);
    Ok(())
}

#[tokio::test]
async fn in_a_values_serializer_it_fails_the_run() -> Result<()> {
    #[derive(Clone, Debug, serde::Deserialize)]
    struct Cursed;
    impl serde::Serialize for Cursed {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            panic!("boom")
        }
    }
    #[derive(Clone, Default, State)]
    struct Chest {
        item: Option<Cursed>,
    }
    let thread = thread(only(Node::new("n", |_, _| async { Ok(Chest::update().item(Cursed)) })));
    fails(thread.run(Chest::update()).await, ErrorKind::Panic, &["boom"]);
    assert_eq!(thread.record().await?.unwrap().status, Status::Failed);
    fails(thread.update(Chest::update().item(Cursed)).await, ErrorKind::Panic, &["boom"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn retries_and_around_hooks_see_it_as_an_error() -> Result<()> {
    let counted = || {
        Node::new("n", |doc, context| {
            mark("n");
            explodes(doc, context)
        })
    };
    for (retry, tries) in [(Retry::attempts(2), 1), (Retry::attempts(2).when(|_| true), 2)] {
        fails(run(only(counted().retry(retry))).await, ErrorKind::Panic, &[]);
        assert_eq!(ran().len(), tries);
    }
    let rescued = counted().around("rescue", |doc, _, next| async move {
        Ok(Doc::update().title(next.run(doc).await.unwrap_err().to_string()))
    });
    assert_eq!(run(only(rescued)).await?.title, "panicked: boom");
    Ok(())
}

#[tokio::test]
async fn what_a_task_does_after_a_panic_in_journalled_work_is_recorded() -> Result<()> {
    let pays = Node::new("n", |doc, context: Context| async move {
        context.once("pay", |_| explodes(doc, context.clone())).await
    });
    let rescued = pays.around("rescue", |doc, context, next| async move {
        next.run(doc).await.unwrap_err();
        Ok(context.store()?.put(&["failures"], "pay", json!(true)).await?)
    });
    let thread =
        only(rescued).compile()?.with_checkpointer(Memory::new()).with_store(Memory::new()).thread("t");
    thread.run(Doc::update()).await?;
    assert_eq!(thread.replay().assert_same().await.results, 2);
    Ok(())
}
