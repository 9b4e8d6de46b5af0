//! The state that a run leaves in memory for its thread's next run.

use std::sync::atomic::{AtomicUsize, Ordering};

use graph_core::housekeeping::{ExportedThread, Keep};
use graph_core::reducer::{Append, ById, Identified, Last, ListEdits, Merge, Sum};
use graph_core::wire::JsonGraph;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::support::*;

const LOG: Channel<Append<Text>> = Channel::new("log");
const SCRATCH: Channel<Sum<u32>> = Channel::new("scratch").unsaved();
/// Counts the runs since the last load.
const WARM: Channel<Sum<u32>> = Channel::new("warm").cache();

/// Logs what its run finds, spends one token, and asks if the input is `ask`.
fn graph(saved: impl Checkpointer) -> Graph<Channels> {
    let node = Node::new("n", |state: Arc<Channels>, context: Context| async move {
        let earlier = context.earlier_runs().await?;
        let [all, since] = [&earlier.on_thread, &earlier.since_input].map(|spent| spent.usage.get("tokens"));
        mark(&format!("warm {} scratch {} spent {all} {since}", state.get(&WARM)?, state.get(&SCRATCH)?));
        context.add_usage([("tokens", 1)]);
        if state.get(&LOG)?.last().is_some_and(|input| *input == "ask") {
            context.interrupt::<bool>("Go on?")?;
        }
        Ok(Update::new().write(&WARM, 1_u32).write(&SCRATCH, 1_u32))
    });
    only(node).channel(&LOG).channel(&SCRATCH).channel(&WARM).compile().unwrap().with_checkpointer(saved)
}

fn say(text: &str) -> Update<Channels> {
    Update::new().write(&LOG, [Text::from(text)])
}

/// A thread whose state is large, and was kept.
async fn warm(graph: &Graph<Channels>) -> Result<Thread<Channels>> {
    let thread = graph.thread("t");
    for text in [&"x".repeat(20_000), "a", "b"] {
        thread.run(say(text)).await?;
    }
    assert_eq!(
        ran(),
        ["warm 0 scratch 0 spent 0 0", "warm 0 scratch 0 spent 1 0", "warm 1 scratch 0 spent 2 0"]
    );
    Ok(thread)
}

fn log(state: &Channels) -> String {
    state.get(&LOG).unwrap().iter().skip(1).map(Text::as_str).collect()
}

/// All the states of the thread, newest first, as a server reads them.
async fn shown(graph: &Graph<Channels>, limit: usize) -> Result<Vec<Value>> {
    let thread = JsonGraph::from(graph.clone()).thread("t").lazily();
    let history = thread.history(&Namespace::root(), None, limit).await?;
    history.iter().map(|state| Ok(json!([state, state.lazy.as_ref().unwrap().to_json()?]))).collect()
}

#[tokio::test]
async fn input_and_answers_go_on_from_it_and_read_only_the_end() -> Result<()> {
    let read = Arc::new(AtomicUsize::new(0));
    let thread = warm(&graph(Metered(Memory::new(), read.clone()))).await?;
    read.store(0, Ordering::Relaxed);
    assert!(thread.run(say("ask")).await?.is_paused());
    let tip = thread.answer(true).await?.checkpoint.unwrap();
    assert_eq!(log(&thread.run_from(&tip, say("c")).await?.state), "abaskc");
    assert_eq!(
        ran(),
        ["warm 2 scratch 0 spent 3 0", "warm 2 scratch 0 spent 4 1", "warm 3 scratch 0 spent 5 0"]
    );
    assert!(read.load(Ordering::Relaxed) < 2_000, "{read:?}");
    Ok(())
}

#[tokio::test]
async fn it_is_never_used_after_another_writer() -> Result<()> {
    for (writer, expected) in [
        ("process", "abpz"),
        ("update", "abuz"),
        ("fork", "az"),
        ("rollback", "az"),
        ("prune", "abz"),
        ("delete", "nnz"),
        ("import", "abz"),
    ] {
        let memory = Memory::new();
        let (own, archive) = (graph(memory.clone()), Archive::new(memory.clone()));
        let thread = warm(&own).await?;
        let other = graph(memory.clone()).thread("t");
        match writer {
            "process" => drop(other.run(say("p")).await?),
            "update" => drop(thread.update(say("u")).await?),
            "fork" => drop(thread.fork(&thread.history().await?[3].id, Update::new()).await?),
            "rollback" => archive.roll_back("t", 3).await?,
            "prune" => drop(archive.prune(Keep::last(1)).await?),
            "delete" => {
                archive.delete("t").await?;
                for text in [&"y".repeat(20_000), "n", "n"] {
                    other.run(say(text)).await?;
                }
            }
            _ => {
                let mut export = Vec::new();
                archive.export("t").await?.write_to(&mut export).await?;
                archive.delete("t").await?;
                archive.import(ExportedThread::read(&export[..])?).await?;
            }
        }
        ran();
        assert!(shown(&own, 100).await? == shown(&graph(memory), 100).await?, "{writer}");
        assert_eq!(log(&thread.run(say("z")).await?.state), expected, "{writer}");
        assert!(ran()[0].starts_with("warm 0 "), "{writer}");
    }
    Ok(())
}

