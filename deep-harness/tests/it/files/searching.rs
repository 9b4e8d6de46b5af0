//! What a search leaves out, and the names that it and a read can find.

use std::sync::Arc;

use deep_harness::backend::{Backend, CompositeBackend, Files, MemoryBackend, StoreBackend};
use deep_harness::middleware::{FileOperation, Filesystem, Permission};
use graph_checkpoint::Memory;
use serde_json::{Value, json};

use super::{Workspace, delete, edit, glob, grep, ls, play, read};

#[cfg(all(target_os = "linux", feature = "shell"))]
impl Workspace {
    pub(super) async fn sandbox(&self) -> deep_harness::backend::SandboxBackend {
        let prefix = deep_harness::backend::CommandPrefix::new(["env"]);
        prefix.folder(self.path("").to_str().unwrap()).start().await.unwrap()
    }
}

/// Each kind of backend, with these files.
pub(super) async fn each_holding(contents: &[(&str, &[u8])]) -> (Vec<Arc<dyn Backend>>, [Workspace; 2]) {
    let workspaces = [Workspace::with(&[]), Workspace::with(&[])];
    let backends: Vec<Arc<dyn Backend>> = vec![
        Arc::new(MemoryBackend::new()),
        Arc::new(workspaces[0].backend()),
        Arc::new(StoreBackend::new(["files"]).with_store(Memory::new())),
        Arc::new(CompositeBackend::new(MemoryBackend::new()).route("/routed", MemoryBackend::new()).unwrap()),
        #[cfg(all(target_os = "linux", feature = "shell"))]
        Arc::new(workspaces[1].sandbox().await),
    ];
    for backend in &backends {
        for (path, bytes) in contents {
            Files::outside_run(backend.clone()).upload(path, *bytes).await.unwrap();
        }
    }
    (backends, workspaces)
}

