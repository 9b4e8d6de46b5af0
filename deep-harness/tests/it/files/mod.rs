//! Backends, file tools, permissions and eviction.

mod backends;
#[cfg(unix)]
mod disk;
mod encodings;
mod eviction;
mod large_trees;
mod output;
#[cfg(unix)]
mod permissions;
#[cfg(unix)]
mod privacy;
#[cfg(unix)]
mod properties;
#[cfg(unix)]
mod protected;
#[cfg(unix)]
mod reach;
mod searching;
mod stale;
mod store;
mod text;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use deep_harness::Agent;
use deep_harness::backend::DiskBackend;
use deep_harness::middleware::Filesystem;
use serde_json::{Value, json};

use crate::stage::{codes, one_turn, texts};

const DENIED: &str = deep_harness::ToolError::PERMISSION_DENIED;

/// A folder to be a root, with room beside it for what is outside.
struct Workspace(tempfile::TempDir);

impl Workspace {
    fn with(files: &[(&str, &str)]) -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        fs::create_dir(workspace.path("")).unwrap();
        for (path, text) in files {
            fs::create_dir_all(workspace.path(path).parent().unwrap()).unwrap();
            fs::write(workspace.path(path), text).unwrap();
        }
        workspace
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join("workspace").join(relative)
    }

    fn text(&self, relative: &str) -> Option<String> {
        fs::read_to_string(self.path(relative)).ok()
    }

    #[cfg(unix)]
    fn link(&self, relative: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
        self
    }

    fn backend(&self) -> DiskBackend {
        DiskBackend::new(self.path("")).unwrap()
    }
}

/// Makes the calls in one turn, and gives each result's code and text.
async fn play<const N: usize>(files: Filesystem, calls: [(&str, Value); N]) -> (Vec<String>, Vec<String>) {
    let agent = Agent::builder(one_turn(calls)).middleware(files).build().unwrap();
    let state = agent.run(Agent::input("go")).await.unwrap().state;
    assert_eq!(Agent::answer(&state).as_deref(), Some("done"));
    (codes(&state), texts(&state))
}

fn ls(path: &str) -> (&'static str, Value) {
    ("ls", json!({ "path": path }))
}

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({ "file_path": path }))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({ "file_path": path, "content": content }))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({ "file_path": path, "old_string": old, "new_string": new }))
}

fn delete(path: &str) -> (&'static str, Value) {
    ("delete", json!({ "file_path": path }))
}

fn glob(pattern: &str, path: &str) -> (&'static str, Value) {
    ("glob", json!({ "pattern": pattern, "path": path }))
}

fn grep(pattern: &str, path: &str) -> (&'static str, Value) {
    ("grep", json!({ "pattern": pattern, "path": path, "output_mode": "content" }))
}
