//! The event stream.

use graph_core::event::{Event, EventKind, Modes, Token};
use serde::Serialize;

use super::support::*;

/// Another crate of the build can turn on serde_json's `preserve_order`.
fn sorted(json: graph_core::Result<serde_json::Value>) -> serde_json::Value {
    let mut json = json.unwrap();
    json.sort_all_objects();
    json
}

fn describe(Event { source, kind, .. }: Event) -> String {
    let what = match kind {
        EventKind::Values(values) => format!("values {}", sorted(values.to_json())),
        EventKind::Update(task, written) => format!("{} wrote {}", task.node, sorted(written.to_json())),
        EventKind::TaskStarted(task) => format!("{} started as {}", task.node, task.id),
        EventKind::TaskEnded(task, end) => format!("{} ended: {end:?}", task.node),
        EventKind::Checkpoint(saved) => {
            format!("checkpoint {} ({}), next {:?}", saved.id, saved.source, saved.next)
        }
        EventKind::Token(task, token) => format!("{} said {token:?}", task.node),
        EventKind::Custom(task, value) => format!("{} emitted {value:?}", task.node),
        other => panic!("{other:?}"),
    };
    format!("[{}] {what}\n", source.path().join("/"))
}

async fn trace(run: Run<Doc>, modes: Modes) -> String {
    let (mut stream, mut trace) = (run.stream(modes), String::new());
    while let Some(event) = stream.next().await {
        trace += &describe(event);
    }
    format!("{trace}=> {:?}\n", stream.outcome().await.map(|outcome| outcome.status))
}

fn talker() -> StateGraph<Doc> {
    only(Node::new("n", |doc, context: Context| async move {
        context.emit_token(Token::Text("hi".into())).await;
        context.emit(json!({ "percent": 50 })).await;
        logs(doc, context).await
    }))
}

#[tokio::test]
async fn nested_runs_are_labelled_by_source() {
    let helper = talker().name("helper").compile().unwrap();
    let calls = Node::<Doc>::new("n", move |_, context| {
        let running = context.run(&helper, Doc::update());
        async { Ok(Doc::update().count(running.await?.count)) }
    });
    insta::assert_snapshot!(trace(thread(around(only(calls))).run(Doc::update()), Modes::ALL).await);
}

#[tokio::test]
async fn a_resume_does_not_repeat_a_finished_task() {
    let thread =
        thread(StateGraph::new().node("ask", asks).node("work", logs).edge(START, "ask").edge(START, "work"));
    let first = trace(thread.run(Doc::update()), Modes::ALL).await;
    insta::assert_snapshot!(first + &trace(thread.answer("yes"), Modes::ALL).await);
    assert_eq!(ran(), ["ask", "work", "ask"]);
}

#[tokio::test]
async fn only_the_chosen_modes_are_sent() -> Result<()> {
    let found = trace(around(talker()).compile()?.run(Doc::update()), Modes::TOKENS).await;
    assert_eq!(found, "[sub] n said Text(\"hi\")\n=> Ok(Done)\n");
    Ok(())
}

#[tokio::test]
async fn a_task_whose_result_cannot_be_saved_ends_as_failed() -> Result<()> {
    #[derive(Clone, Default, State)]
    struct Gauge {
        level: f64,
    }
    let thread = thread(only(Node::new("n", |_, _| async { Ok(Gauge::update().level(f64::NAN)) })));
    let events: Vec<_> = futures::StreamExt::collect(thread.run(Gauge::update()).stream(Modes::TASKS)).await;
    let last = describe(events.last().unwrap().clone());
    assert!(last.contains("n ended: Failed") && last.contains("NaN"), "{last}");
    assert_eq!(thread.state().await?.failures[0].node, "n");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_holds_the_run_back() -> Result<()> {
    #[derive(Serialize)]
    struct Tick(usize);
    let floods = Node::<Doc>::new("n", |_, context| async move {
        for tick in 0..1000 {
            context.emit(Tick(tick)).await;
            mark("sent");
        }
        Ok(())
    });
    let (mut stream, mut sent) = (only(floods).compile()?.run(Doc::update()).stream(Modes::CUSTOM), 0);
    for read in 0..500 {
        let EventKind::Custom(_, tick) = stream.next().await.unwrap().kind else { panic!("not a tick") };
        assert_eq!(tick.get::<Tick>().unwrap().0, read);
        tokio::time::sleep(SECOND).await;
        sent += ran().len();
        assert!(sent <= read + 65, "{sent} sent, {read} read");
    }
    assert_eq!(stream.outcome().await?.status, Status::Done);
    assert_eq!(sent + ran().len(), 1000);
    Ok(())
}
