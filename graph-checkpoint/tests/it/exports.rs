//! Exports that format 1 wrote, of a thread with every kind of change and note. Users have such files, and the same
//! entries in their databases, so these are never written again.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use graph_checkpoint::Memory;
use graph_core::housekeeping::{ExportedThread, Keep};
use graph_core::reducer::{Identified, ListEdits, MapEdits};
use graph_core::*;
use serde::{Deserialize, Serialize};

const WHOLE: &str = "export-1.jsonl";
const PRUNED: &str = "export-1-pruned.jsonl";

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "fixtures", name].iter().collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Card {
    id: String,
    text: String,
}

impl Identified for Card {
    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn set_id(&mut self, id: String) {
        self.id = id;
    }
}

fn card(id: &str, text: &str) -> Card {
    Card { id: id.into(), text: text.into() }
}

#[derive(Clone, Default, State)]
struct Board {
    title: Text,
    #[reducer(sum)]
    points: u32,
    #[reducer(merge)]
    tags: Map<u8>,
    #[reducer(by_id)]
    cards: List<Card>,
    #[reducer(append)]
    log: List<Text>,
}

const SCORE: Target<u32> = Target::new("score");
/// When the fixtures were written. Each task logs its time, so the log shows which work was done again.
const THEN: &str = "then";
const NOW: &str = "now";

fn logs(name: &'static str, time: &'static str) -> Node<Board> {
    Node::new(name, move |_, _| async move { Ok(Board::update().log([format!("{name} {time}")])) })
}

async fn edit(_: Arc<Board>, _: Context) -> NodeResult<BoardUpdate> {
    let cards = ListEdits::new().put(card("1", "edited")).remove("2").put(card("3", "added"));
    Ok(Board::update().tags(MapEdits::new().remove("old").put("new", 2)).cards(cards))
}

async fn ask(context: Context, time: &str) -> NodeResult<BoardUpdate> {
    let read = context.record("read", |_| async { Ok(format!("read {time}")) }).await?;
    let (first, second) = (context.interrupt::<String>("first?")?, context.interrupt::<String>("second?")?);
    Ok(Board::update().log([read, first, second]))
}

/// Fails in the fixtures, after it has paid.
async fn pay(context: Context, time: &str) -> NodeResult<BoardUpdate> {
    let paid = Effect::new("pay").request(&5);
    let paid = context.once(paid, |_| async { Ok(format!("paid {time}")) }).await?;
    context.save_partial(&Board::update().log([paid.as_str()])).await?;
    context.add_usage([("tries", 1)]);
    let send =
        |_| async { if time == THEN { Err(NodeError::msg("no line")) } else { Ok(format!("sent {time}")) } };
    Ok(Board::update().log([paid, context.record("send", send).await?]))
}

/// After `edit` comes one step with a question in a subgraph, a failure and two results. `last` waits for all of that.
fn graph(time: &'static str, memory: &Memory) -> Result<Graph<Board>> {
    let review =
        StateGraph::new().add_node(logs("skim", time)).node("ask", move |_, context| ask(context, time));
    let review = review.edge(START, "skim").edge("skim", "ask").compile()?;
    let graph = StateGraph::new()
        .migration(Migration::to(1).rename("heading", "title"))
        .keep_finished_on_new_input()
        .node("edit", edit)
        .subgraph("review", &review)
        .node("pay", move |_, context| pay(context, time))
        .worker(&SCORE, |points, _, _| async move { Ok(Board::update().points(points)) })
        .add_node(logs("file", time))
        .add_node(logs("shelve", time))
        .add_node(logs("joined", time))
        .add_node(logs("last", time).defer())
        .edge(START, "edit")
        .branch("edit", ["score"], |_| [SCORE.send(7)])
        .edge("file", "shelve")
        .join(["edit", "shelve"], "joined")
        .interrupt_before(["edit"]);
    let graph =
        ["review", "pay", "file", "last"].into_iter().fold(graph, |graph, node| graph.edge("edit", node));
    Ok(graph.compile()?.with_checkpointer(memory.clone()))
}

async fn exported(archive: &Archive, thread: &str) -> Result<String> {
    let mut bytes = Vec::new();
    archive.export(thread).await?.write_to(&mut bytes).await?;
    Ok(String::from_utf8(bytes).unwrap())
}

#[tokio::test]
#[ignore = "shows how the fixtures were made, and writes any that is missing"]
async fn write_the_fixtures() -> Result<()> {
    let memory = Memory::new();
    let (archive, thread) = (Archive::new(memory.clone()), graph(THEN, &memory)?.thread("t"));
    let input = Board::update().points(9).tags([("old", 1)]).cards([card("1", ""), card("2", "")]);
    thread.run(input).id("first").thread_metadata("owner", "ada").await?;
    let edited = thread.update(Board::update().title("茶 🦀").overwrite_points(1)).await?.checkpoint.id;
    thread.bookmark("edited", &edited).await?;
    assert!(thread.rerun(&edited).await.is_err() && thread.answer("one").await.is_err());
    archive.copy("t", "copy").await?;
    archive.prune(Keep::last(1)).thread("copy").await?;
    for (name, thread) in [(WHOLE, "t"), (PRUNED, "copy")] {
        if !fixture(name).exists() {
            fs::write(fixture(name), exported(&archive, thread).await?).unwrap();
        }
    }
    Ok(())
}

