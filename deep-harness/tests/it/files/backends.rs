use std::sync::Arc;

use deep_harness::backend::*;
use deep_harness::middleware::Filesystem;
use deep_harness::{Agent, async_trait};
use graph_checkpoint::{Memory, Sqlite};
use graph_core::Update;
use serde_json::json;

use super::{Workspace, delete, glob, grep, ls, play, read, write};
use crate::stage::{codes, one_turn, texts};

async fn passes<B: Backend>(mut fresh: impl FnMut() -> B) {
    let failures = suite::run(|| std::future::ready(fresh())).await;
    assert!(failures.is_empty(), "{failures:#?}");
}

/// Only the required methods. It waits in each, so that races show; a careless one ignores the cap.
struct Minimal {
    inner: MemoryBackend,
    careless: bool,
}

#[async_trait]
impl Backend for Minimal {
    async fn ls(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        self.inner.ls(scope, path).await
    }

    async fn download(&self, scope: &Scope, path: &VirtualPath, max: u64) -> BackendResult<Vec<u8>> {
        self.inner.download(scope, path, if self.careless { u64::MAX } else { max }).await
    }

    async fn upload(&self, scope: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()> {
        tokio::task::yield_now().await;
        self.inner.upload(scope, path, bytes).await
    }

    async fn delete(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<()> {
        self.inner.delete(scope, path).await
    }
}

#[tokio::test]
async fn every_backend_passes_the_suite() {
    passes(StateBackend::new).await;
    passes(MemoryBackend::new).await;
    passes(|| StoreBackend::new(["files"]).with_store(Memory::new())).await;
    passes(|| Minimal { inner: MemoryBackend::new(), careless: false }).await;
    let routed = || CompositeBackend::new(MemoryBackend::new()).route("/src", MemoryBackend::new()).unwrap();
    passes(|| routed().route("/src/deep", StateBackend::new()).unwrap()).await;
    let mut kept = Vec::new();
    passes(|| kept.push_mut(Workspace::with(&[])).backend()).await;

    let folder = tempfile::tempdir().unwrap();
    let (sqlite, mut namespaces) = (Sqlite::open(folder.path().join("store.db")).await.unwrap(), 0..);
    passes(|| StoreBackend::new(namespaces.next().map(|n| n.to_string())).with_store(sqlite.clone())).await;
}

#[tokio::test]
async fn the_suite_catches_a_faulty_backend() {
    let failures = suite::run(|| async { Minimal { inner: MemoryBackend::new(), careless: true } }).await;
    assert!(matches!(&failures[..], [only] if only.starts_with("a_whole_read_has_a_cap")), "{failures:#?}");
}

#[tokio::test]
async fn routes_take_whole_segments_and_cover_what_is_under_them() {
    let (default, inner) = (MemoryBackend::new(), MemoryBackend::new());
    Files::outside_run(default.clone()).write("/a/mem/covered", "needle").await.unwrap();
    let backend = CompositeBackend::new(default.clone()).route("/a/mem/", inner.clone()).unwrap();
    assert!(backend.clone().route("a/mem", MemoryBackend::new()).is_err());
    let (codes, texts) = play(
        Filesystem::new(backend),
        [
            write("/a/mem/x", "needle"),
            write("/a/memo", "needle"),
            ls("/a"),
            glob("a/*/*", "/"),
            grep("needle", "/a"),
            read("/a/mem/covered"),
            delete("/a"),
            write("/a", "x"),
        ],
    )
    .await;
    assert_eq!(texts[2..5], ["/a/mem/\n/a/memo", "/a/mem/x", "/a/mem/x\n  1: needle\n/a/memo\n  1: needle"]);
    assert!(texts[5].contains("/a/mem/covered: no such file"), "{texts:?}");
    assert_eq!(codes[6..], [super::DENIED, "TOOL_ERROR"]);
    assert!(Files::outside_run(inner).exists("/x").await.unwrap());
    assert!(Files::outside_run(default).exists("/a/memo").await.unwrap());
}

#[test]
fn a_composite_is_in_the_state_only_if_all_its_parts_are() {
    let composite = CompositeBackend::new(StateBackend::new());
    assert!(composite.is_in_state());
    assert!(!composite.route("/a", MemoryBackend::new()).unwrap().is_in_state());
}

#[tokio::test]
async fn a_store_outlives_threads_and_keeps_namespaces_apart() {
    struct User(&'static str);
    let store = Memory::new();
    let run = async |user, call| {
        let backend = StoreBackend::per_run(|context| Ok(vec![context.get::<User>()?.0.to_owned()]));
        let agent = Agent::builder(one_turn([call])).middleware(Filesystem::new(backend)).build().unwrap();
        let graph = agent.into_graph().with_store(store.clone());
        graph.run(Agent::input("go")).provide(User(user)).await.unwrap().state
    };
    run("foo", write("/tea.md", "green")).await;
    assert_eq!(texts(&run("foo", read("/tea.md")).await), ["1\tgreen"]);
    assert_eq!(codes(&run("foobar", read("/tea.md")).await), ["TOOL_ERROR"]);
    let outside = Files::outside_run(StoreBackend::new(["foo"]).with_store(store));
    assert_eq!(outside.read_text("/tea.md", 100).await.unwrap(), "green");
}

#[tokio::test]
async fn state_files_are_readable_json_and_need_a_run() {
    let (text, binary) = (FileData::from("你好"), FileData::from(vec![0xFF, 0]));
    assert_eq!(json!([text, binary]), json!(["你好", { "base64": "/wA=" }]));
    assert_eq!(serde_json::from_value::<FileData>(json!(binary)).unwrap(), binary);

    let model = one_turn([write("/new", "n"), delete("/old")]);
    let agent = Agent::builder(model).middleware(Filesystem::new(StateBackend::new()));
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    let given = Update::new().write(&FILES, [("/old/a", text), ("/kept", binary)]);
    let state = thread.run(Agent::input("go").and(given)).await.unwrap().state;
    assert_eq!(json!(state.get(&FILES).unwrap()), json!({ "/kept": { "base64": "/wA=" }, "/new": "n" }));

    let error = Files::outside_run(StateBackend::new()).exists("/").await.unwrap_err();
    assert_eq!(error.kind(), BackendErrorKind::Unsupported);
    assert_eq!(serde_json::from_value::<BackendError>(json!(error)).unwrap(), error);
}

#[tokio::test]
async fn edits_from_several_threads_all_apply() {
    let workspace = Workspace::with(&[]);
    let backends: [Arc<dyn Backend>; 3] = [
        Arc::new(workspace.backend()),
        Arc::new(MemoryBackend::new()),
        Arc::new(StoreBackend::new(["files"]).with_store(Memory::new())),
    ];
    for backend in backends {
        let files = Files::outside_run(backend);
        files.write("/log", "|").await.unwrap();
        let append = || async {
            for _ in 0..25 {
                files.edit("/log", &Edit::new("|", "x|")).await.unwrap();
            }
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| runtime().block_on(append())))));
        assert_eq!(files.read_text("/log", 1000).await.unwrap().len(), 101);
    }
}