/// Checks each call's result on each backend.
async fn expect<const N: usize>(contents: &[(&str, &[u8])], cases: [((&'static str, Value), &str); N]) {
    let (backends, _workspaces) = each_holding(contents).await;
    for (number, backend) in backends.into_iter().enumerate() {
        let (_, texts) = play(Filesystem::new(backend), cases.clone().map(|(call, _)| call)).await;
        for (text, (call, wanted)) in texts.iter().zip(&cases) {
            assert_eq!(text, wanted, "backend {number}: {call:?}");
        }
    }
}

fn holding(pattern: &str, path: &str) -> (&'static str, Value) {
    ("grep", json!({ "pattern": pattern, "path": path }))
}

#[tokio::test]
async fn ignored_files_are_left_out_and_named_unless_the_call_points_at_them() {
    let contents: [(&str, &[u8]); 9] = [
        ("/.gitignore", b"\xEF\xBB\xBFdeps/\r\n*.log\r\ndist\r\nout/*\r\n"),
        ("/deps/lib/dist/a.js", b"tick"),
        ("/deps/lib/b.log", b"tick"),
        ("/out/c.txt", b"tick"),
        ("/src/.ignore", b"!kept.log"),
        ("/src/app.js", b"tick"),
        ("/src/kept.log", b"tick"),
        ("/src/run.log", b"tick tock"),
        ("/src/dist/d.js", b"tick"),
    ];
    let note = |names| format!("[Left out as ignored files, unless given as `path`: {names}]");
    let in_src = note("/src/dist/, /src/run.log");
    let cases = [
        (
            holding("tick", "/"),
            format!("/src/app.js\n/src/kept.log\n{}", note("/deps/, /out/c.txt, /src/dist/, /src/run.log")),
        ),
        (holding("tock", "/src"), format!("Nothing was found, but not all was searched.\n{in_src}")),
        (holding("tick", "/deps"), "/deps/lib/b.log\n/deps/lib/dist/a.js".into()),
        (holding("tick", "/deps/lib"), "/deps/lib/b.log\n/deps/lib/dist/a.js".into()),
        (holding("tick", "/out"), "/out/c.txt".into()),
        (holding("tock", "/src/run.log"), "/src/run.log".into()),
        (glob("deps/**/*.js", "/"), "/deps/lib/dist/a.js".into()),
        (glob("src/*.log", "/"), "/src/kept.log\n/src/run.log".into()),
    ];
    expect(&contents, cases.each_ref().map(|(call, text)| (call.clone(), text.as_str()))).await;
}

#[tokio::test]
async fn no_matches_is_said_only_of_files_that_were_searched() {
    let contents: [(&str, &[u8]); 4] = [
        ("/ci/.github/test.yml", b"x"),
        ("/bin/tool", b"\0tick"),
        ("/gbk/a", b"\xC4\xE3"),
        ("/plain/a", b"x"),
    ];
    let cases = [
        (glob("*.yml", "/ci"), "Left out for their dot, unless given as `path`: /ci/.github/"),
        (holding("tick", "/bin"), "Left out as binary: /bin/tool"),
        (holding("你", "/gbk"), "Not in UTF-8, so only ASCII text can be found in them: /gbk/a"),
    ];
    let cases =
        cases.map(|(call, note)| (call, format!("Nothing was found, but not all was searched.\n[{note}]")));
    expect(&contents, cases.each_ref().map(|(call, text)| (call.clone(), text.as_str()))).await;
    expect(
        &contents,
        [(holding("tick", "/plain"), "No matches."), (glob("*.yml", "/plain"), "No files match.")],
    )
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn links_and_names_that_cannot_be_given_are_reported() {
    use std::os::unix::ffi::OsStrExt;

    let workspace = Workspace::with(&[("real/a", "tick"), ("links/other", ""), ("odd/b\\c", "tick")]);
    workspace.link("links/to-real", "../real");
    std::fs::write(workspace.path("odd").join(std::ffi::OsStr::from_bytes(b"\xC4")), "tick").unwrap();
    let backends: Vec<Arc<dyn Backend>> = vec![
        Arc::new(workspace.backend()),
        #[cfg(feature = "shell")]
        Arc::new(workspace.sandbox().await),
    ];
    for backend in backends {
        let (_, texts) =
            play(Filesystem::new(backend), [grep("tick", "/links"), grep("tick", "/odd"), ls("/odd")]).await;
        assert!(texts[0].ends_with("as links, unless given as `path`: /links/to-real/]"), "{texts:?}");
        assert!(texts[1..].iter().all(|text| text.contains("are left out in: /odd/]")), "{texts:?}");
        assert!(!texts.concat().contains("No matches") && !texts[2].contains("empty"), "{texts:?}");
    }
}

#[tokio::test]
async fn brackets_and_braces_match_themselves_too() {
    let names =
        ["/app/[item]/a.ts", "/app/[user-id]/b.js", "/app/[[...slug]]/c.ts", "/app/i/d.ts", "/{{name}}/e"];
    expect(
        &names.map(|name| (name, &b"x"[..])),
        [
            (glob("app/[item]/*.[jt]s", "/"), "/app/[item]/a.ts\n/app/i/d.ts"),
            (glob("app/[user-id]/*", "/"), "/app/[user-id]/b.js"),
            (glob("**/[[...slug]]/*.{js,ts}", "/"), "/app/[[...slug]]/c.ts"),
            (glob(r"app/\[item\]/*", "/"), "/app/[item]/a.ts"),
            (glob("{{name}}/*", "/"), "/{{name}}/e"),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_missing_path_is_answered_with_the_near_one() {
    let names =
        ["/Memo 9.15\u{202f}AM.txt", "/Cafe\u{301}/it\u{2019}s.md", "/src/parser.rs", "/src/view.tsx"];
    let (backends, _workspaces) = each_holding(&names.map(|name| (name, &b"x"[..]))).await;
    for backend in backends {
        let calls = [
            read("/Memo 9.15 AM.txt"),
            edit("/café/it's.md", "x", "y"),
            delete("/src/praser.rs"),
            read("/src/view.js"),
            ls("/SRC"),
            read("/src/nothing-like-it"),
        ];
        let (codes, texts) = play(Filesystem::new(backend), calls).await;
        assert_eq!(codes, ["TOOL_ERROR"; 6]);
        for (text, near) in texts.iter().zip(names.into_iter().chain(["/src", "right path."])) {
            assert!(text.ends_with(near), "{text}");
        }
    }
}

#[tokio::test]
async fn neither_a_note_nor_a_near_name_tells_of_what_is_denied_or_hidden() {
    let workspace = Workspace::with(&[
        (".gitignore", "vault/\n*.key"),
        ("vault/a", "tick"),
        ("payroll.key", "tick"),
        ("payroll.bin", "\0tick"),
        ("salaries.key", "tick"),
        (".private/a", "tick"),
    ]);
    let denied = Permission::deny([FileOperation::Read], ["/vault/**", "/payroll.*", "/.private"]);
    let files =
        Filesystem::new(workspace.backend().hide(workspace.path("salaries.key"))).with_permissions([denied]);
    let calls =
        [grep("tick", "/"), glob("a", "/"), read("/payrol.key"), read("/salary.key"), read("/valut/a")];
    let (_, texts) = play(files, calls).await;
    assert_eq!(texts[..2], ["No matches.", "No files match."]);
    assert!(texts[2..].iter().all(|text| text.ends_with("right path.")), "{texts:?}");
}
