use deep_harness::backend::{DiskBackend, Files, ShellBackend};

use super::{Bench, run};

#[tokio::test]
async fn the_environment_and_the_output_limit_can_be_set() {
    let bench = Bench::new();
    let shell = ShellBackend::new(DiskBackend::new(&bench.workspace).unwrap()).with_env("KEY", "hunter2");
    assert!(!format!("{shell:?}").contains("hunter2"));
    let inheriting = Files::outside_run(shell.clone().inherit_env());
    assert_eq!(run(&inheriting, "echo $KEY $CARGO_PKG_NAME").await.stdout, "hunter2 deep-harness\n");
    let withholding = shell.clone().inherit_env_except(["CARGO_PKG_NAME"]).inherit_env_except(["OTHER"]);
    let withholding = Files::outside_run(withholding.inherit_env());
    assert_eq!(run(&withholding, "echo $KEY $CARGO_PKG_NAME").await.stdout, "hunter2\n");

    for limit in 0..30 {
        let files = Files::outside_run(shell.clone().with_max_output_bytes(limit));
        let cut = run(&files, "printf 你好你好你好你好你好; printf 🦀🦀🦀🦀 >&2").await;
        let text = cut.stdout + &cut.stderr;
        let kept: usize = text.matches(['你', '好', '🦀']).map(str::len).sum();
        assert!(cut.truncated && kept <= limit && !text.contains('\u{fffd}'), "{limit}: {text}");
    }
}
