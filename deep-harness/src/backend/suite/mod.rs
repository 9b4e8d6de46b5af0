//! Checks a backend against the contract of [`Backend`].
//!
//! ```
//! use deep_harness::backend::{MemoryBackend, suite};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let failures = suite::run(|| async { MemoryBackend::new() }).await;
//! assert!(failures.is_empty(), "{failures:#?}");
//! # }
//! ```
//!
//! It makes files only through the trait, so test links, special files and `execute` yourself.

/// Lists a module's checks under the names of their functions.
macro_rules! checks {
    ($($check:ident),+ $(,)?) => {
        pub(super) const CHECKS: &[super::Check] = &[$((stringify!($check), |files| Box::pin($check(files)))),+];
    };
}

mod contents;
mod finding;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use graph_core::{Channels, NodeError, NodeResult, START, StateGraph, Update};

use super::{Backend, BackendErrorKind, BackendResult, Files};

type Check = (&'static str, for<'a> fn(&'a Files) -> BoxFuture<'a, NodeResult<()>>);

/// Only there to turn a deadlock into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs every check, each inside a run and on a new and empty backend from `fresh`. It gives a line for each
/// check that failed, panicked or hung, with its name and what happened.
#[must_use = "the suite does not panic, so assert that there are no failures"]
pub async fn run<B: Backend, F: Future<Output = B>>(mut fresh: impl FnMut() -> F) -> Vec<String> {
    let mut failures = Vec::new();
    for &(name, check) in contents::CHECKS.iter().chain(finding::CHECKS) {
        let backend: Arc<dyn Backend> = Arc::new(fresh().await);
        let graph = backend.channels().into_iter().fold(StateGraph::<Channels>::new(), StateGraph::channel);
        let graph = graph.edge(START, name).node(name, move |state, context| {
            let files = Files::new(backend.clone(), &context, &state);
            async move {
                tokio::time::timeout(PATIENCE, check(&files)).await??;
                Ok(files.into_update())
            }
        });
        let outcome = async { graph.compile()?.run(Update::new()).await }.await;
        failures.extend(outcome.err().map(|error| format!("{name}: {}", error.message())));
    }
    failures
}

#[track_caller]
fn same<A: PartialEq<B> + Debug, B: Debug>(got: A, wanted: B) -> NodeResult<()> {
    let line = std::panic::Location::caller().line();
    if got == wanted {
        Ok(())
    } else {
        Err(NodeError::msg(format!("got {got:?}, not {wanted:?} (line {line})")))
    }
}

#[track_caller]
fn fails<T>(result: BackendResult<T>, kind: BackendErrorKind) -> NodeResult<()> {
    same(result.map(drop).map_err(|error| error.kind()), Err(kind))
}

async fn fill(files: &Files, contents: &[(&str, &str)]) -> NodeResult<()> {
    for (path, text) in contents {
        files.write(path, text).await?;
    }
    Ok(())
}

async fn text(files: &Files, path: &str) -> BackendResult<String> {
    files.read_text(path, 1 << 20).await
}