#[tokio::test]
async fn a_branch_and_another_database_do_not_use_it() -> Result<()> {
    let first = graph(Memory::new());
    let thread = warm(&first).await?;
    let earlier = thread.history().await?[3].id.clone();
    assert_eq!(log(&thread.run_from(&earlier, say("c")).await?.state), "ac");

    let elsewhere = first.with_checkpointer(Memory::new()).thread("t");
    for text in [&"y".repeat(20_000), "d", "e", "f"] {
        elsewhere.run(say(text)).await?;
    }
    assert_eq!(log(&thread.run(say("z")).await?.state), "acz");
    Ok(())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Ticket {
    id: Option<String>,
    #[serde(skip)]
    is_new: bool,
}

impl Identified for Ticket {
    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn set_id(&mut self, id: String) {
        self.id = Some(id);
    }
}

#[tokio::test]
async fn a_skipped_field_does_not_outlive_its_run_or_that_runs_replay() -> Result<()> {
    const ONE: Channel<Last<Ticket>> = Channel::new("one");
    const LIST: Channel<Append<Ticket>> = Channel::new("list");
    const BY_ID: Channel<ById<Ticket>> = Channel::new("by_id");
    const MAP: Channel<Merge<Ticket>> = Channel::new("map");
    const FOUND: Channel<Sum<usize>> = Channel::new("found");
    let node = Node::new("n", |state: Arc<Channels>, _: Context| async move {
        let lists = state.get(&LIST)?.iter().chain(state.get(&BY_ID)?);
        let all = lists.chain(state.get(&MAP)?.values()).chain([state.get(&ONE)?]);
        let found = all.filter(|ticket| ticket.is_new).count();
        let new = |id: &str| Ticket { id: Some(id.to_owned()), is_new: true };
        let (run, warm) = (state.get(&LOG)?.len(), *state.get(&WARM)?);
        mark(&format!("warm {warm} found {found}"));
        let update = Update::new().write(&WARM, 1_u32).write(&FOUND, found).write(&ONE, new("a"));
        let update = update.write(&LIST, vec![new("a")]).write(&MAP, [(run.to_string().as_str(), new("a"))]);
        let edits = ListEdits::new();
        Ok(match run {
            1 | 2 => update.write(&BY_ID, edits.put(new("a")).put(new("b")).put(new("c"))),
            3 => update.write(&BY_ID, edits.put(new("b")).remove("a")),
            4 => update.write(&BY_ID, edits.put(new("d"))),
            _ => update
                .write(&BY_ID, edits.clear().put(new("e")))
                .overwrite(&MAP, Map::from([("f", new("f"))])),
        })
    });
    let graph = only(node).channel(&LOG).channel(&WARM).channel(&FOUND).channel(&ONE).channel(&LIST);
    let thread = graph.channel(&BY_ID).channel(&MAP).compile()?.with_checkpointer(Memory::new()).thread("t");
    for text in [&"x".repeat(20_000), "2", "3", "4", "5", "6"] {
        assert!(thread.run(say(text)).await?.state.get(&ONE)?.is_new);
    }
    assert_eq!(ran(), [0, 0, 1, 2, 3, 4].map(|warm| format!("warm {warm} found 0")));
    thread.replay().assert_same().await;
    Ok(())
}

#[tokio::test]
async fn recent_states_are_read_from_it_without_the_rest_of_the_thread() -> Result<()> {
    let (memory, read) = (Memory::new(), Arc::new(AtomicUsize::new(0)));
    let own = graph(Metered(memory.clone(), read.clone()));
    warm(&own).await?;
    read.store(0, Ordering::Relaxed);
    let states = shown(&own, 6).await?;
    assert!(read.load(Ordering::Relaxed) < 20_000, "{read:?}");
    assert!(states == shown(&graph(memory), 6).await?);
    Ok(())
}

#[tokio::test]
async fn states_that_are_read_from_it_equal_loaded_ones_whatever_has_changed_since() -> Result<()> {
    const BY_ID: Channel<ById<Card>> = Channel::new("by_id");
    const MAP: Channel<Merge<Text>> = Channel::new("map");
    const HIDDEN: Channel<Append<Text>> = Channel::new("hidden").private();
    let write = |state: Arc<Channels>, context: Context| async move {
        let said = state.get(&LOG)?.last().cloned().unwrap_or_default();
        let (update, edits) = (Update::new().write(&HIDDEN, [said.clone()]), ListEdits::new());
        let card =
            |id: Option<&str>| Card { id: id.map(str::to_owned), text: format!("{:?}", context.task_id()) };
        Ok(match said.as_str() {
            "add" => update.write(&BY_ID, edits.put(card(None)).put(card(None))),
            "put" => update.write(&BY_ID, edits.put(card(Some("a")))),
            "clear" => update.write(&BY_ID, edits.clear()),
            "map" => update.write(&MAP, [("key", Text::from(format!("{:40000}", context.step())))]),
            "cut" => update.overwrite(&LOG, state.get(&LOG)?.iter().take(2).cloned().collect::<List<_>>()),
            _ => update,
        })
    };
    let ask = |state: Arc<Channels>, context: Context| async move {
        if state.get(&LOG)?.last().is_some_and(|said| *said == "ask") {
            context.interrupt::<bool>("Go on?")?;
        }
        Ok(())
    };
    let memory = Memory::new();
    let build = || {
        let graph = StateGraph::new().channel(&LOG).channel(&BY_ID).channel(&MAP).channel(&HIDDEN);
        let graph = graph.node("write", write).node("ask", ask).edge(START, "write").edge(START, "ask");
        graph.compile().unwrap().with_checkpointer(memory.clone())
    };
    let (own, mut random) = (build(), fastrand::Rng::with_seed(7));
    let thread = own.thread("t");
    thread.run(say(&"x".repeat(20_000))).await?;
    for turn in 0..40 {
        let input = say(random.choice(["add", "add", "put", "clear", "map", "cut", "ask", "none"]).unwrap());
        match turn % 10 {
            9 => thread.run_from(&thread.history().await?[3].id, input).await?,
            _ => thread.run(input).await?,
        };
        assert!(shown(&own, 12).await? == shown(&build(), 12).await?, "turn {turn}");
    }
    Ok(())
}
