//! `serve --temporal` and `worker`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use deep_models::test_server::Reply;
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::{Queue, status, temporal, until};
use crate::serve::{Serving, stall, terminate, watched};
use crate::services::database;
use crate::support::{Printed, User, calls, say, texts, write_file};

/// It is killed when this is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

struct Pool<'a> {
    user: &'a User,
    queue: Queue,
    database: String,
    heartbeat_timeout: &'a str,
}

impl<'a> Pool<'a> {
    fn new(user: &'a User) -> Self {
        Self { user, queue: Queue::new(), database: database(), heartbeat_timeout: "1h" }
    }

    fn flags(&self) -> Vec<&str> {
        let Self { queue, database, heartbeat_timeout, .. } = self;
        let temporal = ["--temporal", &queue.address, "--task-queue", &queue.name];
        [temporal, ["--db", database, "--heartbeat-timeout", heartbeat_timeout]].concat()
    }

    fn server(&self) -> Serving {
        Serving::start(self.user, &self.flags())
    }

    fn worker(&self, flags: &[&str]) -> Process {
        let mut worker =
            Process(self.user.command(&[&["worker"], flags, &self.flags()].concat()).spawn().unwrap());
        let Some(line) = BufReader::new(worker.0.stdout.as_mut().unwrap()).lines().next() else {
            panic!("{:?}", std::io::read_to_string(worker.0.stderr.take().unwrap()))
        };
        assert!(line.unwrap().starts_with(&format!("Working on task queue `{}`", self.queue.name)));
        worker
    }
}

fn last_said(values: &Value) -> String {
    texts(&values["messages"]).pop().unwrap()
}

