//! What the targets share. Each writes its own first inputs as it starts, so these always have today's format.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use graph_checkpoint::Memory;
use graph_core::reducer::MapEdits;
use graph_core::*;
use tokio::runtime::{Builder, Runtime};

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    RUNTIME.block_on(work)
}

pub fn seed(target: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    std::fs::create_dir_all(&folder).unwrap();
    for (index, input) in inputs.into_iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{index}")), input).unwrap();
    }
}

#[derive(Clone, Default, State)]
pub struct Notes {
    pub title: Text,
    #[reducer(append)]
    log: List<Text>,
    #[reducer(merge)]
    files: Map<u8>,
}

/// A graph whose thread has each kind of entry: a journal, a parallel step, a payload, a subgraph and a question.
pub fn thread(memory: &Memory) -> Thread<Notes> {
    const WORKER: Target<u8> = Target::new("w");
    static GRAPH: LazyLock<Graph<Notes>> = LazyLock::new(|| {
        let child = StateGraph::<Notes>::new().edge(START, "ask").node("ask", |_, context| async move {
            Ok(Notes::update().log([context.interrupt::<Text>("?")?]))
        });
        let graph = StateGraph::<Notes>::new()
            .node("first", |_: Arc<Notes>, context| async move {
                let text = context.once("x", |_| async { Ok("a long result, ".repeat(5)) }).await?;
                Ok(Notes::update().log([text]).files([("a", 1)]))
            })
            .worker(&WORKER, |size, _, _| async move {
                Ok(Notes::update().title("t").files(MapEdits::new().put("b", size).remove("a")))
            })
            .subgraph("sub", &child.compile().unwrap())
            .edge(START, "first")
            .edge("first", "sub")
            .branch("first", ["w"], |_| WORKER.send(2));
        graph
            .migration(Migration::to(1).rename("old", "log").retype_items("log", |text: Text| Ok(text)))
            .compile()
            .unwrap()
    });
    GRAPH.clone().with_checkpointer(memory.clone()).thread("t")
}

/// That thread when it is paused, and when it is done.
pub async fn recorded() -> [Memory; 2] {
    let both = [Memory::new(), Memory::new()];
    for memory in &both {
        thread(memory).run(Notes::update().log(["in"])).await.unwrap();
    }
    thread(&both[1]).answer("yes").await.unwrap();
    both
}

pub async fn export(memory: &Memory, thread: &ThreadId) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Archive::new(memory.clone()).export(thread).await?.write_to(&mut bytes).await.map(|()| bytes)
}
