//! A thread that was saved by an earlier version of its graph.

use super::support::*;

async fn assert_refused<S: State>(old: StateGraph<Doc>, new: StateGraph<S>, name: &str) -> Result<()> {
    let memory = Memory::new();
    let (old, new) = (thread_in(&memory, old), thread_in(&memory, new));
    old.run(Doc::update()).await?;
    let saved = stored(&memory).await;
    ran();
    fails(new.answer("yes").await, ErrorKind::Incompatible, &[name]);
    fails(new.resume().await, ErrorKind::Incompatible, &[name]);
    assert_eq!(stored(&memory).await, saved);
    assert_nothing_ran();
    assert_eq!(old.answer("yes").await?.status, Status::Done);
    Ok(())
}

fn idle<S: State>() -> StateGraph<S> {
    chain([("ask", Node::new("ask", |_, _| async { Ok(()) }))])
}

#[derive(Clone, Default, State)]
struct Renamed {
    heading: Text,
    #[reducer(append)]
    log: List<Text>,
    #[reducer(sum)]
    count: u32,
}

#[tokio::test]
async fn a_paused_node_that_is_gone_fails_by_name_and_changes_nothing() -> Result<()> {
    assert_refused(interview(), only(node("n")), "`ask`").await?;
    assert_refused(around(around(interview())), around(around(only(node("n")))), "`ask`").await
}

#[tokio::test]
async fn a_renamed_or_retyped_channel_fails_by_name_and_changes_nothing() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Retyped {
        title: u8,
        #[reducer(append)]
        log: List<Text>,
        #[reducer(sum)]
        count: u32,
    }
    assert_refused(interview(), idle::<Renamed>(), "`title`").await?;
    assert_refused(interview(), idle::<Retyped>(), "`title`").await?;
    assert_refused(around(interview()), around(idle::<Renamed>()), "`title`").await
}

#[tokio::test]
async fn a_new_channel_starts_at_its_default_even_inside_a_subgraph() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Old {
        title: Text,
    }
    let memory = Memory::new();
    let old = chain([("sub", Node::<Old>::new("sub", |_, _| async { Ok(()) }))]).interrupt_before(["sub"]);
    thread_in(&memory, old).run(Old::update().title("kept")).await?;
    let new = thread_in(&memory, around(interview()));
    new.resume().await?;
    new.answer("yes").await?;
    let expected =
        Doc { title: "kept".into(), log: ["a", "yes", "z", "after"].map(Text::from).into(), count: 3 };
    assert_eq!(new.state().await?.state, expected);
    Ok(())
}

#[tokio::test]
async fn new_input_goes_on_without_a_deferred_node_that_is_gone() -> Result<()> {
    let memory = Memory::new();
    let old = thread_in(&memory, interview().add_node(node("late").defer()).edge("a", "late"));
    old.run(Doc::update()).await?;
    let new = thread_in(&memory, interview());
    fails(new.answer("yes").await, ErrorKind::Incompatible, &["`late`"]);
    assert_eq!(new.state().await?.next, ["ask"]);
    new.run(Doc::update()).await?;
    assert_eq!(new.answer("yes").await?.state.log, ["a", "a", "yes", "z"]);
    Ok(())
}
