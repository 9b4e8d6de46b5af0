use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use deep_harness::backend::{BackendErrorKind, Bubblewrap, Files};

use super::{Bench, HOLDER, Kind, run, until};

const WORKSPACE: &str = "TEST_CHILD_WORKSPACE";

#[tokio::test]
async fn it_refuses_to_start_if_it_cannot_confine() {
    let bench = Bench::new();
    // A shell writes these: a file that this process had open for writing might be busy when it is run.
    let (stand_ins, shell) = Bench::open(Kind::Local).await;
    let script = r#"
        printf '#!/bin/sh\necho "No permissions to create new namespace" >&2; exit 1' >forbidden
        printf '#!/bin/sh\nsed -u "s,folder=./workspace.,folder=," | sh' >unconfined
        chmod +x forbidden unconfined"#;
    run(&shell, script).await;
    let cases =
        [("missing", "cannot run"), ("forbidden", "No permissions"), ("unconfined", "namespace of its own")];
    for (program, cause) in cases {
        let error =
            Bubblewrap::new(&bench.workspace).program(stand_ins.path(program)).start().await.unwrap_err();
        assert_eq!(error.kind(), BackendErrorKind::Unsupported);
        let error = error.to_string();
        assert!(error.contains(cause) && error.contains("the package `bubblewrap`"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs the program bwrap"]
async fn only_the_workspace_can_be_changed() {
    let bench = Bench::new();
    let (outside, tools) = (bench.outside.path(), bench.outside.path().join("tools"));
    for folder in [outside, &tools, &bench.path("private")] {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("file"), "text").unwrap();
    }
    let sandbox = Bubblewrap::new(&bench.workspace).read_only(&tools).hide(bench.path("private"));
    let sandbox = sandbox.env("OUTSIDE", outside).env("HOST_HOME", std::env::home_dir().unwrap());
    let files = Files::outside_run(sandbox.start().await.unwrap());

    assert_eq!(run(&files, r#"cp "$OUTSIDE/tools/file" copy"#).await.exit_code, 0);
    assert_eq!(fs::read_to_string(bench.path("copy")).unwrap(), "text");
    for refused in [
        r#"cat "$OUTSIDE/file""#,
        r#"echo changed >"$OUTSIDE/tools/file""#,
        "cat private/file",
        "mv private public",
        r#"test -e "$HOST_HOME""#,
        "test -e /etc/shadow",
        "test -w /usr -o -w /etc -o -w /",
        "grep '^CapEff:.*[1-9a-f]' /proc/self/status",
    ] {
        assert_eq!(run(&files, &format!("{refused} || echo refused")).await.stdout, "refused\n", "{refused}");
    }
    run(&files, r#"echo changed >"$OUTSIDE/file"; echo new >"$OUTSIDE/new""#).await;
    assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "text");
    assert!(!outside.join("new").exists());
}

/// This test program, set to run one test in the role of a child, which finds `WORKSPACE` set.
fn as_child(test: &str, bench: &Bench) -> Command {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([test, "--include-ignored"]).env(WORKSPACE, &bench.workspace).stdout(Stdio::null());
    child
}

#[tokio::test]
async fn a_workspace_that_holds_the_home_folder_is_refused() {
    if let Some(workspace) = std::env::var_os(WORKSPACE) {
        let error = Bubblewrap::new(&workspace).start().await.unwrap_err();
        return fs::write(std::path::Path::new(&workspace).join("error"), error.to_string()).unwrap();
    }
    let bench = Bench::new();
    as_child("a_workspace_that_holds_the_home", &bench).env("HOME", &bench.workspace).status().unwrap();
    assert!(fs::read_to_string(bench.path("error")).unwrap().contains("would lay the home folder open"));
}

#[tokio::test]
#[ignore = "needs the program bwrap"]
async fn there_is_no_network_unless_asked() {
    let (bench, listener) = (Bench::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let connect = format!("bash -c ': >/dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let closed = Bubblewrap::new(&bench.workspace);
    for (sandbox, reaches) in [(closed.clone(), false), (closed.allow_network(), true)] {
        let tried = run(&Files::outside_run(sandbox.start().await.unwrap()), &connect).await;
        assert_eq!((tried.exit_code == 0, listener.accept().is_ok()), (reaches, reaches), "{tried:?}");
    }
}

#[tokio::test]
#[ignore = "needs the program bwrap"]
async fn commands_die_with_the_process_that_started_them() {
    if let Some(workspace) = std::env::var_os(WORKSPACE) {
        let files = Files::outside_run(Bubblewrap::new(workspace).start().await.unwrap());
        return drop(run(&files, &format!("{HOLDER}; wait")).await);
    }
    let bench = Bench::new();
    let mut parent = as_child("commands_die_with_the_process", &bench).spawn().unwrap();
    until(|| bench.path("ready").exists()).await;
    assert!(bench.is_held());
    parent.kill().unwrap();
    parent.wait().unwrap();
    until(|| !bench.is_held()).await;
}

#[tokio::test]
#[ignore = "needs the program bwrap"]
async fn commands_get_no_env_file_and_cannot_change_git_s_files() {
    let bench = Bench::new();
    for folder in ["api/deep", ".git/hooks"] {
        fs::create_dir_all(bench.path(folder)).unwrap();
    }
    for file in ["api/deep/.env", ".env.local", ".git/config"] {
        fs::write(bench.path(file), "SECRET").unwrap();
    }
    let files = Files::outside_run(Bubblewrap::new(&bench.workspace).start().await.unwrap());
    for refused in
        ["cat api/deep/.env", "mv api web", "mv api/deep api/flat", "touch .git/hooks/x", "mv .git old"]
    {
        assert_eq!(run(&files, &format!("{refused} || echo refused")).await.stdout, "refused\n", "{refused}");
    }
    let found = run(&files, "echo open >api/deep/new; echo x >.git/config; grep -rh . .").await;
    assert_eq!(found.stdout, "open\n");
    assert_eq!(fs::read_to_string(bench.path(".git/config")).unwrap(), "SECRET");
}

#[tokio::test]
#[ignore = "needs the program bwrap"]
async fn an_env_file_is_protected_from_when_it_appears_until_it_is_deleted() {
    let bench = Bench::new();
    fs::create_dir_all(bench.path("api")).unwrap();
    fs::write(bench.path("api/notes"), "open").unwrap();
    // So that its listing is kept.
    fs::File::open(bench.path("api")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let files = Files::outside_run(Bubblewrap::new(&bench.workspace).start().await.unwrap());
    fs::write(bench.path("api/.env.local"), "SECRET").unwrap();
    assert_eq!(files.read_text("/api/notes", 100).await.unwrap(), "open");
    assert!(files.read_text("/api/.env.local", 100).await.is_err());
    assert_eq!(run(&files, "cat api/.env.local api/notes").await.stdout, "open");

    fs::remove_file(bench.path("api/.env.local")).unwrap();
    run(&files, "mkdir -p own/.git").await;
    assert_eq!(run(&files, "touch own/.git/config && ls -A api").await.stdout, "notes\n");
}

#[tokio::test]
#[ignore = "needs the program bwrap"]
async fn a_repository_that_the_user_makes_between_commands_is_protected() {
    let bench = Bench::new();
    let files = Files::outside_run(Bubblewrap::new(&bench.workspace).start().await.unwrap());
    run(&files, "mkdir -p own/.git && echo open >own/.git/config").await;
    // A file system's clock lags by some milliseconds.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    fs::create_dir_all(bench.path("theirs/.git")).unwrap();
    fs::write(bench.path("theirs/.git/config"), "SECRET").unwrap();
    for _ in 0..2 {
        let command = "cat */.git/config; touch own/.git/hook; touch theirs/.git/hook || echo refused";
        assert_eq!(run(&files, command).await.stdout, "open\nrefused\n");
    }
    assert!(bench.path("own/.git/hook").exists());
}
