//! Error handlers, and the defaults of a graph's nodes.

use graph_checkpoint::sim::{CrashTest, World};
use serde::{Deserialize, Serialize};

use super::recorded::langgraph;
use super::support::*;

async fn down(_: Arc<Doc>, context: Context) -> NodeResult<()> {
    mark(context.node());
    Err("down".into())
}

fn logged(failure: &NodeFailure, context: &Context) -> Command<Doc> {
    Command::new(Doc::update().log([format!("{}: {}", context.node(), failure.error.message())]))
}

/// An edge, a branch and a join lead on from `ship`.
fn shipping(ship: Node<Doc>) -> StateGraph<Doc> {
    let graph = chain([("bill", node("bill")), ("ship", ship), ("by_edge", node("by_edge"))]);
    let graph =
        ["by_branch", "by_join", "sorry"].into_iter().fold(graph, |graph, name| graph.node(name, logs));
    graph.join(["bill", "ship"], "by_join").branch("ship", ["by_branch"], |_| "by_branch")
}

fn failing_twice() -> Node<Doc> {
    Node::new("ship", down).retry(Retry::attempts(2))
}

#[tokio::test(start_paused = true)]
async fn a_handler_takes_the_place_of_the_node_and_of_its_routes() -> Result<()> {
    for (case, goto) in [("ends", None), ("routes_on", Some("sorry"))] {
        let ship = failing_twice().on_error(move |failure, _, context| async move {
            mark("handler");
            Ok(logged(&failure, &context).goto(goto))
        });
        let thread = thread(shipping(ship));
        let log = thread.run(Doc::update()).await?.state.log;
        assert_eq!(json!({ "log": log, "ran": ran() }), langgraph("error_handlers")[case]);

        thread.replay().assert_same().await;
        assert_eq!(ran()[..2], ["bill", "handler"]);
        thread.fork(&before(&thread, "ship").await, Doc::update()).await?;
        assert_eq!(thread.resume().await?.state.log, log);
        assert_eq!(ran()[..3], ["ship", "ship", "handler"]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn after_a_handler_has_failed_only_the_handler_runs_again() -> Result<()> {
    let thread = thread(shipping(failing_twice().on_error(|_, _, _| async {
        if mark("handler") == 1 {
            Err("the bank is closed".into())
        } else {
            Ok(Doc::update().log(["refunded"]))
        }
    })));
    fails(thread.run(Doc::update()).await, ErrorKind::Node, &["node `ship`", "the bank is closed"]);
    mark("resume");
    let log = thread.resume().await?.state.log;
    assert_eq!(json!({ "log": log, "ran": ran() }), langgraph("error_handlers")["fails_itself"]);
    Ok(())
}

#[tokio::test]
async fn a_workers_handler_gets_the_payload_and_the_other_tasks_follow_the_edges() -> Result<()> {
    const WORK: Target<String> = Target::new("work");
    let graph = |titles: [&'static str; 2]| {
        let work = Node::worker(&WORK, |title, _, _| async move {
            if title == "bad" { Err("down".into()) } else { Ok(Doc::update().log([title])) }
        });
        let work = work.on_error(|failure, _, _| async move {
            assert!(failure.payload(&Target::<String>::new("other")).is_none());
            Ok(Doc::update().log([format!("skipped {}", failure.payload(&WORK).unwrap())]))
        });
        let graph = StateGraph::new().add_node(work).node("after", logs).edge("work", "after");
        graph.branch(START, [WORK], move |_| titles.map(|title| WORK.send(title.into())))
    };
    let log = run(graph(["good", "bad"])).await?.log;
    assert_eq!(json!({ "log": log, "ran": ran() }), langgraph("error_handlers")["worker"]);
    assert_eq!(run(graph(["bad", "bad"])).await?.log, ["skipped bad"; 2]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn defaults_reach_handlers_but_not_nested_nodes_nor_those_with_their_own() -> Result<()> {
    let defaults = NodeDefaults::new().retry(Retry::attempts(2)).on_error(|failure, _, context| async move {
        if mark("handler") == 1 {
            return Err("the bank is closed".into());
        }
        let next = [("a", "b"), ("b", "sub")].into_iter().find(|(from, _)| *from == context.node());
        Ok(logged(&failure, &context).goto(next.map(|(_, to)| to)))
    });
    let child = chain([("inner", Node::new("inner", down))]).compile()?;
    let graph = chain([("a", Node::new("a", down))])
        .node_defaults(defaults)
        .add_node(Node::new("b", down).retry(Retry::attempts(3)))
        .subgraph("sub", &child);
    let log = run(graph).await?.log;
    assert_eq!(json!({ "log": log, "ran": ran() }), langgraph("defaults"));

    let hasty = || NodeDefaults::new().idle_timeout(SECOND);
    fails(run(only(Node::new("n", dawdles)).node_defaults(hasty())).await, ErrorKind::Timeout, &["idle"]);
    run(only(Node::new("n", dawdles).timeout(90 * SECOND)).node_defaults(hasty())).await.map(drop)
}

#[derive(Debug, Serialize, Deserialize)]
struct Declined(u32);

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("declined")
    }
}

impl std::error::Error for Declined {}

/// The node journals, asks and runs a graph that asks, and then fails. Its handler does all three too.
fn eventful(effect: impl Fn(&str) + Clone + Send + Sync + 'static) -> StateGraph<Doc> {
    let child = only(Node::new("n", |_, context| async move {
        Ok(Doc::update().log([context.interrupt::<String>("inside")?]))
    }));
    let child = child.compile().unwrap();
    let work = with!([child, effect], async |name: &'static str, context: Context| {
        let act = |_| async {
            effect(name);
            Ok(())
        };
        context.once("act", act).await?;
        context.interrupt::<String>(name)?;
        NodeResult::Ok(context.run(&child, Doc::update()).await?.log)
    });
    let ship = Node::new(
        "ship",
        with!([work], async |_, context| {
            work("reserve", context).await?;
            Err::<(), _>(Declined(51).into())
        }),
    );
    let refund = with!([work], async |failure: NodeFailure, _, context| {
        let code = failure.error.find::<Declined>().unwrap().0;
        Ok(Command::new(Doc::update().count(code).log(work("refund", context).await?)).goto("sorry"))
    });
    let slow = Node::new("slow", |_, _| async {
        tokio::time::sleep(SECOND).await;
        Ok(Doc::update().log(["slow"]))
    });
    let graph = shipping(ship.keep_error::<Declined>().on_error(refund));
    around(graph.add_node(slow).edge("bill", "slow"))
}

#[tokio::test(start_paused = true)]
async fn a_node_and_its_handler_can_both_pause() -> Result<()> {
    let thread = thread(eventful(|name| _ = mark(name)));
    let mut outcome = thread.run(Doc::update()).await?;
    for question in ["reserve", "inside", "refund", "inside"] {
        let asked: Vec<String> = outcome.interrupts.iter().map(|asked| asked.question().unwrap()).collect();
        assert_eq!(asked, [question]);
        thread.replay().assert_same().await;
        outcome = thread.answer("yes").await?;
    }
    assert_eq!(outcome.state.log, ["before", "bill", "yes", "slow", "sorry", "after"]);
    assert_eq!(outcome.state.count, 51 + 4);
    assert!(thread.replay().assert_same().await.is_done);
    assert_eq!(
        ran().into_iter().filter(|it| it.starts_with("re")).collect::<Vec<_>>(),
        ["reserve", "refund"]
    );
    Ok(())
}

#[test]
fn a_kill_at_any_commit_changes_nothing() {
    let build = |world: &World| {
        let world = world.clone();
        eventful(move |name| world.effect(name)).compile()
    };
    assert_eq!(CrashTest::new(build, Doc::update()).answers(["yes"; 4]).orders(1).assert_passes().effects, 2);
}

#[tokio::test(start_paused = true)]
async fn a_kill_inside_the_handler_does_not_run_the_node_again() -> Result<()> {
    let thread = thread(shipping(failing_twice().on_error(|failure, _, context| async move {
        if mark("handler") == 1 {
            std::future::pending::<()>().await;
        }
        Ok(logged(&failure, &context))
    })));
    assert!(tokio::time::timeout(60 * SECOND, thread.run(Doc::update())).await.is_err());
    assert_eq!(thread.resume().await?.state.log, ["bill", "ship: down"]);
    assert_eq!(ran(), ["bill", "ship", "ship", "handler", "handler"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn panics_and_timeouts_are_handled_but_a_fault_of_the_storage_is_not() -> Result<()> {
    let handled = |node: Node<Doc>| {
        only(node.on_error(|failure, _, _| async move {
            Ok(Doc::update().title(format!("{:?}", failure.error.kind())))
        }))
    };
    assert_eq!(run(handled(Node::new("n", dawdles).timeout(SECOND))).await?.title, "Timeout");
    let panics = Node::new("n", |doc: Arc<Doc>, _| async move { Ok(Doc::update().count(1 / doc.count)) });
    assert_eq!(run(handled(panics)).await?.title, "Panic");
    let no_disk =
        Node::new("n", |_, _| async { Err::<(), _>(Error::new(ErrorKind::Storage, "no disk").into()) });
    fails(run(handled(no_disk)).await, ErrorKind::Storage, &[]);
    Ok(())
}

#[tokio::test]
async fn a_command_from_a_graph_that_the_handler_runs_takes_the_place_of_the_routes_too() -> Result<()> {
    let hands_off =
        Node::new("n", |_, _| async { Ok(Command::<Doc>::to_parent::<Doc>(Doc::update()).goto("sorry")) });
    let child = only(hands_off).compile()?;
    let handler =
        with!([child], async |_, _, context: Context| context.run(&child, Doc::update()).await.map(drop));
    assert_eq!(run(shipping(Node::new("ship", down).on_error(handler))).await?.log, ["bill", "sorry"]);
    Ok(())
}

#[tokio::test]
async fn an_update_after_a_handler_keeps_its_route_unless_it_names_a_node() -> Result<()> {
    let ship = Node::new("ship", down)
        .on_error(|failure, _, context| async move { Ok(logged(&failure, &context).goto("sorry")) });
    let thread = thread(shipping(ship).interrupt_before(["sorry"]));
    assert!(thread.run(Doc::update()).await?.is_paused());
    let paused = thread.state().await?.checkpoint.id;
    assert_eq!(thread.update(Doc::update().log(["note"])).await?.next, ["sorry"]);
    thread.fork(&paused, Doc::update().log(["fork"])).await?;
    for note in ["one", "two"] {
        assert_eq!(thread.update(Doc::update().log([note])).await?.next, ["sorry"]);
    }
    assert_eq!(thread.resume().await?.state.log, ["bill", "ship: down", "fork", "one", "two", "sorry"]);
    thread.replay().assert_same().await;

    thread.fork(&paused, Doc::update()).await?;
    assert_eq!(thread.update(Doc::update()).as_node("ship").await?.next, ["by_branch", "by_edge", "by_join"]);
    Ok(())
}
