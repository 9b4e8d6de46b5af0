//! Questions and breakpoints.

use super::support::*;

#[tokio::test]
async fn several_at_any_depth_have_stable_ids_and_take_their_own_answers() -> Result<()> {
    let graph = StateGraph::new()
        .node("x", asks)
        .node("y", asks)
        .subgraph("z", &around(only(Node::new("n", asks))).compile()?)
        .branch(START, ["x", "y", "z"], |_| ["x", "y", "z"]);
    let memory = Memory::new();
    let thread = thread_in(&memory, graph);
    let asked = thread.run(Doc::update()).await?.interrupts;
    assert_eq!(asked[2].source.path(), ["z", "sub"]);

    let saved = stored(&memory).await;
    fails(thread.answer("which?").await, ErrorKind::AmbiguousAnswer, &[asked[2].id.as_str()]);
    fails(
        thread.answer_each([(asked[0].id.as_str(), "x"), ("ghost", "")]).await,
        ErrorKind::UnknownInterrupt,
        &["`ghost`"],
    );
    assert_eq!(stored(&memory).await, saved);

    assert_eq!(thread.answer_each([(&asked[2].id, "deep")]).await?.interrupts, asked[..2]);
    assert_eq!(thread.state().await?.interrupts, asked[..2]);
    ran();
    let done = thread.answer_each([(&asked[1].id, "for y"), (&asked[0].id, "for x")]).await?;
    assert_eq!(done.state.log, ["for x", "for y", "before", "deep", "after"]);
    assert_eq!(ran(), ["x", "y"]);
    fails(thread.answer("more").await, ErrorKind::UnknownInterrupt, &["no pending"]);
    Ok(())
}

#[tokio::test]
async fn an_answer_of_the_wrong_type_leaves_the_question_pending() -> Result<()> {
    for graph in [interview(), around(interview())] {
        let thread = thread(graph);
        let asked = thread.run(Doc::update()).await?.interrupts;
        fails(thread.answer(7).await, ErrorKind::InvalidAnswer, &["String"]);
        assert_eq!(thread.state().await?.interrupts, asked);
        assert_eq!(thread.record().await?.unwrap().status, Status::Paused);
        assert_eq!(thread.resume().await?.interrupts, asked);
        assert_eq!(thread.answer("seven").await?.status, Status::Done);
    }
    Ok(())
}

#[tokio::test]
async fn breakpoints_hold_inside_a_subgraph() -> Result<()> {
    let child = chain([("a", node("a")), ("b", node("b")), ("c", node("c"))]);
    let thread = thread(around(child.interrupt_after(["a"]).interrupt_before(["c"])));
    let outcome = thread.run(Doc::update()).await?;
    assert!(outcome.is_paused() && outcome.interrupts.is_empty());
    assert_eq!(ran(), ["before", "a"]);
    thread.resume().await?;
    assert_eq!(ran(), ["b"]);
    assert_eq!(thread.resume().await?.status, Status::Done);
    assert_eq!(ran(), ["c", "after"]);
    Ok(())
}

#[tokio::test]
async fn new_input_drops_an_unfinished_step_unless_told_to_keep_its_results() -> Result<()> {
    let graph =
        || StateGraph::new().node("ask", asks).node("work", logs).edge(START, "ask").edge(START, "work");
    for (graph, count) in [(graph(), 1), (graph().keep_finished_on_new_input(), 2)] {
        let thread = thread(graph);
        thread.run(Doc::update()).await?;
        thread.run(Doc::update()).await?;
        thread.answer("yes").await?;
        assert_eq!(thread.state().await?.state.count, count);
    }
    Ok(())
}

#[tokio::test]
async fn a_run_that_reaches_its_limit_at_a_breakpoint_does_not_use_that_up() -> Result<()> {
    let thread = thread(chain([("a", node("a")), ("b", node("b"))]).interrupt_before(["b"]));
    fails(thread.run(Doc::update()).recursion_limit(1).await, ErrorKind::RecursionLimit, &[]);
    assert_eq!(thread.resume().await?.next, ["b"]);
    assert_eq!(thread.resume().await?.state.log, ["a", "b"]);
    Ok(())
}
