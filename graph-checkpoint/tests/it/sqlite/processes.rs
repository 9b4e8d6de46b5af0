//! Real processes on one file. Each is this test program again, running only [`child`].

use std::env;
use std::io::{self, BufRead as _, BufReader, Write as _};
use std::process::{Child, Command, Stdio};

use super::*;

const DATABASE: &str = "GRAPH_CHECKPOINT_TEST_DATABASE";
const THREAD: &str = "GRAPH_CHECKPOINT_TEST_THREAD";
const STEPS: u64 = 40;

/// Waits for a line, writes a thread, and holds it until its input ends.
#[tokio::test]
#[ignore = "run by the other tests, as their child process"]
async fn child() {
    let (Some(path), Ok(thread)) = (env::var_os(DATABASE), env::var(THREAD)) else { return };
    let mut input = io::stdin().lines();
    println!("ready");
    input.next();
    let sqlite = Sqlite::open(path).await.unwrap();
    let _claim = write(&sqlite, &thread.into(), STEPS).await;
    println!("written");
    input.next();
    sqlite.close().await.unwrap();
}

struct Process(Child);

impl Process {
    fn start(path: &Path, thread: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "sqlite::processes::child", "--ignored", "--nocapture"]);
        command.env(DATABASE, path).env(THREAD, thread).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Self(command.spawn().unwrap());
        process.wait_for("ready");
        process
    }

    fn go(&mut self) {
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
    }

    // The child says nothing more until it is told to go on, so the buffer swallows no later line.
    fn wait_for(&mut self, word: &str) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(word)), "the child ended before it was {word}");
    }
}

#[tokio::test]
async fn a_killed_writer_loses_no_commit_and_its_claim_at_once() {
    let (folder, path) = scratch();
    let mut process = Process::start(&path, "t");
    process.go();
    process.wait_for("written");
    let sqlite = Sqlite::open(&path).await.unwrap();
    assert!(sqlite.is_claimed(&thread()).await.unwrap());
    expect_error(sqlite.claim(&thread(), false).await, ErrorKind::Busy, "another writer");

    process.0.kill().unwrap();
    process.0.wait().unwrap();
    assert!(!sqlite.is_claimed(&thread()).await.unwrap());
    sqlite.claim(&thread(), false).await.unwrap().commit(step(STEPS)).await.unwrap();
    assert_eq!(count(&sqlite, &thread()).await.unwrap() as u64, STEPS + 1);
    sqlite.close().await.unwrap();
    assert_eq!(files(&folder), ["runs.db"]);
}

#[tokio::test]
async fn the_log_of_a_killed_writer_is_read_by_a_viewer_and_taken_in_by_a_writer() {
    let (folder, path) = scratch();
    let mut process = Process::start(&path, "t");
    process.go();
    process.wait_for("written");
    process.0.kill().unwrap();
    process.0.wait().unwrap();

    let before = fs::read(&path).unwrap();
    for read_only in [true, false] {
        let sqlite = Sqlite::builder(&path).read_only(read_only).open().await.unwrap();
        assert!(!sqlite.is_claimed(&thread()).await.unwrap());
        assert_eq!(count(&sqlite, &thread()).await.unwrap() as u64, STEPS);
        sqlite.close().await.unwrap();
        assert_eq!(fs::read(&path).unwrap() == before, read_only);
    }
    assert_eq!(files(&folder), ["runs.db"]);
}

#[tokio::test]
async fn processes_create_and_write_one_file_at_once() {
    let threads = ["a", "b", "c", "d", "e", "f"];
    for _ in 0..3 {
        let (_folder, path) = scratch();
        let mut processes = threads.map(|thread| Process::start(&path, thread));
        processes.iter_mut().for_each(Process::go);
        processes.iter_mut().for_each(|process| process.wait_for("written"));

        let sqlite = Sqlite::open(&path).await.unwrap();
        for thread in threads.map(ThreadId::from) {
            assert_eq!(count(&sqlite, &thread).await.unwrap() as u64, STEPS);
            assert!(sqlite.is_claimed(&thread).await.unwrap());
        }
        for mut process in processes {
            assert!(process.0.wait().unwrap().success());
        }
    }
}
