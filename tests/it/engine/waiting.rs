//! Sleeps, deadlines and signals, on a virtual clock.

use graph_core::housekeeping::{ExportedThread, Keep};
use graph_core::storage::{Due, now_ms};
use graph_core::wire::{JsonGraph, Start};
use tokio::sync::Notify;

use super::support::*;

const DAY: Duration = Duration::from_hours(24);
const DAY_MS: u64 = 86_400_000;

async fn sleeps(doc: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    context.sleep(DAY).await?;
    logs(doc, context).await
}

/// Logs the signal `pay`, or "late" after three days.
async fn is_paid(_: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    let payment: Option<String> = context.wait_for_signal_until("pay", 3 * DAY).await?;
    Ok(Doc::update().log([payment.unwrap_or("late".into())]))
}

async fn takes(_: Arc<Doc>, context: Context) -> NodeResult<DocUpdate> {
    Ok(Doc::update().log(context.take_signals::<Text>("note").await?))
}

fn saved(graph: StateGraph<Doc>) -> (Graph<Doc>, Thread<Doc>, Archive) {
    let memory = Memory::new();
    let graph = graph.name("graph").compile().unwrap().with_checkpointer(memory.clone());
    (graph.clone(), graph.thread("t"), Archive::new(memory))
}

/// How each run ended.
async fn run_due(graph: &Graph<Doc>) -> Vec<Status> {
    let woken = graph.run_due().await.unwrap();
    assert!(woken.errors.is_empty(), "{woken:?}");
    woken.threads.into_iter().map(|(_, status)| status).collect()
}

async fn log(thread: &Thread<Doc>) -> List<Text> {
    thread.state().await.unwrap().state.log
}

