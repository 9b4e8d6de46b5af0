use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deep_harness::async_trait;
use deep_harness::backend::{
    BackendErrorKind, BackendResult, CommandLimits, CommandPrefix, DiskBackend, Edit,
};
use deep_harness::backend::{Execution, Files, Sandbox, SandboxBackend, ShellBackend};

use super::{Bench, HOLDER, until};

#[tokio::test]
async fn a_broken_prefix_says_why() {
    let bench = Bench::new();
    let cases = [
        (CommandPrefix::new([""; 0]), "is empty"),
        (CommandPrefix::new([bench.path("missing")]), "cannot run"),
        (CommandPrefix::new(["sh", "-c", "echo no such container >&2; exit 1"]), "no such container"),
        (CommandPrefix::new(["sh", "-c", "\"$0\" </dev/null"]), "reads its input"),
        (CommandPrefix::new(["env"]).folder(bench.path("absent").to_str().unwrap()), "absent"),
    ];
    for (prefix, cause) in cases {
        let error = prefix.start().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_far_side_stops_a_command_even_if_its_input_never_closes() {
    let bench = Bench::new();
    // A pipe that is open for writing too never ends.
    let stuck = r#"mkfifo "$0$$"; exec 3<&0; cat <&3 >"$0$$" & exec "$@" <>"$0$$""#;
    let prefix = CommandPrefix::new(["sh", "-c", stuck, bench.path("line").to_str().unwrap()]);
    let files = Files::outside_run(prefix.folder(bench.workspace.to_str().unwrap()).start().await.unwrap());
    assert!(files.execute(&format!("{HOLDER}; wait"), Duration::from_secs(2)).await.unwrap().timed_out);
    until(|| !bench.is_held()).await;
}

/// A sandbox of a user's own, where someone else adds a line to a file just after it is downloaded.
struct Contested {
    shell: Files,
    file: PathBuf,
    rivals: AtomicUsize,
}

#[async_trait]
impl Sandbox for Contested {
    async fn execute(&self, command: &str, limits: CommandLimits) -> BackendResult<Execution> {
        self.shell.execute(command, limits.timeout).await
    }

    async fn upload(&self, path: &str, bytes: Vec<u8>) -> BackendResult<()> {
        Ok(fs::write(path, bytes)?)
    }

    async fn download(&self, path: &str, _: u64) -> BackendResult<Vec<u8>> {
        let bytes = fs::read(path)?;
        if self.rivals.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok() {
            fs::write(&self.file, [&bytes[..], b"+"].concat())?;
        }
        Ok(bytes)
    }
}

#[tokio::test]
async fn an_edit_does_not_lose_the_change_of_another_process() {
    for (rivals, outcome, text) in [(2, Ok(1), "new++"), (99, Err(BackendErrorKind::Conflict), "old++++++++")]
    {
        let bench = Bench::new();
        fs::write(bench.path("a"), "old").unwrap();
        let shell = Files::outside_run(ShellBackend::new(DiskBackend::new(&bench.workspace).unwrap()));
        let sandbox = Contested { shell, file: bench.path("a"), rivals: rivals.into() };
        let files = Files::outside_run(SandboxBackend::start(sandbox).await.unwrap());
        assert_eq!(files.edit("/a", &Edit::new("old", "new")).await.map_err(|error| error.kind()), outcome);
        assert_eq!(fs::read_to_string(bench.path("a")).unwrap(), text);
        assert_eq!(fs::read_dir(&bench.workspace).unwrap().count(), 1, "a draft was left behind");
    }
}