fn unused_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_paused_run_holds_no_slot_and_temporal_learns_only_ids() {
    let user = User::new([calls([write_file("/a.txt", "private A")]), say("Other."), say("private answer")]);
    user.write("agent.toml", "interrupt_on.write_file = true");
    let pool = Pool::new(&user);
    let server = pool.server();
    let thread = server.thread();
    let run = server.submit(&thread, "private prompt");
    assert_eq!(server.ok(&format!("GET {run}"), Value::Null)["status"], "pending");

    let _worker = pool.worker(&["--max-running", "1"]);
    assert_eq!(server.join(&run)["__interrupt__"][0]["value"]["action_requests"][0]["name"], "write_file");
    assert_eq!(last_said(&server.ask(&server.thread(), "Meanwhile")), "Other.");
    let approval =
        json!({ "assistant_id": "agent", "command": { "resume": { "decisions": [{ "type": "approve" }] } } });
    let resumed = server.ok(&format!("POST /threads/{thread}/runs"), approval);
    let resumed = format!("/threads/{thread}/runs/{}", resumed["run_id"].as_str().unwrap());
    assert_eq!(last_said(&server.join(&resumed)), "private answer");
    assert_eq!(user.read("a.txt").as_deref(), Some("private A"));

    for run in [run, resumed] {
        let (closed, history) = pool.queue.closed(&run);
        assert_eq!(
            (&*closed, history.matches("ActivityTaskScheduled").count()),
            ("COMPLETED", 1),
            "{history}"
        );
        assert!(history.contains(&thread) && !history.contains("private") && !history.contains("approve"));
    }
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_cancel_reaches_a_running_tool() {
    let command = json!({ "command": "echo $$ > pid.new; mv pid.new pid; exec sleep 300" });
    let user = User::new([calls([("execute", command)]), say("Free.")]);
    user.write("agent.toml", "shell = true");
    user.exits(0, &["trust"]);
    let pool = Pool::new(&user);
    let (server, _worker) = (pool.server(), pool.worker(&["--max-running", "1"]));
    let thread = server.thread();
    let run = server.submit(&thread, "Sleep");
    until("the tool runs", || user.read("pid").is_some());
    let tool = Pid::from_raw(user.read("pid").unwrap().trim().parse().unwrap()).unwrap();
    test_kill_process(tool).unwrap();

    assert!(server.send(&format!("POST {run}/cancel"), &Value::Null).0 < 300);
    assert_eq!(status(&server, &run), "interrupted");
    until("the tool is gone", || test_kill_process(tool).is_err());
    assert_eq!(last_said(&server.ask(&thread, "Again")), "Free.");
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_failing_run_is_attempted_once() {
    let (user, _) = watched(vec![Reply::error(401, "private refusal"), say("Retried.").into()]);
    let pool = Pool::new(&user);
    let (server, _worker) = (pool.server(), pool.worker(&[]));
    let run = server.submit(&server.thread(), "Go");
    assert_eq!(server.join(&run)["__error__"]["error"], "MODEL_AUTH");
    let (closed, history) = pool.queue.closed(&run);
    assert_eq!((&*closed, user.server.requests().len()), ("COMPLETED", 1));
    assert!(history.contains("attempt: 1") && !history.contains("private"), "{history}");
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_stopping_worker_hands_its_run_on_and_that_is_no_failure() {
    let (user, request) = watched(vec![stall(), stall(), say("Back.").into()]);
    // The heartbeat timeout is an hour, so it cannot be what moves the run.
    let pool = Pool::new(&user);
    let server = pool.server();
    let run = server.submit(&server.thread(), "Go");
    let flags = ["--max-attempts", "1", "--grace", "100ms"];
    for _ in 0..2 {
        let mut worker = pool.worker(&flags);
        request();
        terminate(&mut worker.0);
        assert_eq!(worker.0.wait().unwrap().code(), Some(0));
    }
    let _worker = pool.worker(&flags);
    assert_eq!(texts(&server.join(&run)["messages"]), ["Go", "Back."]);
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_run_whose_workers_keep_dying_fails_and_frees_its_thread() {
    let (user, request) = watched(vec![stall(), stall(), say("Free.").into()]);
    let pool = Pool { heartbeat_timeout: "3s", ..Pool::new(&user) };
    let server = pool.server();
    let thread = server.thread();
    let run = server.submit(&thread, "Go");
    for _ in 0..2 {
        let _killed = pool.worker(&["--max-attempts", "2"]);
        request();
    }
    let _worker = pool.worker(&["--max-attempts", "2"]);
    assert_eq!(status(&server, &run), "error");
    assert_eq!(pool.queue.closed(&run).0, "FAILED");
    assert_eq!(last_said(&server.ask(&thread, "Again")), "Free.");
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn an_outage_of_temporal_is_ridden_out() {
    let wait = json!({ "command": "touch began; until [ -e go ]; do sleep 0.05; done" });
    let user = User::new([calls([("execute", wait)]), say("During."), say("After.")]);
    user.write("agent.toml", "shell = true");
    user.exits(0, &["trust"]);
    let pool = Pool { queue: Queue { address: unused_address(), ..Queue::new() }, ..Pool::new(&user) };
    let start_temporal = || {
        let mut command = temporal();
        let port = pool.queue.address.rsplit(':').next().unwrap();
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            port,
            "--db-filename",
        ]);
        command.arg(user.path("../temporal.db")).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut service = Process(command.spawn().unwrap());
        let mut lines = BufReader::new(service.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("Server:")));
        service
    };

    let service = start_temporal();
    let (server, _worker) = (pool.server(), pool.worker(&[]));
    let running = server.submit(&server.thread(), "One");
    until("the tool runs", || user.read("began").is_some());
    drop(service);
    let waiting = server.submit(&server.thread(), "Two");
    user.write("go", "");
    assert_eq!(last_said(&server.join(&running)), "During.");
    let _service = start_temporal();
    assert_eq!(last_said(&server.join(&waiting)), "After.");
}

#[test]
#[ignore = "needs Postgres and Temporal"]
fn a_temporal_that_cannot_be_used_is_explained_without_the_key() {
    let (user, database, up, down) = (User::new([]), database(), Queue::new().address, unused_address());
    let cases: [(&[&str], _, _, &[&str]); 5] = [
        (&["--temporal"], "false", 2, &["--temporal HOST:PORT, or TEMPORAL_ADDRESS"]),
        (&["--temporal", &format!("me:hunter2@{down}")], "false", 2, &["must be HOST:PORT"]),
        (&["--temporal", &down], "false", 1, &[&down, "refused", "check that it is running"]),
        (&["--temporal", &up], "true", 1, &[&up, "TLS settings"]),
        (
            &["--temporal", &up, "--temporal-namespace", "none"],
            "false",
            1,
            &["`none`", "create the namespace"],
        ),
    ];
    for (flags, tls, exit, parts) in cases {
        for command in [&["serve", "--port", "0"][..], &["worker"]] {
            let mut command = user.command(&[command, &["--db", &database], flags].concat());
            command.env("TEMPORAL_API_KEY", "hunter2").env("TEMPORAL_TLS", tls);
            let printed = Printed::of(command.output().unwrap(), exit);
            printed.complains(parts);
            assert!(!printed.stderr.contains("hunter2"), "{}", printed.stderr);
        }
    }

    user.write(".env", format!("TEMPORAL_ADDRESS={down}"));
    let steered = user.command(&["worker", "--db", &database]).env("TEMPORAL_API_KEY", "hunter2").output();
    Printed::of(steered.unwrap(), 2).complains(&[".env sets TEMPORAL_ADDRESS", "TEMPORAL_API_KEY"]);
}
