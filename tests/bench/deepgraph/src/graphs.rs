//! The workloads on plain graphs.

use deepgraph::checkpoint::Sqlite;
use deepgraph::graph::{END, Graph, List, NodeError, Result, START, State, StateGraph, Target};
use deepgraph::harness::Messages;
use deepgraph::models::Message;
use graph_bench::{Measured, RECURSION_LIMIT, text, timed};

#[derive(Clone, Default, State)]
struct Counter {
    count: u64,
}

pub(crate) async fn counting(n: u64, db: Option<&str>) -> Measured {
    let graph = StateGraph::<Counter>::new()
        .node("step", |counter, _| async move { Ok(Counter::update().count(counter.count + 1)) })
        .edge(START, "step")
        .branch("step", ["step", END], move |counter| if counter.count < n { "step" } else { END })
        .compile()?;
    let (input, sqlite) = (
        Counter::update().count(0),
        match db {
            Some(db) => Some(Sqlite::open(db).await?),
            None => None,
        },
    );
    let run = match &sqlite {
        Some(sqlite) => graph.with_checkpointer(sqlite.clone()).thread("t").run(input),
        None => graph.run(input),
    };
    let measured = timed(async { Ok(run.recursion_limit(RECURSION_LIMIT).await?.state.count) }).await;
    if let Some(sqlite) = sqlite {
        sqlite.close().await?;
    }
    measured
}

#[derive(Clone, Default, State)]
struct Items {
    #[reducer(append)]
    items: List<u64>,
}

pub(crate) async fn fanout(n: u64) -> Measured {
    const WORK: Target<u64> = Target::new("work");
    let graph = StateGraph::<Items>::new()
        .worker(&WORK, |number, _, _| async move { Ok(Items::update().items([number])) })
        .branch(START, ["work"], move |_| (0..n).map(|number| WORK.send(number)).collect::<Vec<_>>())
        .compile()?;
    timed(async { Ok(graph.run(Items::update()).await?.state.items.iter().sum()) }).await
}

#[derive(Clone, Default, State)]
struct Chat {
    #[reducer(with = Messages)]
    messages: List<Message>,
}

fn chat_graph(texts: Vec<String>, sqlite: &Sqlite) -> Result<Graph<Chat>> {
    let n = texts.len();
    let graph =
        StateGraph::<Chat>::new()
            .node("say", move |chat, _| {
                let index = chat.messages.len();
                let message =
                    texts.get(index).map(|text| Message::assistant(text).with_id(index.to_string()));
                async move {
                    Ok(Chat::update().messages(message.ok_or_else(|| NodeError::msg("no text is left"))?))
                }
            })
            .edge(START, "say")
            .branch("say", ["say", END], move |chat| if chat.messages.len() < n { "say" } else { END });
    Ok(graph.compile()?.with_checkpointer(sqlite.clone()))
}

pub(crate) async fn chat(n: u64, db: &str) -> Measured {
    let sqlite = Sqlite::open(db).await?;
    let run = chat_graph((0..n).map(text).collect(), &sqlite)?.thread("t").run(Chat::update());
    let measured =
        timed(async { Ok(run.recursion_limit(RECURSION_LIMIT).await?.state.messages.len() as u64) }).await;
    sqlite.close().await?;
    measured
}

pub(crate) async fn reopen(n: u64, db: &str) -> Measured {
    chat(n, db).await?;
    let sqlite = Sqlite::open(db).await?;
    let thread = chat_graph(Vec::new(), &sqlite)?.thread("t");
    let measured = timed(async { Ok(thread.state().await?.state.messages.len() as u64) }).await;
    sqlite.close().await?;
    measured
}
