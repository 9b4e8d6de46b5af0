//! Real processes on one schema. Each is this test program again, running only [`child`].

use std::io::{BufRead as _, BufReader};
use std::process::{Child, Command, Stdio};

use super::*;

const URL: &str = "GRAPH_CHECKPOINT_TEST_URL";

/// Commits steps until one is refused.
#[tokio::test]
#[ignore = "run by the other tests, as their child process"]
async fn child() {
    let Ok(url) = env::var(URL) else { return };
    let postgres = Postgres::connect(url).await.unwrap();
    let claim = write(&postgres, &thread(), 5).await;
    println!("writing");
    for seq in 5..1 << 20 {
        if let Err(error) = claim.commit(step(seq)).await {
            return println!("{:?}", error.kind());
        }
    }
}

struct Process(Child);

impl Process {
    /// Its password comes from the environment.
    fn writing(site: &Site) -> Self {
        let (user, password) = site.login.split_once(':').unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "postgres::processes::child", "--ignored", "--nocapture"]);
        command.env(URL, Site { login: user.into(), ..site.clone() }.url()).env("PGPASSWORD", password);
        let mut process = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        process.wait_for("writing");
        process
    }

    // The child says nothing more until it is refused, so the buffer swallows no later line.
    fn wait_for(&mut self, word: &str) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(word)), "the child never said {word}");
    }

    fn signal(&self, name: &str) {
        let status = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status();
        assert!(status.unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_killed_writer_loses_its_claim_and_no_commit() -> Result<()> {
    let site = Site::new();
    let (process, postgres) = (Process::writing(&site), site.connect().await);
    expect_error(postgres.claim(&thread(), false).await, ErrorKind::Busy, "another writer");
    drop(process);
    eventually("the server sees the socket close", async || !postgres.is_claimed(&thread()).await.unwrap())
        .await;
    let claim = postgres.claim(&thread(), false).await?;
    let saved = numbers(&postgres, &thread()).await;
    assert!(saved.len() >= 5 && saved.iter().copied().eq(0..saved.len() as u64));
    claim.commit(step(saved.len() as u64)).await
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_frozen_writer_blocks_no_takeover_and_commits_nothing_once_woken() -> Result<()> {
    for round in 0..6 {
        let site = Site::new();
        let (mut process, postgres) = (Process::writing(&site), site.connect().await);
        process.signal("STOP");
        assert!(postgres.is_claimed(&thread()).await?);
        let mut claim = postgres.claim(&thread(), true).await?;
        if round % 2 == 1 {
            let mut erasing = Batch::default();
            (erasing.erase, erasing.release) = (true, true);
            claim.commit(erasing).await?;
            claim = write(&postgres, &thread(), 1).await;
        }
        let before = numbers(&postgres, &thread()).await;
        process.signal("CONT");
        process.wait_for("Superseded");
        assert_eq!(numbers(&postgres, &thread()).await, before);
        claim.commit(step(before.len() as u64)).await?;
    }
    Ok(())
}
