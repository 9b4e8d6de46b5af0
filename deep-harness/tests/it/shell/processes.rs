//! What commands do when this process is killed, has few files to spare, or shares a folder with others.

use std::path::Path;
use std::process::{Command, Stdio};

use deep_harness::backend::{Edit, Files};
use futures::future::join_all;

use super::{Bench, Kind, run, until};

const WORKSPACE: &str = "DEEP_HARNESS_TEST_WORKSPACE";

/// Runs one of these tests again in a process of its own, where [`own_process`] gives the workspace.
fn again(test: &str, before: &str, workspace: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"{before} exec "$0" --exact shell::processes::{test}"#)]);
    command.arg(std::env::current_exe().unwrap()).env(WORKSPACE, workspace).stdout(Stdio::piped());
    command
}

async fn own_process(kind: Kind) -> Option<Files> {
    let workspace = std::env::var_os(WORKSPACE)?;
    Some(Files::outside_run(kind.backend(workspace.as_ref()).await))
}

fn assert_passed(child: std::process::Child) {
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

#[tokio::test]
async fn a_command_and_its_children_end_when_this_process_is_killed() {
    if let Some(files) = own_process(Kind::Local).await {
        run(&files, "exec 9>held; flock 9; sleep 60 & setsid sh -c 'touch ready; sleep 60' & wait").await;
        return;
    }
    let bench = Bench::new();
    let test = "a_command_and_its_children_end_when_this_process_is_killed";
    let mut child = again(test, "", &bench.workspace).spawn().unwrap();
    until(|| bench.path("ready").exists()).await;
    assert!(bench.is_held());
    child.kill().unwrap();
    child.wait().unwrap();
    until(|| !bench.is_held()).await;
}

#[tokio::test]
async fn more_commands_than_there_are_open_files_for_all_run() {
    for kind in [Kind::Local, Kind::Direct] {
        let Some(files) = own_process(kind).await else {
            let (bench, test) = (Bench::new(), "more_commands_than_there_are_open_files_for_all_run");
            return assert_passed(again(test, "ulimit -n 128;", &bench.workspace).spawn().unwrap());
        };
        let ended = join_all((0..64).map(|_| run(&files, "sleep 0.1; echo done"))).await;
        assert!(ended.iter().all(|execution| execution.stdout == "done\n"));
    }
}

#[tokio::test]
async fn edits_from_several_processes_all_apply() {
    if let Some(files) = own_process(Kind::Local).await {
        for _ in 0..40 {
            files.edit("/log", &Edit::new("|", "x|")).await.unwrap();
        }
        return;
    }
    let bench = Bench::new();
    std::fs::write(bench.path("log"), "|").unwrap();
    let start = |_| again("edits_from_several_processes_all_apply", "", &bench.workspace).spawn().unwrap();
    [0; 4].map(start).into_iter().for_each(assert_passed);
    assert_eq!(std::fs::read_to_string(bench.path("log")).unwrap(), "x".repeat(160) + "|");
}
