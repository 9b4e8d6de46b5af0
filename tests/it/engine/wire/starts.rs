//! Starts that wait in a queue, runs that a crash cuts off, and a run's own breakpoints.

use graph_core::event::Modes;

use super::*;

/// Its hook is not idempotent, so a second admission would show.
fn masked(graph: StateGraph<Doc>) -> StateGraph<Doc> {
    let mask = |text: &str| format!("<{}>", text.replace("secret", "***"));
    graph.admit(move |admission| {
        match admission {
            Admission::Input(update) | Admission::Edit(update) => {
                update.get_mut(&Doc::TITLE).into_iter().for_each(|title| *title = mask(title).into());
            }
            Admission::Answer(_, answer) => *answer = mask(answer.as_str().unwrap()).into(),
            _ => {}
        }
        Ok(())
    })
}

#[tokio::test]
async fn a_start_is_admitted_once_and_before_it_is_stored() -> Result<()> {
    let thread = on_json(masked(interview()));
    let title = json!({ "title": "a secret" });
    for start in [input(title.clone()), Start::new().update(title).answer(json!("secret"))] {
        let stored = serde_json::to_string(&thread.prepare(start.clone()).await?).unwrap();
        assert!(stored.contains("***") && !stored.contains("secret"), "{stored}");
        assert_eq!(values(&thread, start).await?["title"], "<a ***>");
    }
    go(&thread, input(json!({}))).await?;
    let log = values(&thread, Start::new().answer(json!("secret"))).await?["log"].take();
    assert_eq!(log, json!(["a", "<***>", "z", "a", "<***>", "z"]));
    Ok(())
}

#[tokio::test]
async fn input_for_an_unsaved_channel_stays_in_memory() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Login {
        #[channel(unsaved)]
        key: Text,
    }
    let thread = on_json(only(Node::<Login>::new("n", |_, _| async { Ok(()) })));
    let prepared = thread.prepare(input(json!({ "key": "hunter2" }))).await?;
    assert!(!serde_json::to_string(&prepared).unwrap().contains("hunter2"));
    assert_eq!(thread.run(prepared).await?.state.to_json()?["key"], "hunter2");
    Ok(())
}

#[tokio::test]
async fn an_answer_reaches_only_the_question_that_was_pending() -> Result<()> {
    let memory = Memory::new();
    let (_, thread) = both(&memory, interview());
    let yes = || Start::new().answer(json!("yes"));
    fails(thread.prepare(yes()).await, ErrorKind::UnknownThread, &[]);
    let first = go(&thread, input(json!({}))).await?;
    let late = queued(&thread, yes()).await?;

    let second = go(&thread, input(json!({}))).await?;
    let saved = stored(&memory).await;
    fails(thread.run(late).await, ErrorKind::UnknownInterrupt, &[]);
    let by_id =
        |outcome: &Outcome<Values>| Start::new().answer(json!({ outcome.interrupts[0].id.as_str(): "ok" }));
    fails(thread.prepare(by_id(&first)).await, ErrorKind::UnknownInterrupt, &["not pending"]);
    fails(
        thread.prepare(yes().at(&first.checkpoint.unwrap())).await,
        ErrorKind::UnknownInterrupt,
        &["newest"],
    );
    fails(thread.prepare(yes().input(json!({}))).await, ErrorKind::InvalidUpdate, &["no answer"]);
    assert_eq!(stored(&memory).await, saved);

    let at_newest = by_id(&second).at(second.checkpoint.as_ref().unwrap());
    assert_eq!(values(&thread, at_newest).await?["log"], json!(["a", "a", "ok", "z"]));
    fails(thread.prepare(yes()).await, ErrorKind::UnknownInterrupt, &["no pending"]);
    Ok(())
}

#[tokio::test]
async fn a_run_starts_from_a_checkpoint() -> Result<()> {
    let (typed, thread) = both(&Memory::new(), chain([("a", node("a")), ("b", node("b"))]));
    go(&thread, input(json!({}))).await?;
    let middle = before(&typed, "b").await;
    assert_eq!(values(&thread, Start::new().at(&middle)).await?["log"], json!(["a", "b"]));
    assert_eq!(values(&thread, input(json!({})).at(&middle)).await?["log"], json!(["a", "a", "b"]));
    let edited = Start::new().at(&middle).update(json!({ "log": "x" }));
    assert_eq!(values(&thread, edited).await?["log"], json!(["a", "x", "b"]));
    fails(thread.prepare(Start::new().at(&"99".parse()?)).await, ErrorKind::UnknownCheckpoint, &[]);
    Ok(())
}

#[tokio::test]
async fn a_run_has_breakpoints_of_its_own() -> Result<()> {
    let (typed, thread) = both(&Memory::new(), chain([("a", node("a")), ("b", node("b")), ("c", node("c"))]));
    assert_eq!(go(&thread, input(json!({})).interrupt_before(["*"])).await?.next, ["a"]);
    assert_eq!(go(&thread, Start::new().interrupt_before(["*"])).await?.next, ["b"]);
    assert_eq!(typed.resume().interrupt_after(["b"]).await?.next, ["c"]);
    assert!(!go(&thread, Start::new()).await?.is_paused());
    assert_eq!(go(&thread, input(json!({})).interrupt_after(["*"])).await?.next, ["b"]);
    fails(
        thread.prepare(Start::new().interrupt_after(["d"])).await,
        ErrorKind::InvalidRoute,
        &["breakpoint", "`d`"],
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_cut_off_is_found_and_carried_on() -> Result<()> {
    let thread = on_json(chain([("ask", Node::new("ask", asks)), ("slow", Node::new("slow", dawdles))]));
    go(&thread, input(json!({}))).await?;
    let prepared =
        queued(&thread, Start::new().update(json!({ "log": "edit" })).answer(json!("yes"))).await?;
    assert_eq!(thread.find_run("r").await?, None);

    assert!(tokio::time::timeout(SECOND, thread.run(prepared.clone()).id("r")).await.is_err());
    assert_eq!(thread.find_run("r").await?.unwrap().status, Status::Abandoned);
    let outcome = thread.recover(prepared).id("r").await?;
    assert_eq!(outcome.state.to_json()?["log"], json!(["edit", "yes", "slow"]));
    assert_eq!(thread.find_run("r").await?.unwrap().status, Status::Done);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn recovery_does_not_pass_a_breakpoint() -> Result<()> {
    // With this many events unread, the run waits just after it has saved the step of `chatty`.
    let chatty = |_, context: Context| async move {
        for piece in 0..64 {
            context.emit(piece).await;
        }
        Ok(())
    };
    let thread =
        on_json(chain([("chatty", Node::<Doc>::new("chatty", chatty)), ("guarded", node("guarded"))]));
    let prepared = queued(&thread, input(json!({})).interrupt_before(["guarded"])).await?;
    let mut cut_off = thread.run(prepared.clone()).id("r").stream(Modes::CUSTOM | Modes::UPDATES);
    while thread.state().await.map_or(true, |state| state.next != ["guarded"]) {
        cut_off.next().await.unwrap();
    }
    drop(cut_off);
    assert_eq!(thread.find_run("r").await?.unwrap().status, Status::Abandoned);
    assert_eq!(thread.recover(prepared.clone()).id("r").await?.next, ["guarded"]);
    assert_nothing_ran();

    // Another run's breakpoint has been had.
    assert!(!thread.recover(prepared).id("s").await?.is_paused());
    Ok(())
}
