//! Content of every kind, to look for in a database's bytes.

use std::sync::Arc;

use graph_checkpoint::EncryptionKey;
use graph_core::housekeeping::Keep;
use graph_core::storage::{Batch, Shape, Signal};
use graph_core::store::Search;
use graph_core::{Archive, Context, NodeResult, Result, START, State, StateGraph, Thread};
use serde_json::json;

use crate::items::{Database, PEER, words};

pub(crate) fn key(byte: u8) -> EncryptionKey {
    EncryptionKey::new([byte; 32])
}

#[derive(Clone, Default, State)]
pub(crate) struct Letter {
    pub text: String,
    picture: String,
}

async fn ask(letter: Arc<Letter>, context: Context) -> NodeResult<LetterUpdate> {
    context.store()?.search(Search::under(&["plain-label"])).await?;
    if letter.text.is_empty() {
        return Err("secret error".into());
    }
    Ok(Letter::update().text(format!("{} {}", letter.text, context.interrupt::<String>("secret question")?)))
}

fn thread(database: &impl Database, id: &str) -> Thread<Letter> {
    let graph = StateGraph::new().node("ask", ask).edge(START, "ask").compile().unwrap();
    graph.with_checkpointer(database.clone()).with_store(database.clone()).thread(id)
}

fn prompt() -> Shape {
    Shape::new(r#""secret prompt""#)
}

/// Long, and stored as an edit of the version before it.
fn draft(version: u8) -> String {
    let lines =
        (0..4000_u16).map(|line| format!("secret picture {}\n", line + u16::from(line < u16::from(version))));
    lines.collect()
}

/// The first vector's number for `tea`, which is 1/√1.25.
pub(crate) const TEA: f32 = 0.894_427_2;

/// What [`fill`] stores, apart from the vector.
pub(crate) const SECRETS: [&str; 10] = [
    "secret input",
    "secret question",
    "secret picture",
    "secret error",
    "secret label",
    "secret prompt",
    "secret signal",
    "secret old item",
    "secret new item",
    "secret read item",
];

/// Leaves the thread `plain-id` paused.
pub(crate) async fn fill(database: &impl Database) -> Result<()> {
    let (store, id) = (database.indexed(words()), "plain-id".into());
    store.put(&["plain-label"], "plain-key", json!("secret old item")).await?;
    store.put(&["plain-label"], "read", json!("secret read item")).await?;
    // Letters that Postgres cannot compress.
    let noise = (0..5000_u64).map(|number| format!("{:x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32));
    let picture = format!("secret picture{}", noise.collect::<String>());
    thread(database, "plain-id").run(Letter::update().text("secret input").picture(picture)).await?;
    for version in 0..7 {
        thread(database, "edited").run(Letter::update().text("a").picture(draft(version))).await?;
    }
    Archive::new(database.clone()).prune(Keep::last(6)).thread("edited").await?;
    assert!(thread(database, "failed").run(Letter::update()).await.is_err());
    store.put(&["plain-label"], "plain-key", json!("secret new item: tea")).await?;
    database.merge_metadata(&id, [("note".into(), json!("secret label"))].into()).await?;
    database.as_wait_store().unwrap().send(&id, Signal::new("plain-name", r#""secret signal""#)).await?;
    let mut batch = Batch::default();
    batch.shapes.push(prompt());
    batch.release = true;
    database.claim(&id, false).await?.commit(batch).await
}

/// Reads all that [`fill`] stored, and changes nothing.
pub(crate) async fn assert_whole(database: &impl Database) -> Result<()> {
    let id = "plain-id".into();
    assert_eq!(Archive::new(database.clone()).check().await?.damage, []);
    let state = thread(database, "plain-id").state().await?.state;
    assert!(state.text == "secret input" && state.picture.starts_with("secret picture"));
    assert!(thread(database, "edited").state().await?.state.picture == draft(6));
    assert_eq!(database.thread(&id).await?.unwrap().metadata["note"], "secret label");
    assert!(database.runs(&"failed".into()).await?[0].error.as_ref().unwrap().contains("secret error"));
    assert_eq!(database.shape(&prompt().digest).await?, Some(prompt()));
    assert_eq!(database.as_wait_store().unwrap().inbox(&id).await?[0].body, r#""secret signal""#);
    assert_eq!(database.kept(&[1, 2]).await?.len(), 2);
    let found = database.indexed(words()).search_by_meaning("tea", Search::all()).await?.remove(0);
    assert!(found.item.value == "secret new item: tea" && found.score > 0.9999, "{found:?}");
    Ok(())
}

/// Which of the [`SECRETS`] are in these bytes, and whether the vector is, in either byte order.
pub(crate) fn readable(bytes: &[u8]) -> (Vec<&'static str>, bool) {
    let secrets = SECRETS.into_iter().filter(|secret| has(bytes, secret)).collect();
    let vector = [[TEA.to_be_bytes(), [0; 4]].concat(), [TEA.to_le_bytes(), [0; 4]].concat()];
    (secrets, bytes.windows(8).any(|window| vector.iter().any(|vector| vector == window)))
}

pub(crate) fn has(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

/// A paused thread of key 1 is answered with no key, another key and its own, as the peer's was.
pub(crate) async fn assert_resumes_as_the_peer<D: Database>(
    open: impl AsyncFn(Option<EncryptionKey>) -> Result<D>,
    bytes: impl AsyncFn() -> Vec<u8>,
) {
    let recorded = &PEER["encryption"];
    for (name, key) in [("no key", None), ("another key", Some(key(2))), ("its key", Some(key(1)))] {
        let text = match open(key).await {
            Ok(database) => {
                Some(thread(&database, "plain-id").answer("secret answer").await.unwrap().state.text)
            }
            Err(error) => {
                assert!(
                    error.kind() == graph_core::ErrorKind::WrongKey && error.message().contains(name),
                    "{error}"
                );
                None
            }
        };
        assert_eq!(json!(text), recorded["resumed"][name], "{name}");
    }
    let bytes = bytes().await;
    for (text, is_readable) in recorded["readable"].as_object().unwrap() {
        assert_eq!(has(&bytes, text), *is_readable == true, "{text}");
    }
}
