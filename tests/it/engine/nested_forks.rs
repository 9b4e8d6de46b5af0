//! What a fork inside a nested graph keeps of the work around that graph.

use super::support::*;

/// Does work once, asks, and does work again.
fn errand(name: &'static str) -> Graph<Doc> {
    let works = move |step: &'static str| {
        Node::new(step, move |_: Arc<Doc>, context: Context| async move {
            context.once("work", |_| async { Ok(mark(&format!("{name}.{step}"))) }).await.map(drop)
        })
    };
    let ask = Node::new("ask", move |_, context: Context| async move {
        Ok(Doc::update().log([context.interrupt::<String>(name)?]))
    });
    chain([("x", works("x")), ("ask", ask), ("y", works("y"))]).name(name).compile().unwrap()
}

/// Goes back to before `y` of the newest graph `name`, and on from there.
async fn go_back(graph: &Graph<Doc>, name: &'static str, how: &str) -> Result<(Thread<Doc>, Outcome<Doc>)> {
    let thread = graph.thread("t");
    let nested = thread.nested().await?;
    let inner = thread.inside(&errand(name), nested.iter().rfind(|it| it.path() == [name]).unwrap());
    let at = before(&inner, "y").await;
    ran();
    let outcome = match how {
        "rerun" => thread.rerun(&at).await?,
        "fork" => inner.fork(&at, Doc::update()).await.map(|_| thread.resume())?.await?,
        _ => inner.fork(&at, Doc::update()).to_thread(how).await.map(|_| graph.thread(how).resume())?.await?,
    };
    Ok((graph.thread(if how == "new" { how } else { "t" }), outcome))
}

fn questions(outcome: &Outcome<Doc>) -> Vec<String> {
    outcome.interrupts.iter().map(|asked| asked.question().unwrap()).collect()
}

#[tokio::test]
async fn an_earlier_graph_stays_finished_and_a_later_one_runs_again() -> Result<()> {
    let all_three = Node::new("n", |_, context: Context| async move {
        let mut log = Vec::new();
        for name in ["first", "second", "third"] {
            log.extend(context.run(&errand(name), Doc::update()).await?.log.iter().cloned());
        }
        Ok(Doc::update().log(log))
    });
    let graph = only(all_three).compile()?.with_checkpointer(Memory::new());
    graph.thread("t").run(Doc::update()).await?;
    for answer in ["1", "2", "3"] {
        graph.thread("t").answer(answer).await?;
    }
    for how in ["new", "fork", "rerun"] {
        let (thread, outcome) = go_back(&graph, "second", how).await?;
        assert_eq!(ran(), ["second.y", "third.x"], "{how}");
        assert_eq!(questions(&outcome), ["third"]);
        assert_eq!(thread.answer(how).await?.state.log, ["1", "2", how]);
        thread.replay().assert_same().await;
    }
    Ok(())
}

#[tokio::test]
async fn a_graph_that_ran_beside_it_stays_finished() -> Result<()> {
    for name in ["a", "b"] {
        let both = Node::new("n", |_, context: Context| async move {
            let [a, b] = ["a", "b"].map(|name| context.run(&errand(name), Doc::update()));
            let (a, b) = tokio::join!(a, b);
            Ok(Doc::update().log(a?.log).log(b?.log))
        });
        let graph = only(both).compile()?.with_checkpointer(Memory::new());
        let asked = graph.thread("t").run(Doc::update()).await?.interrupts;
        graph
            .thread("t")
            .answer_each(asked.iter().map(|asked| (&asked.id, asked.source.path().concat())))
            .await?;
        assert_eq!(go_back(&graph, name, "rerun").await?.1.state.log, ["a", "b"]);
        assert_eq!(ran(), [format!("{name}.y")]);
    }
    Ok(())
}

#[tokio::test]
async fn an_unfinished_task_beside_it_keeps_its_work_and_answers() -> Result<()> {
    for how in ["new", "fork", "rerun"] {
        let sibling = |_, context: Context| async move {
            context.once("pay", |_| async { Ok(mark("pay")) }).await?;
            let own: String = context.interrupt("own")?;
            let log = context.run(&errand("other"), Doc::update()).await?.log;
            Ok(Doc::update().log([own]).log(log).log([context.interrupt::<String>("last")?]))
        };
        let graph = StateGraph::new().subgraph("a", &errand("a")).node("b", sibling);
        let graph = graph.edge(START, "a").edge(START, "b").compile()?.with_checkpointer(Memory::new());
        let asked = graph.thread("t").run(Doc::update()).await?.interrupts;
        graph.thread("t").answer_each([(&asked[0].id, "1"), (&asked[1].id, "2")]).await?;
        graph.thread("t").answer("3").await?;

        let (thread, outcome) = go_back(&graph, "a", how).await?;
        assert_eq!(ran(), ["a.y"], "{how}");
        assert_eq!(questions(&outcome), ["last"]);
        assert_eq!(thread.answer("4").await?.state.log, ["1", "2", "3", "4"]);
    }
    Ok(())
}
