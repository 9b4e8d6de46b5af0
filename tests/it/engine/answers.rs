//! An answer belongs to the question that was asked, and is never dropped in silence.

use super::support::*;

/// Asks with a number that its caller provides, and logs that number with the answer.
async fn quotes(_: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    let price = *context.get::<u32>()?;
    let answer: String = context.interrupt(format!("pay {price}?"))?;
    if answer == "fail" || (answer == "flaky" && mark("flaky") == 1) {
        return Err("the bank is down".into());
    }
    Ok(Doc::update().log([format!("{price} {answer}")]))
}

fn at_each_depth() -> [StateGraph<Doc>; 2] {
    [only(Node::new("n", quotes)), around(around(only(Node::new("n", quotes))))]
}

fn question(outcome: &Outcome<Doc>) -> String {
    assert_eq!(outcome.interrupts.len(), 1, "{outcome:?}");
    outcome.interrupts[0].question().unwrap()
}

fn has(outcome: &Outcome<Doc>, line: &str) -> bool {
    outcome.state.log.iter().any(|logged| logged == line)
}

#[tokio::test]
async fn a_changed_question_is_asked_again_under_a_new_id() -> Result<()> {
    for graph in at_each_depth() {
        let thread = thread(graph);
        let first = thread.run(Doc::update()).provide(5_u32).await?.interrupts.remove(0);
        let again = thread.answer("yes").provide(6_u32).await?;
        assert_eq!(question(&again), "pay 6?");
        let why = serde_json::to_value(&again.interrupts[0]).unwrap()["changed"].to_string();
        assert!(why.contains("pay 5?") && why.contains("pay 6?"), "{why}");
        assert_eq!(thread.state().await?.interrupts, again.interrupts);
        fails(thread.answer_each([(&first.id, "yes")]).await, ErrorKind::UnknownInterrupt, &[]);
        assert_eq!(thread.resume().provide(6_u32).await?.interrupts, again.interrupts);
        assert!(has(&thread.answer("so be it").provide(6_u32).await?, "6 so be it"));

        thread.replay().provide(6_u32).assert_same().await;
        let difference = thread.replay().provide(5_u32).await?.difference.unwrap();
        assert_eq!(difference.kind, replay::DifferenceKind::Question);
        assert_eq!(
            (difference.recorded.unwrap(), difference.now.unwrap()),
            ("pay 6?".into(), "pay 5?".into())
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_question_that_changes_before_its_answer_gets_a_new_id_too() -> Result<()> {
    for graph in at_each_depth() {
        let thread = thread(graph);
        let seen = thread.run(Doc::update()).provide(5_u32).await?.interrupts.remove(0);
        let difference = thread.replay().provide(6_u32).await?.difference;
        assert_eq!(difference.map(|it| it.kind), Some(replay::DifferenceKind::Question));
        thread.resume().provide(6_u32).await?;
        fails(thread.answer_each([(seen.id, "yes")]).provide(6_u32).await, ErrorKind::UnknownInterrupt, &[]);
    }
    Ok(())
}

#[tokio::test]
async fn an_answer_stays_bound_through_a_failure() -> Result<()> {
    for graph in at_each_depth() {
        let thread = thread(graph);
        ran();
        thread.run(Doc::update()).provide(5_u32).await?;
        fails(thread.answer("flaky").provide(5_u32).await, ErrorKind::Node, &["bank"]);
        assert_eq!(question(&thread.resume().provide(6_u32).await?), "pay 6?");
    }
    Ok(())
}

#[tokio::test]
async fn after_a_failure_the_answer_is_tried_again_or_replaced() -> Result<()> {
    for graph in at_each_depth() {
        let thread = thread(graph);
        let asked = thread.run(Doc::update()).provide(5_u32).await?.interrupts;
        fails(thread.answer("fail").provide(5_u32).await, ErrorKind::Node, &["bank"]);
        fails(thread.resume().provide(5_u32).await, ErrorKind::Node, &["bank"]);
        assert_eq!(thread.state().await?.interrupts, asked);
        assert!(has(&thread.answer("yes").provide(5_u32).await?, "5 yes"));
        thread.replay().provide(5_u32).assert_same().await;
    }
    Ok(())
}

#[tokio::test]
async fn an_update_that_changes_the_question_has_it_asked_again() -> Result<()> {
    let asks_twice = Node::new("n", |doc: Arc<Doc>, context: Context| async move {
        let send: bool = context.interrupt(&doc.title)?;
        let sure: bool = context.interrupt("sure?")?;
        Ok(Doc::update().log([format!("{} {send} {sure}", doc.title)]))
    });
    let graph = only(asks_twice).compile()?.with_checkpointer(Memory::new());
    for earlier_answers in [0, 1] {
        let id = earlier_answers.to_string();
        let (thread, on_json) = (graph.thread(&id), wire::JsonGraph::from(graph.clone()).thread(&id));
        thread.run(Doc::update().title("polite")).await?;
        for _ in 0..earlier_answers {
            thread.answer(true).await?;
        }
        let start = wire::Start::new().answer(json!(true)).update(json!({ "title": "rude" }));
        let asked = on_json.run(on_json.prepare(start).await?).await?.interrupts;
        assert_eq!(asked[0].question::<String>()?, "rude");
        assert_eq!(question(&thread.answer(true).await?), "sure?");
    }
    Ok(())
}

#[tokio::test]
async fn an_answer_that_a_fork_keeps_stays_bound() -> Result<()> {
    let child = only(node("n")).compile()?;
    let thread = thread(only(Node::new("n", move |doc, context: Context| {
        let child = child.clone();
        async move {
            let update = quotes(doc, context.clone()).await?;
            context.run(&child, Doc::update()).await.map(|_| update)
        }
    })));
    thread.run(Doc::update()).provide(5_u32).await?;
    thread.answer("yes").provide(5_u32).await?;
    let inner = thread.inside(&only(node("n")).compile()?, &thread.nested().await?[0]);
    let at = before(&inner, "n").await;
    assert!(has(&thread.rerun(&at).provide(5_u32).await?, "5 yes"));
    assert_eq!(question(&thread.rerun(&at).provide(6_u32).await?), "pay 6?");
    Ok(())
}

#[tokio::test]
async fn a_question_that_keeps_changing_fails_with_the_remedy_and_can_be_mended() -> Result<()> {
    let graph = |is_mended: bool| {
        around(only(Node::new("n", move |_: Arc<Doc>, context: Context| async move {
            let ticket = || async { Ok(ThreadId::generate()) };
            let ticket =
                if is_mended { context.record("ticket", |_| ticket()).await? } else { ticket().await? };
            context.interrupt::<bool>(json!({ "ticket": ticket })).map(drop)
        })))
    };
    let memory = Memory::new();
    let thread = thread_in(&memory, graph(false));
    thread.run(Doc::update()).await?;
    for _ in 0..2 {
        assert!(thread.answer(true).await?.is_paused());
    }
    fails(thread.answer(true).await, ErrorKind::InvalidAnswer, &["3 answers", "`Context::record`", "ticket"]);
    let mended = thread_in(&memory, graph(true));
    assert!(mended.answer(true).await?.is_paused());
    assert_eq!(mended.answer(true).await?.status, Status::Done);
    Ok(())
}

#[tokio::test]
async fn the_order_of_a_map_is_no_change() -> Result<()> {
    let thread = thread(only(Node::new("n", |_: Arc<Doc>, context: Context| async move {
        let map: std::collections::HashMap<_, _> = (0..50).map(|n| (n.to_string(), n)).collect();
        context.interrupt::<()>(map)
    })));
    thread.run(Doc::update()).await?;
    assert_eq!(thread.answer(()).await?.status, Status::Done);
    Ok(())
}

#[tokio::test]
async fn an_answer_with_a_key_that_would_be_ignored_is_refused() -> Result<()> {
    let thread = thread(only(Node::new("n", |_: Arc<Doc>, context: Context| async move {
        Ok(Doc::update().title(context.interrupt::<Card>("?")?.id.unwrap_or_default()))
    })));
    thread.run(Doc::update()).await?;
    fails(thread.answer(json!({ "text": "", "Id": "7" })).await, ErrorKind::InvalidAnswer, &["`Id`"]);
    assert_eq!(thread.answer(json!({ "text": "", "id": "7" })).await?.state.title, "7");
    Ok(())
}

#[tokio::test]
async fn an_answer_to_a_question_that_is_not_reached_is_refused() -> Result<()> {
    let memory = Memory::new();
    let asked = thread_in(&memory, around(only(Node::new("n", asks)))).run(Doc::update()).await?.interrupts;
    let thread = thread_in(&memory, around(only(node("n"))));
    fails(thread.answer("no").await, ErrorKind::Incompatible, &[asked[0].id.as_str(), "without an answer"]);
    assert_eq!(thread.state().await?.interrupts, asked);
    assert_eq!(thread.resume().await?.status, Status::Done);
    Ok(())
}

#[tokio::test]
async fn a_paused_graph_that_is_not_run_again_is_refused_and_nothing_is_saved() -> Result<()> {
    let graph = |runs_it: bool| {
        let child = interview().name("reviewer").compile().unwrap();
        around(only(Node::new("n", move |_: Arc<Doc>, context: Context| {
            let child = child.clone();
            async move {
                let log = if runs_it { context.run(&child, Doc::update()).await?.log } else { List::new() };
                Ok(Doc::update().log(log))
            }
        })))
    };
    let memory = Memory::new();
    thread_in(&memory, graph(true)).run(Doc::update()).await?;
    let (thread, saved) = (thread_in(&memory, graph(false)), stored(&memory).await);
    fails(thread.answer("no").await, ErrorKind::Incompatible, &["`reviewer`"]);
    fails(thread.resume().await, ErrorKind::Incompatible, &["`reviewer`"]);
    assert_eq!(stored(&memory).await, saved);
    assert!(has(&thread_in(&memory, graph(true)).answer("no").await?, "no"));
    Ok(())
}