async fn import(name: &str, archive: &Archive) -> Result<ThreadRecord> {
    let record = archive.import(ExportedThread::read(fs::File::open(fixture(name)).unwrap())?).await?;
    assert_eq!(archive.check().await?.damage, []);
    Ok(record)
}

async fn imported(name: &str, time: &'static str) -> Result<(Graph<Board>, Thread<Board>)> {
    let memory = Memory::new();
    let (record, graph) = (import(name, &Archive::new(memory.clone())).await?, graph(time, &memory)?);
    Ok((graph.clone(), graph.thread(record.id)))
}

#[test]
fn they_hold_every_kind_of_change_and_note() {
    let text = fs::read_to_string(fixture(WHOLE)).unwrap();
    let forms = "set append replace delete put remove finished stopped once partial answers restart \
                 joins held payload version inherits outbox journal attempt ending";
    for form in forms.split(' ') {
        assert!(text.contains(&format!(r#"\"{form}\""#)), "{form}");
    }
}

#[tokio::test]
async fn their_records_are_read_and_nothing_of_them_is_dropped() -> Result<()> {
    let archive = Archive::new(Memory::new());
    let (whole, pruned) = (import(WHOLE, &archive).await?, import(PRUNED, &archive).await?);
    assert_eq!(
        (whole.status, whole.runs, whole.metadata["owner"].as_str()),
        (Status::Failed, 3, Some("ada"))
    );
    assert_eq!((pruned.first_id, pruned.pruned, pruned.revision), (Some(whole.id), true, 1));
    let runs = archive.runs("t").await?;
    assert_eq!((runs[0].id.as_deref(), runs[2].usage.get("tries")), (Some("first"), 1));
    assert!(runs[2].error.as_ref().unwrap().contains("no line"));
    for (name, thread) in [(WHOLE, "t"), (PRUNED, "copy")] {
        let (old, new) = (fs::read_to_string(fixture(name)).unwrap(), exported(&archive, thread).await?);
        let (old, new) = (Vec::from_iter(old.lines()), Vec::from_iter(new.lines()));
        // The last line's checksum covers the first, which names the format.
        assert_eq!(new[0], r#"{"deepgraph_export":4}"#);
        assert_eq!(new[1..new.len() - 1], old[1..old.len() - 1], "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn they_are_resumed_without_repeating_work() -> Result<()> {
    for name in [WHOLE, PRUNED] {
        let (_, thread) = imported(name, NOW).await?;
        assert_eq!(thread.state().await?.interrupts[0].question::<String>()?, "second?");
        let end = thread.answer("two").await?.state;
        assert_eq!(
            Vec::from_iter(end.log.iter().map(Text::as_str)).join(", "),
            "file then, paid then, sent now, skim then, read then, one, two, shelve now, joined now, last now"
        );
        assert_eq!((end.title.as_str(), end.points, end.tags), ("茶 🦀", 8, [("new", 2)].into()));
        assert_eq!(end.cards, [card("1", "edited"), card("3", "added")]);
    }
    Ok(())
}

#[tokio::test]
async fn they_are_forked() -> Result<()> {
    for name in [WHOLE, PRUNED] {
        let (graph, thread) = imported(name, NOW).await?;
        let newest = thread.state().await?.checkpoint.id;
        for (at, id) in [(thread.resolve("edited").await?, "early"), (newest, "late")] {
            thread.fork(&at, Board::update().points(100)).to_thread(id).await?;
            let fork = graph.thread(id);
            fork.resume().await?;
            fork.answer("a").await?;
            let end = fork.answer("b").await?.state;
            assert_eq!((end.points, end.log.len()), (108, 10), "{name} {id}");
            assert!(end.log.iter().all(|line| !line.ends_with(THEN)), "{:?}", end.log);
        }
    }
    Ok(())
}

#[tokio::test]
async fn new_input_keeps_what_the_unfinished_step_had_saved() -> Result<()> {
    let (_, thread) = imported(WHOLE, NOW).await?;
    let state = thread.run(Board::update()).await?.state;
    assert_eq!(state.log, ["file then", "paid then"]);
    assert_eq!(state.points, 8);
    Ok(())
}

#[tokio::test]
async fn the_code_that_wrote_one_replays_it() -> Result<()> {
    let (_, thread) = imported(WHOLE, THEN).await?;
    assert!(!thread.replay().assert_same().await.compared_nothing());
    Ok(())
}
