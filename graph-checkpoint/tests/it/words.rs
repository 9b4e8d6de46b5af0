//! Searching messages by their words, which gives the same results on every checkpointer.

use std::sync::Arc;

use graph_checkpoint::Memory;
use graph_core::housekeeping::{ExportedThread, Keep, MessageSearch};
use graph_core::{
    Archive, Checkpointer, Context, END, ErrorKind, List, NodeResult, Result, START, State, StateGraph,
    Thread,
};
use serde_json::{Value, json};

#[derive(Clone, Default, State)]
pub(crate) struct Chat {
    #[reducer(append)]
    messages: List<Value>,
}

fn message(role: &str, text: &str) -> ChatUpdate {
    Chat::update().messages([json!({ "role": role, "content": text, "id": "m-42" })])
}

async fn ask(_: Arc<Chat>, context: Context) -> NodeResult<ChatUpdate> {
    Ok(message("tool", &context.interrupt::<String>("what else?")?))
}

/// After "delegate", a subgraph says "platypus", and then each of two answers.
fn thread(database: &(impl Checkpointer + Clone), id: &str) -> Result<Thread<Chat>> {
    let inner = StateGraph::<Chat>::new()
        .node("find", |_, _| async { Ok(message("assistant", "platypus")) })
        .node("ask", ask)
        .node("again", ask);
    let inner = inner.edge(START, "find").edge("find", "ask").edge("ask", "again").compile()?;
    let graph = StateGraph::<Chat>::new()
        .node("reply", |_, _| async { Ok(message("assistant", "noted")) })
        .subgraph("inner", &inner)
        .edge(START, "reply")
        .branch("reply", ["inner", END], |chat| {
            if chat.messages.iter().any(|said| said["content"] == "delegate") { "inner" } else { END }
        });
    Ok(graph.compile()?.with_checkpointer(database.clone()).thread(id))
}

pub(crate) async fn say(database: &(impl Checkpointer + Clone), id: &str, text: &str) -> Result<()> {
    thread(database, id)?.run(message("user", text)).await.map(drop)
}

pub(crate) struct Searcher(Archive, MessageSearch);

impl Searcher {
    pub(crate) fn on(database: &(impl Checkpointer + Clone)) -> Self {
        let archive = Archive::new(database.clone());
        Self(archive.clone(), MessageSearch::new(&archive))
    }

    /// The ids of the threads, sorted.
    pub(crate) async fn ids(&self, text: &str) -> String {
        let found = self.1.find(text, self.0.search().await.unwrap()).await.unwrap();
        let mut ids: Vec<_> = found.iter().map(|found| found.record.id.as_str()).collect();
        ids.sort_unstable();
        ids.join(" ")
    }

    /// With the matches in brackets.
    async fn excerpt(&self, text: &str) -> String {
        let found = self.1.find(text, self.0.search().await.unwrap()).await.unwrap();
        let excerpt = self.1.excerpt(&found[0]).await.unwrap().unwrap();
        let parts = excerpt.parts.into_iter();
        parts.map(|(part, is_match)| if is_match { format!("[{part}]") } else { part }).collect()
    }
}

/// `writer` saves the threads, and one search through each of the `readers` must follow it.
pub(crate) async fn check<D: Checkpointer + Clone>(writer: &D, readers: &[&D]) -> Result<()> {
    let searchers: Vec<_> = readers.iter().map(|reader| Searcher::on(*reader)).collect();
    let expect = async |cases: &[(&str, &str)]| {
        for (number, searcher) in searchers.iter().enumerate() {
            for (text, ids) in cases {
                assert_eq!(searcher.ids(text).await, *ids, "{text:?} by reader {number}");
            }
        }
    };
    let archive = Archive::new(writer.clone());
    say(writer, "a", "The budget comes first").await?;
    say(writer, "a", "Plan the Zürich quarterly budget review").await?;
    say(writer, "b-42", "A budget of 420 for the Straße, OR not").await?;
    say(writer, "c", "明日は東京タワーへ行く。예산을 확인").await?;
    say(writer, "c", "The answer is 42").await?;
    archive.merge_metadata("c", [("team".into(), json!("Sales")), ("user_id".into(), json!("u-7"))]).await?;
    expect(&[
        ("zürich budget", "a"),
        ("BUDGET zuri", "a"),
        ("zu\u{308}rich", "a"),
        ("first quarterly", "a"),
        ("budget", "a b-42"),
        ("udget", ""),
        ("strasse", "b-42"),
        ("42", "c"),
        ("b-42", "b-42"),
        ("7", ""),
        ("sales answer", "c"),
        ("東京", "c"),
        ("京", "c"),
        ("ﾀﾜｰ", "c"),
        ("京都", ""),
        ("예산", "c"),
        ("budget OR", "b-42"),
        ("NOT budget", "a b-42"),
        ("\"zürich* -(budget:*) & '\\\0", "a"),
        ("*", ""),
    ])
    .await;
    for searcher in &searchers {
        assert_eq!(searcher.excerpt("budget zur").await, "Plan the [Zürich] quarterly [budget] review");
        assert_eq!(searcher.excerpt("東京タ").await, "明日は[東京タ]ワーへ行く。예산을 확인");
    }

    say(writer, "a", "walrus").await?;
    expect(&[("walrus zürich", "a")]).await;
    let newest = archive.state("a").await?.checkpoint.id;
    archive.fork("a", &newest, "fork", []).await?;
    let mut export = Vec::new();
    archive.export("c").await?.write_to(&mut export).await?;
    archive.roll_back("a", 3).await?;
    say(writer, "c", "heron").await?;
    expect(&[("walrus", "fork"), ("zürich", "a fork"), ("heron", "c")]).await;
    archive.prune(Keep::last(1)).thread("a").await?;
    archive.delete("fork").await?;
    archive.delete("c").await?;
    archive.import(ExportedThread::read(&export[..])?).await?;
    expect(&[("walrus", ""), ("zürich first", "a"), ("heron", ""), ("42", "c")]).await;

    say(writer, "d", "delegate").await?;
    expect(&[("platypus", "d"), ("otter", "")]).await;
    thread(writer, "d")?.answer("otter").await?;
    expect(&[("platypus otter", "d")]).await;

    // More distinct words than one passage, or one transaction, takes.
    let long: String = (0..9000).map(|number| format!("w{number:x>30} ")).collect();
    say(writer, "e", &format!("alpha {long}omega {}", "z".repeat(5000))).await?;
    expect(&[("alpha omega", "e")]).await;
    assert!(searchers[0].excerpt("omega").await.starts_with("…[omega] zzz"));
    Ok(())
}

#[tokio::test]
async fn in_memory() -> Result<()> {
    let memory = Memory::new();
    check(&memory, &[&memory]).await?;
    let search = MessageSearch::new(&Archive::new(memory));
    assert_eq!(search.find(&"word ".repeat(51), Vec::new()).await.unwrap_err().kind(), ErrorKind::Refused);
    Ok(())
}

#[tokio::test]
async fn escapes_are_read_in_json_text_and_nowhere_else() -> Result<()> {
    let memory = Memory::new();
    for (id, result) in
        [("a", r#"{"say": "\"one\"\nwalrus", "in": ["Z\u00fcrich"]}"#), ("b", r#"[1] "C:\new""#)]
    {
        thread(&memory, id)?.run(message("tool", result)).await?;
    }
    let searcher = Searcher::on(&memory);
    for (text, ids) in [("say walrus zurich", "a"), ("nwalrus", ""), ("new", "b")] {
        assert_eq!(searcher.ids(text).await, ids, "{text}");
    }
    Ok(())
}