#[tokio::test]
async fn a_sleep_in_a_nested_graph_ends_the_run_and_is_woken_on_time() -> Result<()> {
    let clock = VirtualClock::start();
    let (graph, thread, archive) = saved(around(only(Node::new("n", sleeps))));
    let (outcome, until) = (thread.run(Doc::update()).await?, now_ms() + DAY_MS);
    assert!(outcome.is_waiting() && !outcome.is_paused() && outcome.interrupts.is_empty());
    let [wait] = &outcome.waits[..] else { panic!("{outcome:?}") };
    assert_eq!((wait.source.path(), &*wait.node, wait.until_ms), (vec!["sub".into()], "n", Some(until)));
    assert_eq!(archive.state("t").await?.waits, outcome.waits);
    thread.replay().assert_same().await;
    ran();
    fails(thread.answer(1).await, ErrorKind::UnknownInterrupt, &["no pending question"]);

    clock.advance_to(until - 1);
    fails(thread.wake().await, ErrorKind::NotDue, &["`t`"]);
    assert_eq!((run_due(&graph).await, thread.runs().await?.len()), (vec![], 1));
    assert_eq!(thread.resume().await?.waits, outcome.waits, "a resume does not start the sleep again");
    assert_eq!(graph.next_due().await?, Some(Due::new(until, "t")));

    clock.advance_to(until);
    assert_eq!(run_due(&graph).await, [Status::Done]);
    assert_eq!((ran(), graph.next_due().await?), (["n", "after"].map(String::from).into(), None));
    drop(clock);
    assert!(thread.replay().assert_same().await.is_done, "by the real clock it would still sleep");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_not_saved_sleeps_in_place_and_cannot_wait_for_a_signal() -> Result<()> {
    let start = tokio::time::Instant::now();
    assert_eq!(run(only(Node::new("n", sleeps))).await?.log, ["n"]);
    assert!(start.elapsed() >= DAY);
    fails(run(only(Node::new("n", is_paid))).await, ErrorKind::NoCheckpointer, &[]);
    assert!(run(only(Node::new("n", takes))).await?.log.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_node_that_drops_the_error_of_a_sleep_fails_and_one_that_joins_it_does_not() -> Result<()> {
    async fn charge(context: &Context) -> NodeResult<()> {
        context.once("charge", |_| async { Ok(_ = mark("charge")) }).await
    }
    async fn returns(_: Arc<Doc>, context: Context) -> NodeResult<()> {
        _ = context.sleep(DAY).await;
        Ok(())
    }
    async fn charges(_: Arc<Doc>, context: Context) -> NodeResult<()> {
        _ = context.sleep(DAY).await;
        charge(&context).await
    }
    async fn joins(_: Arc<Doc>, context: Context) -> NodeResult<()> {
        let (first, second, charged) =
            tokio::join!(context.sleep(DAY), context.sleep(2 * DAY), charge(&context));
        first.and(second).and(charged)
    }
    for node in [Node::new("n", returns), Node::new("n", charges)] {
        fails(saved(only(node)).1.run(Doc::update()).await, ErrorKind::Node, &["`sleep`", "`delay`"]);
    }
    assert!(ran().is_empty());
    assert_eq!(saved(only(Node::new("n", joins))).1.run(Doc::update()).await?.waits.len(), 2);
    assert_eq!(ran(), ["charge"]);
    Ok(())
}

#[tokio::test]
async fn a_signal_or_a_time_whichever_was_first() -> Result<()> {
    let clock = VirtualClock::start();
    let (graph, _, archive) = saved(only(Node::new("n", is_paid)));
    let threads = ["early", "in time", "too late", "never"].map(|id| graph.thread(id));
    assert!(threads[0].signal("pay", "early").key("k").await?);
    for thread in &threads {
        assert_eq!(thread.run(Doc::update()).await?.is_waiting(), thread.id().as_str() != "early");
    }
    assert!(!threads[0].signal("pay", "again").key("k").await?);
    clock.advance_to(now_ms() + DAY_MS);
    threads[1].signal("pay", "in time").await?;
    // Nobody wakes them until after the deadline.
    clock.advance(3 * DAY);
    threads[2].signal("pay", "too late").await?;
    assert_eq!(run_due(&graph).await, [Status::Done; 3]);
    for (thread, (logged, unread)) in
        threads.iter().zip([("early", 0), ("in time", 0), ("late", 1), ("late", 0)])
    {
        assert_eq!(log(thread).await, [logged]);
        assert_eq!(archive.unread(thread.id(), "pay").await?.len(), unread);
        assert!(thread.replay().assert_same().await.is_done);
    }
    Ok(())
}

#[tokio::test]
async fn a_signal_that_comes_as_the_run_pauses_makes_the_thread_due() -> Result<()> {
    let archive = Arc::new(std::sync::OnceLock::<Archive>::new());
    let pausing = with!([archive], async |doc, context: Context| {
        let waited = is_paid(doc, context).await;
        archive.get().unwrap().signal("t", "pay", "just then").key("k").await?;
        waited
    });
    let (graph, thread, opened) = saved(only(Node::new("n", pausing)));
    archive.set(opened).unwrap();
    assert!(thread.run(Doc::update()).await?.is_waiting());
    assert_eq!(run_due(&graph).await, [Status::Done]);
    assert_eq!(log(&thread).await, ["just then"]);
    Ok(())
}

#[tokio::test]
async fn a_wake_that_dies_with_the_signal_taken_is_still_due() -> Result<()> {
    let stuck = Arc::new(Notify::new());
    let node = with!([stuck], async |_, context: Context| {
        let payment: String = context.wait_for_signal("pay").await?;
        if mark("paid") <= 2 {
            stuck.notify_one();
            std::future::pending::<()>().await;
        }
        Ok(Doc::update().log([payment]))
    });
    let (graph, thread, _) = saved(only(Node::new("n", node)));
    thread.run(Doc::update()).await?;
    assert_eq!(graph.next_due().await?, None);
    thread.signal("pay", "first").await?;
    for _ in 0..2 {
        let beside = async {
            stuck.notified().await;
            assert_eq!(run_due(&graph).await, [], "another caller leaves it alone");
        };
        tokio::select! {
            woken = graph.run_due().into_future() => panic!("{woken:?}"),
            () = beside => {}
        }
    }
    thread.signal("pay", "second").await?;
    assert_eq!(run_due(&graph).await, [Status::Done]);
    assert_eq!(log(&thread).await, ["first"]);
    Ok(())
}

#[tokio::test]
async fn any_run_that_dies_after_a_wait_is_saved_is_woken() -> Result<()> {
    let (clock, stuck) = (VirtualClock::start(), Arc::new(Notify::new()));
    let hang = with!([stuck], async |_, _: Context| {
        if mark("hang") == 1 {
            stuck.notify_one();
            std::future::pending::<()>().await;
        }
        Ok(())
    });
    let graph = StateGraph::new().node("a", sleeps).node("b", hang).edge(START, "a").edge(START, "b");
    let (graph, thread, _) = saved(graph);
    tokio::select! {
        ended = thread.run(Doc::update()).into_future() => panic!("{:?}", ended.err()),
        () = stuck.notified() => {}
    }
    clock.advance_to(now_ms() + DAY_MS);
    assert_eq!(run_due(&graph).await, [Status::Done]);

    // A plain resume, which dies once it has taken the signal.
    let node = with!([stuck], async |_, context: Context| {
        context.wait_for_signal::<u8>("pay").await?;
        if mark("paid") == 1 {
            stuck.notify_one();
            std::future::pending::<()>().await;
        }
        Ok(())
    });
    let (graph, thread, _) = saved(only(Node::new("n", node)));
    thread.run(Doc::update()).await?;
    thread.signal("pay", 1).await?;
    tokio::select! {
        ended = thread.resume().into_future() => panic!("{:?}", ended.err()),
        () = stuck.notified() => {}
    }
    assert_eq!(run_due(&graph).await, [Status::Done]);
    Ok(())
}

#[tokio::test]
async fn callers_share_many_threads_and_leave_other_graphs_alone() -> Result<()> {
    let (clock, memory) = (VirtualClock::start(), Memory::new());
    let build =
        |name| only(Node::new("n", sleeps)).name(name).compile().unwrap().with_checkpointer(memory.clone());
    let (graph, other) = (build("ours"), build("theirs"));
    other.thread("theirs").run(Doc::update()).await?;
    for id in 0..300 {
        graph.thread(id.to_string()).run(Doc::update()).await?;
    }
    clock.advance_to(now_ms() + DAY_MS);
    let (a, b) = tokio::join!(run_due(&graph), run_due(&graph));
    assert_eq!((a.len() + b.len(), ran().len()), (300, 300));
    assert_eq!(Archive::new(memory).due(None, 9).await?, [Due::new(now_ms(), "theirs")]);
    Ok(())
}

#[tokio::test]
async fn bad_signals_are_refused_or_set_aside_and_hooks_see_the_rest() -> Result<()> {
    let graph = only(Node::new("n", is_paid)).admit(|admission| match admission {
        Admission::Signal(_, value) if *value == "forbidden" => Err("no".into()),
        Admission::Signal(name, value) if *value == "secret" => {
            *value = json!(format!("*** for {name}"));
            Ok(())
        }
        _ => Ok(()),
    });
    let (graph, thread, archive) = saved(graph);
    thread.run(Doc::update()).await?;
    fails(thread.signal("pay", "forbidden").await, ErrorKind::Refused, &[]);
    fails(thread.signal("a\0b", 1).await, ErrorKind::InvalidUpdate, &["name"]);
    fails(thread.signal("pay", 1).key("").await, ErrorKind::InvalidUpdate, &["key"]);
    fails(thread.signal("pay", "x".repeat(1 << 20)).await, ErrorKind::Encode, &["1 MiB"]);
    fails(archive.signal("typo", "pay", 1).await, ErrorKind::UnknownThread, &["`typo`"]);
    assert_eq!(archive.inbox("t").await?, []);

    thread.signal("pay", 7).key("k").await?;
    assert_eq!((run_due(&graph).await, run_due(&graph).await), (vec![Status::Waiting], vec![]));
    assert!(thread.state().await?.waits[0].refused.as_ref().unwrap().contains("integer `7`"));
    assert!(thread.signal("pay", "secret").key("k").await?, "the sender can correct it");
    assert_eq!(thread.wake().await?.state.log, ["*** for pay"]);
    Ok(())
}

#[tokio::test]
async fn a_signal_that_was_sent_without_the_graph_passes_its_hooks_when_it_is_taken() -> Result<()> {
    let graph = around(only(Node::new("n", is_paid))).admit(|admission| match admission {
        Admission::Signal(_, value) if *value == "forbidden" => Err("not that".into()),
        Admission::Signal(_, value) => {
            *value = json!(format!("{} bytes", value.to_string().len()));
            Ok(())
        }
        _ => Ok(()),
    });
    let (graph, thread, archive) = saved(graph);
    thread.run(Doc::update()).await?;
    archive.signal("t", "pay", "forbidden").await?;
    assert!(thread.wake().await?.waits[0].refused.as_ref().unwrap().contains("not that"));
    archive.signal("t", "pay", "secret").key("k").await?;
    assert_eq!(thread.wake().await?.state.log, ["before", "8 bytes", "after"]);
    let bodies: Vec<_> = archive.inbox("t").await?.into_iter().map(|signal| signal.body).collect();
    assert_eq!(bodies, [r#""8 bytes""#]);
    assert!(!archive.signal("t", "pay", "secret").key("k").await?);

    // The hooks see each signal once.
    graph.thread("other").signal("pay", "secret").await?;
    assert_eq!(graph.thread("other").run(Doc::update()).await?.state.log, ["before", "8 bytes", "after"]);
    Ok(())
}

#[tokio::test]
async fn a_question_gets_its_default_at_its_deadline_and_no_answer_after_it() -> Result<()> {
    let clock = VirtualClock::start();
    let ask = async |_, context: Context| {
        Ok(Doc::update().log([context.interrupt_until("ok?", DAY, "no".to_owned())?]))
    };
    let (graph, thread, _) = saved(around(only(Node::new("n", ask))));
    let (answered, deadline) = (graph.thread("answered"), now_ms() + DAY_MS);
    answered.run(Doc::update()).await?;
    let outcome = thread.run(Doc::update()).await?;
    assert!(outcome.is_paused() && outcome.waits.is_empty());
    assert_eq!(outcome.interrupts[0].default_answer::<String>()?.as_deref(), Some("no"));

    clock.advance(SECOND);
    assert_eq!(answered.answer("yes").await?.state.log, ["before", "yes", "after"]);
    fails(thread.answer(1).await, ErrorKind::InvalidAnswer, &[]);
    assert_eq!(thread.state().await?.interrupts[0].deadline_ms, Some(deadline));
    clock.advance_to(deadline);
    fails(thread.answer("yes").await, ErrorKind::UnknownInterrupt, &["past its deadline"]);
    assert_eq!(run_due(&graph).await, [Status::Done]);
    assert_eq!(thread.replay().assert_same().await.state.log, ["before", "no", "after"]);
    Ok(())
}

#[tokio::test]
async fn a_default_that_is_not_accepted_leaves_a_plain_question() -> Result<()> {
    let ask = async |_, context: Context| {
        let check = |count: &u32| if *count > 0 { Ok(()) } else { Err("too few".into()) };
        Ok(Doc::update()
            .count(context.with_deadline(Duration::ZERO, 0, || context.interrupt_checked("n?", check))?))
    };
    let (graph, thread, _) = saved(only(Node::new("n", ask)));
    thread.run(Doc::update()).await?;
    assert_eq!(graph.run_due().await?.errors[0].kind(), ErrorKind::InvalidAnswer);
    assert_eq!((graph.next_due().await?, thread.answer(2).await?.state.count), (None, 2));
    Ok(())
}

#[tokio::test]
async fn parallel_tasks_wait_apart_and_each_signal_goes_to_one() -> Result<()> {
    let clock = VirtualClock::start();
    let nodes =
        [Node::new("a", is_paid), Node::new("b", is_paid), Node::new("c", sleeps), Node::new("d", asks)];
    let graph = nodes.into_iter().fold(StateGraph::new(), StateGraph::add_node);
    let (graph, thread, _) =
        saved(["a", "b", "c", "d"].into_iter().fold(graph, |graph, to| graph.edge(START, to)));
    let outcome = thread.run(Doc::update()).await?;
    assert_eq!((outcome.status, outcome.waits.len(), outcome.interrupts.len()), (Status::Paused, 3, 1));
    thread.signal("pay", "one").await?;
    // Its commit has not landed when `b` looks.
    assert_eq!(thread.wake().save_only_at_exit().await?.next, ["b", "c", "d"]);
    assert!(thread.answer("yes").await?.is_waiting());
    for status in [Status::Waiting, Status::Done] {
        clock.advance_to(graph.next_due().await?.unwrap().at_ms);
        assert_eq!(run_due(&graph).await, [status]);
    }
    assert_eq!(thread.replay().assert_same().await.state.log, ["one", "late", "c", "yes"]);
    Ok(())
}

#[tokio::test]
async fn a_task_that_starts_again_takes_what_it_took_before() -> Result<()> {
    let node = async |_, context: Context| {
        let first: Vec<String> = context.take_signals("note").await?;
        let _: bool = context.interrupt(&first)?;
        let second: Vec<String> = context.take_signals("note").await?;
        if mark("n") == 1 {
            return Err("once".into());
        }
        Ok(Doc::update().log([format!("{first:?} {second:?}")]))
    };
    let (_, thread, archive) = saved(chain([("n", Node::new("n", node)), ("z", Node::new("z", takes))]));
    thread.run(Doc::update()).await?;
    thread.signal("note", "a").await?;
    thread.signal("note", "b").await?;
    assert_eq!(archive.next_due().await?, None);
    fails(thread.answer(true).await, ErrorKind::Node, &["once"]);
    thread.signal("note", "c").await?;
    assert_eq!(thread.resume().await?.state.log, [r#"[] ["a", "b"]"#, "c"]);
    thread.signal("note", "d").await?;
    assert!(thread.replay().assert_same().await.is_done);
    assert_eq!(archive.unread("t", "note").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn input_and_edits_end_a_wait_and_a_fork_waits_anew_for_its_own_signal() -> Result<()> {
    let (graph, thread, archive) = saved(only(Node::new("n", is_paid)));
    thread.run(Doc::update()).await?;
    let at = before(&thread, "n").await;
    thread.signal("pay", "original").await?;
    thread.fork(&at, Doc::update()).to_thread("fork").await?;
    archive.copy("t", "copy").await?;
    assert_eq!(run_due(&graph).await, [Status::Done]);
    assert!(graph.thread("fork").resume().await?.is_waiting());
    assert_eq!(graph.thread("copy").resume().await?.state.log, ["original"]);
    assert!(thread.rerun(&at).await?.is_waiting(), "the signal was used on the other branch");

    thread.update(Doc::update()).as_node("n").await?;
    graph.thread("fork").run(Doc::update()).interrupt_before(["n"]).await?;
    assert_eq!(archive.due(None, 9).await?, []);
    Ok(())
}

#[tokio::test]
async fn housekeeping_moves_restores_and_removes_waits_and_signals() -> Result<()> {
    let build = || chain([("n", Node::new("n", is_paid)), ("z", Node::new("z", is_paid))]);
    let (graph, thread, archive) = saved(build());
    thread.run(Doc::update()).await?;
    thread.signal("pay", "one").key("1").await?;
    thread.wake().await?;
    archive.roll_back("t", 2).await?;
    assert_eq!(thread.record().await?.unwrap().status, Status::Waiting);
    assert_eq!(run_due(&graph).await, [Status::Waiting]);
    thread.resume().await?;
    thread.signal("pay", "two").await?;

    archive.prune(Keep::last(1)).await?;
    let bodies: Vec<_> = archive.inbox("t").await?.into_iter().map(|signal| signal.body).collect();
    assert_eq!(bodies, [r#""two""#, "null"]);
    let mut export = Vec::new();
    archive.export("t").await?.write_to(&mut export).await?;
    archive.delete("t").await?;
    assert_eq!((archive.inbox("t").await?, archive.next_due().await?), (vec![], None));

    let (graph, thread, archive) = saved(build());
    archive.import(ExportedThread::read(&export[..])?).await?;
    assert!(!thread.signal("pay", "one").key("1").await?);
    assert_eq!(run_due(&graph).await, [Status::Done]);
    assert_eq!(log(&thread).await, ["one", "two"]);
    graph.thread("never run").signal("pay", 1).await?;
    archive.delete("never run").await
}

#[tokio::test]
async fn json_shows_waits_and_a_stored_wake_counts_once() -> Result<()> {
    let _clock = VirtualClock::start();
    let thread = JsonGraph::from(saved(only(Node::new("n", is_paid))).0).thread("t");
    thread.run(thread.prepare(Start::new().input(json!({}))).await?).await?;
    let (shown, waits) = (
        json!(thread.state().await?),
        json!([{ "node": "n", "until_ms": now_ms() + 3 * DAY_MS, "signal": "pay" }]),
    );
    assert_eq!(
        (&shown["waits"], &shown["tasks"][0]["waits"], &shown["interrupts"]),
        (&waits, &waits, &json!([]))
    );

    fails(thread.prepare(Start::new().wake().input(json!({}))).await, ErrorKind::InvalidUpdate, &["waking"]);
    let stored = json!(thread.prepare(Start::new().wake()).await?);
    let wake = || thread.run(serde_json::from_value(stored.clone()).unwrap());
    thread.signal("pay", json!("paid")).await?;
    assert_eq!(wake().await?.state.to_json()?["log"], json!(["paid"]));
    fails(wake().await, ErrorKind::NotDue, &[]);
    Ok(())
}

#[tokio::test]
async fn a_graph_without_a_name_wakes_no_thread() -> Result<()> {
    let (clock, memory) = (VirtualClock::start(), Memory::new());
    let unnamed = || only(Node::new("n", sleeps)).compile().unwrap().with_checkpointer(memory.clone());
    let thread = unnamed().thread("t");
    thread.run(Doc::update()).await?;
    clock.advance_to(now_ms() + DAY_MS);
    fails(unnamed().run_due().await, ErrorKind::Refused, &["`name`"]);
    assert_eq!(thread.runs().await?.len(), 1);
    Ok(())
}
