//! Full and read-only disks.
#![cfg(unix)]

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use std::{env, io};

use super::support::*;

/// Set in the test's second process, to the folder that has a small file system of its own.
const SMALL_DISK: &str = "DEEPGRAPH_TEST_SMALL_DISK";
const DISK_BYTES: u64 = 16 << 20;
const NOBODY: u32 = 65534;

fn bubblewrap() -> Command {
    let mut command = Command::new("bwrap");
    command.args(["--die-with-parent", "--dev-bind", "/", "/"]);
    command
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_run_on_a_full_disk_fails_clearly_and_resumes_later_under_bubblewrap() {
    if let Some(disk) = env::var_os(SMALL_DISK) {
        return fill_and_free(disk.as_ref()).await;
    }
    let (folder, mut command) = (tempfile::tempdir().unwrap(), bubblewrap());
    command.args(["--size", &DISK_BYTES.to_string(), "--tmpfs"]).arg(folder.path());
    command.arg(env::current_exe().unwrap()).args(["--ignored", "a_run_on_a_full_disk"]);
    let output = command.env(SMALL_DISK, folder.path()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    let told: Vec<_> = printed.lines().filter(|line| !line.starts_with("task ")).collect();
    assert!(output.status.success() && printed.contains("1 passed"), "{}", told.join("\n"));
}

/// Fills the disk but for `free` bytes, until the file is dropped.
fn ballast(disk: &Path, free: u64) -> File {
    let mut file = tempfile::tempfile_in(disk).unwrap();
    let error = io::copy(&mut io::Read::take(io::repeat(1), 2 * DISK_BYTES), &mut file).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    file.set_len(file.metadata().unwrap().len() - free).unwrap();
    file
}

async fn fill_and_free(disk: &Path) {
    for workload in Workload::ALL {
        let expected = unbroken(workload).await;
        // From no room for the file's first page to room for some steps.
        for free in [0, 4, 16, 36, 64, 120, 200].map(|kilobytes| kilobytes << 10) {
            let folder = tempfile::tempdir_in(disk).unwrap();
            let (path, full) = (folder.path().join("runs.db"), ballast(disk, free));
            for _ in 0..2 {
                Worker::start(workload, &path, "t").fails(&["runs.db", "space", "(Storage)"]);
            }
            drop(full);
            Worker::start(workload, &path, "t").succeeds();
            assert_eq!(ending(&path, "t").await, expected, "with {free} bytes free");
        }

        // A program that lives on need not open the file again.
        let folder = tempfile::tempdir_in(disk).unwrap();
        let sqlite = Sqlite::open(folder.path().join("runs.db")).await.unwrap();
        let full = ballast(disk, 100 << 10);
        let error = workload.finish(sqlite.clone(), "t").await.unwrap_err().to_string();
        assert!(error.contains("disk is full") && error.contains("then resume"), "{error}");
        let archive = Archive::new(sqlite.clone());
        assert_ne!(ending_in(&archive, "t").await.unwrap(), expected);
        drop(full);
        workload.finish(sqlite.clone(), "t").await.unwrap();
        assert_eq!(ending_in(&archive, "t").await.unwrap(), expected);
        assert_sound(&sqlite).await;
        sqlite.close().await.unwrap();
    }
}

fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let mut all: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    all.sort();
    all
}

/// `worker` starts a process that cannot write the file, which holds a finished loop.
async fn is_read_but_not_written(path: &Path, worker: impl Fn() -> Command) {
    let before = contents(path.parent().unwrap());
    Worker::start_by(worker(), Workload::Loop, path, "other").fails(&["runs.db", "permissions", "(Storage)"]);
    let values = format!("values {}", json!(unbroken(Workload::Loop).await.values));
    assert!(Worker::start_by(worker(), "read", path, "t").succeeds().lines.contains(&values));
    assert!(contents(path.parent().unwrap()) == before, "the folder was changed");
}

#[tokio::test]
async fn a_file_or_folder_without_write_permission_is_read_but_not_written() {
    let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    // Permissions do not bind root, and another user may not reach the build folder.
    let tools = tempfile::tempdir().unwrap();
    let program = tools.path().join("graph-worker");
    assert!(Command::new("cp").arg(WORKER).arg(&program).status().unwrap().success());
    set_mode(tools.path(), 0o755);
    let worker = || {
        let mut command = Command::new(&program);
        if fs::metadata(&program).unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    for (file_mode, folder_mode) in [(0o444, 0o777), (0o444, 0o555), (0o666, 0o555)] {
        // These characters mean something in the URI that SQLite is given.
        let folder = tempfile::Builder::new().prefix("a b?c#d%41").tempdir().unwrap();
        let path = folder.path().join("runs.db");
        Worker::start(Workload::Loop, &path, "t").succeeds();
        set_mode(&path, file_mode);
        set_mode(folder.path(), folder_mode);
        is_read_but_not_written(&path, worker).await;
        set_mode(folder.path(), 0o700);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_read_only_disk_is_read_but_not_written_under_bubblewrap() {
    for has_log in [false, true] {
        let (folder, path) = scratch();
        // A process that is killed leaves the newest commits in the log beside the file.
        let mut holder = has_log.then(|| Worker::start("gate", &path, "held"));
        assert!(holder.iter_mut().all(|holder| holder.reaches("task")));
        Worker::start(Workload::Loop, &path, "t").succeeds();
        drop(holder);
        assert_eq!(folder.path().join("runs.db-wal").exists(), has_log);
        let worker = || {
            let mut command = bubblewrap();
            command.arg("--ro-bind").args([folder.path(); 2]).arg(WORKER);
            command
        };
        is_read_but_not_written(&path, worker).await;
    }
}
