use deep_models::test_server::{Reply, TestServer};

use crate::support::{Desk, assert_has, run};

#[test]
fn a_file_that_cannot_be_used_is_named_and_nothing_is_written() {
    let desk = Desk::new();
    run(desk.on_sample().arg("gone.md")).failed_with(&["cannot read gone.md", "give the path"]);
    run(desk.on_sample().arg(".")).failed_with(&["cannot read ."]);
    run(&mut desk.on("")).failed_with(&["input.md has no requirements", "write each"]);
    run(&mut desk.on("# Only a title\n \n")).failed_with(&["has no requirements"]);
    run(&mut desk.on(b"\x89PNG\r\n\x1a\n\0\0")).failed_with(&["input.md is binary", "UTF-8"]);
    run(&mut desk.on(b"\xb5\xc7\xc2\xbc")).failed_with(&["another encoding", "save it as UTF-8"]);
    run(&mut desk.on("a ".repeat(600_000))).failed_with(&["over 1 MiB", "split it"]);
    assert!(!desk.path("out").exists());
}

#[test]
fn files_in_the_way_are_left_alone() {
    let desk = Desk::new();
    let text = "Users can pay. ".repeat(20);
    for name in ["runs.db", "taken"] {
        std::fs::write(desk.path(name), &text).unwrap();
    }
    run(desk.on_sample().args(["--out", "taken"])).failed_with(&["cannot make the folder taken", "--out"]);
    run(desk.on_sample().args(["--out", "."])).failed_with(&["runs.db", "not a"]);
    assert_eq!(std::fs::read_to_string(desk.path("runs.db")).unwrap(), text);
}

#[test]
fn the_report_never_replaces_its_input() {
    let desk = Desk::new();
    std::fs::write(desk.path("report.md"), "Users can pay.").unwrap();
    let ran = run(desk.on_sample().args(["report.md", "--out", "."]));
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stderr, &["report.md", "--out"]);
    assert_eq!(std::fs::read_to_string(desk.path("report.md")).unwrap(), "Users can pay.");
}

#[test]
fn a_missing_key_or_model_name_is_named() {
    let desk = Desk::new();
    run(desk.on_sample().env("MODEL_NAME", "some-model")).failed_with(&["OPENAI_API_KEY"]);
    let server = TestServer::start(|_| Reply::error(401, "bad key")).unwrap();
    let unnamed = run(desk.on_sample().env("OPENAI_BASE_URL", server.base_url()));
    assert_eq!(unnamed.code, Some(1));
    assert_has(&unnamed.stderr, &["error: ", "no model is set", "export MODEL_NAME="]);
    run(desk.on_sample().envs(server.env())).failed_with(&["bad key", "OPENAI_API_KEY"]);
}

#[test]
fn an_unreachable_model_is_named() {
    // Bound and never listening, the port refuses connections and stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let model = [("MODEL_NAME", "local".to_owned()), ("OPENAI_BASE_URL", format!("http://{address}/v1"))];
    run(Desk::new().on_sample().envs(model)).failed_with(&[&address, "OPENAI_BASE_URL"]);
}
