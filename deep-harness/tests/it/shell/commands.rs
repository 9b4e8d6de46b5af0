use std::time::Duration;

use deep_harness::Agent;
use deep_harness::backend::{BackendErrorKind, Execution};
use deep_harness::middleware::Filesystem;

use super::{Bench, HOLDER, Kind, PATIENCE, on_each, run, until};

on_each!(
    streams_and_exit_codes_come_back,
    there_is_no_input_and_no_key,
    a_flood_keeps_its_head_its_tail_and_stderr,
    a_timeout_kills_children_and_keeps_the_output,
    a_timeout_kills_children_that_left_the_group,
    commands_run_in_bash_and_the_model_is_told,
    dropping_the_call_kills_children,
    a_background_job_does_not_hang_the_call,
    file_tools_and_commands_agree_on_paths,
);

async fn streams_and_exit_codes_come_back(kind: Kind) {
    let (_bench, files) = Bench::open(kind).await;
    let command = "printf '%s|' \"it's\" '$HOME \\ `x`' 'two\nlines'; printf oops >&2; exit 42 # remark";
    assert_eq!(run(&files, command).await, Execution::new(42, "it's|$HOME \\ `x`|two\nlines|", "oops"));
    assert_eq!(run(&files, r"printf 'a\377\0b'").await, Execution::new(0, "a\u{fffd}\0b", ""));
    // Not INT, which a test run that a script put in the background ignores.
    assert_eq!(run(&files, "kill -s TERM $$").await.exit_code, 143);
    assert_eq!(run(&files, "echo 'open").await.exit_code, 2);
    assert_eq!(run(&files, "-x").await.exit_code, 127);
    assert!(!run(&files, "exit 124").await.timed_out);
    assert_eq!(files.execute("true", Duration::MAX).await.unwrap().exit_code, 0);
    for command in ["a\0b".to_owned(), "x".repeat(200_000)] {
        let error = files.execute(&command, PATIENCE).await.unwrap_err();
        assert_eq!(error.kind(), BackendErrorKind::InvalidArgument);
    }
}

async fn there_is_no_input_and_no_key(kind: Kind) {
    let (_bench, files) = Bench::open(kind).await;
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert_eq!(run(&files, "cat; echo \"[$CARGO_MANIFEST_DIR]\"").await, Execution::new(0, "[]\n", ""));
}

async fn a_flood_keeps_its_head_its_tail_and_stderr(kind: Kind) {
    let (_bench, files) = Bench::open(kind).await;
    let flood = run(&files, "echo first; echo warned >&2; yes 你好 | head -n 2000000; echo last").await;
    assert!(flood.truncated && flood.stdout.starts_with("first\n") && flood.stdout.ends_with("你好\nlast\n"));
    assert!(flood.stdout.contains("14000011 bytes") && !flood.stdout.contains('\u{fffd}'));
    assert!((99_000..100_100).contains(&flood.stdout.len()));
    assert_eq!(flood.stderr, "warned\n");

    let both = run(&files, "yes | head -c 90000; yes | head -c 90000 >&2").await;
    assert!(both.truncated && (99_000..100_200).contains(&(both.stdout.len() + both.stderr.len())));
    let just_fits = run(&files, "yes | head -c 100000").await;
    assert_eq!((just_fits.truncated, just_fits.stdout.len()), (false, 100_000));
}

async fn a_timeout_kills_children_and_keeps_the_output(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    let command = format!("trap '' TERM; {HOLDER}; printf early; printf warned >&2; wait");
    let stopped = files.execute(&command, Duration::from_secs(2)).await.unwrap();
    assert_eq!((stopped.exit_code, stopped.timed_out), (124, true));
    assert_eq!((&*stopped.stdout, &*stopped.stderr), ("early", "warned"));
    until(|| !bench.is_held()).await;
}

async fn a_timeout_kills_children_that_left_the_group(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    let command = "exec 9>held; flock 9; setsid sleep 60 & timeout 60 sleep 60; echo never";
    assert!(files.execute(command, Duration::from_secs(2)).await.unwrap().timed_out);
    until(|| !bench.is_held()).await;
}

async fn commands_run_in_bash_and_the_model_is_told(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    let command = "mkdir {a,b} && [[ -d b ]] && source <(echo 'word=(it works)') && echo ${word[1]}";
    assert_eq!(run(&files, command).await, Execution::new(0, "works\n", ""));
    assert!(kind.backend(&bench.workspace).await.shell_notes().unwrap().starts_with("Commands run in bash."));
}

async fn dropping_the_call_kills_children(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    let command = format!("{HOLDER}; wait");
    tokio::select! {
        ended = run(&files, &command) => panic!("{ended:?}"),
        () = async { until(|| bench.path("ready").exists()).await; assert!(bench.is_held()) } => {}
    }
    until(|| !bench.is_held()).await;
}

async fn a_background_job_does_not_hang_the_call(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    let job = "exec 9>held; flock 9; while [ -e held ]; do sleep 0.1; done & echo started";
    assert_eq!(run(&files, job).await, Execution::new(0, "started\n", ""));
    until(|| bench.is_held() == (kind != Kind::Bubblewrap)).await;
}

async fn file_tools_and_commands_agree_on_paths(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    files.write("/src/a.txt", "alpha").await.unwrap();
    let root = run(&files, "cp src/a.txt b.txt && pwd").await.stdout;
    assert_eq!(files.read_text("/b.txt", 100).await.unwrap(), "alpha");
    let (model, backend) = (crate::stage::one_turn([]), kind.backend(&bench.workspace).await);
    let agent = Agent::builder(model.clone()).middleware(Filesystem::new(backend)).build().unwrap();
    agent.run(Agent::input("go")).await.unwrap();
    let told = model.requests()[0].system.clone().unwrap();
    assert!(told.contains("`src/a.txt`") && told.contains("no network") == (kind == Kind::Bubblewrap));

    let shells_path = format!("{}/b.txt", root.trim_end());
    let error = files.write(&shells_path, "beta").await.unwrap_err();
    assert!(error.to_string().contains("give /b.txt"), "{error}");
    assert_eq!(files.delete(&shells_path).await.unwrap_err(), error);
    run(&files, "mkdir -p \".$PWD\"").await;
    files.write(&shells_path, "beta").await.unwrap();
    assert_eq!(run(&files, "cat b.txt \".$PWD/b.txt\"").await.stdout, "alphabeta");
}
