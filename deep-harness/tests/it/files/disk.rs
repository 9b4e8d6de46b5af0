use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use deep_harness::backend::{BackendErrorKind, DiskBackend, Files, Grep, Partial, Search, VirtualPath};
use deep_harness::middleware::Filesystem;
use serde_json::json;

use super::{DENIED, Workspace, delete, edit, glob, grep, ls, play, read, write};

#[tokio::test]
async fn no_path_and_no_link_leads_out_of_the_root() {
    let workspace = Workspace::with(&[("../outside/secret", "SECRET")]);
    let host_path = workspace.path("../outside/secret").canonicalize().unwrap();
    workspace.link("leak", &host_path).link("door", "../outside").link("dangling", "../outside/new");
    let (codes, texts) = play(
        Filesystem::new(workspace.backend()),
        [
            read("/leak"),
            write("/leak", "x"),
            edit("/leak", "SECRET", "x"),
            write("/door/new", "x"),
            write("/dangling", "x"),
            delete("/door/secret"),
            ls("/door"),
            grep("SECRET", "/door"),
            read("/../outside/secret"),
            glob("../outside/*", "/"),
            read(host_path.to_str().unwrap()),
            grep("SECRET", "/"),
            glob("door/*", "/"),
        ],
    )
    .await;
    assert_eq!(codes[..8], [DENIED; 8]);
    assert_eq!(codes[8..11], ["INVALID_ARGUMENTS", "INVALID_ARGUMENTS", "TOOL_ERROR"]);
    assert!(texts[11..].iter().all(|text| text.starts_with("Nothing was found") && text.contains("links")));
    assert_eq!(workspace.text("../outside/secret").unwrap(), "SECRET");
    assert!(!workspace.path("../outside/new").exists());

    let open = Filesystem::new(workspace.backend().allow_links_outside());
    let (_, texts) = play(open, [read("/leak"), write("/door/new", "x")]).await;
    assert_eq!((&*texts[0], workspace.text("../outside/new")), ("1\tSECRET", Some("x".into())));
}

#[tokio::test]
async fn a_link_is_written_through_but_deleted_alone() {
    let workspace = Workspace::with(&[("v2/data", "old")]);
    workspace.link("latest", "v2").link("alias", workspace.path("v2/data"));
    let calls = [write("/alias", "new"), ls("/"), delete("/latest"), delete("/")];
    let (codes, texts) = play(Filesystem::new(workspace.backend()), calls).await;
    assert_eq!(codes, ["ok", "ok", "ok", DENIED]);
    assert_eq!(texts[1], "/alias\n/latest/\n/v2/");
    assert!(workspace.path("alias").is_symlink() && !workspace.path("latest").is_symlink());
    assert_eq!(workspace.text("v2/data").unwrap(), "new");
}

#[tokio::test]
async fn a_write_is_atomic_and_keeps_permissions() {
    let workspace = Workspace::with(&[("run.sh", "old"), ("locked", "old")]);
    fs::set_permissions(workspace.path("run.sh"), Permissions::from_mode(0o750)).unwrap();
    fs::set_permissions(workspace.path("locked"), Permissions::from_mode(0o444)).unwrap();
    let reader = fs::File::open(workspace.path("run.sh")).unwrap();
    let calls = [write("/run.sh", "new"), edit("/run.sh", "new", "newer"), write("/locked", "new"), ls("/")];
    let (codes, texts) = play(Filesystem::new(workspace.backend()), calls).await;
    assert_eq!(codes, ["ok", "ok", DENIED, "ok"]);
    assert_eq!(texts[3], "/locked\n/run.sh");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert_eq!(fs::metadata(workspace.path("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn hidden_paths_are_out_of_every_operation() {
    let workspace = Workspace::with(&[("data/a.db", "x"), ("data/a.db-wal", "x"), ("data/a.dbx", "x")]);
    workspace.link("alias", "data/a.db");
    let backend =
        workspace.backend().hide_with_side_files(workspace.path("data/a.db")).hide(workspace.path("later"));
    assert!(!Files::outside_run(backend.clone()).exists("/data/a.db").await.unwrap());
    let (codes, texts) = play(
        Filesystem::new(backend),
        [
            read("/data/a.db"),
            read("/alias"),
            write("/data/a.db-shm", "x"),
            write("/later/x", "x"),
            delete("/data/a.db-wal"),
            delete("/data"),
            ls("/data"),
            glob("*", "/"),
            grep("x", "/"),
        ],
    )
    .await;
    assert_eq!(codes[..6], [DENIED; 6]);
    let link = "[Left out as links, unless given as `path`: /alias]";
    assert_eq!(
        texts[6..],
        ["/data/a.dbx".into(), format!("/data/a.dbx\n{link}"), format!("/data/a.dbx\n  1: x\n{link}")]
    );
}

#[tokio::test]
async fn odd_files_give_errors_and_do_not_stall_a_search() {
    let workspace = Workspace::with(&[("good", "needle\n"), ("headed", &"text\n".repeat(4000))]);
    workspace.link("loop", "loop").link("around", ".");
    fs::write(workspace.path("gbk"), b"\xC4\xE3\xBA\xC3\n").unwrap();
    assert!(std::process::Command::new("mkfifo").arg(workspace.path("pipe")).status().unwrap().success());
    for sparse in ["sparse", "sparse.png", "headed"] {
        fs::File::options()
            .create(true)
            .append(true)
            .open(workspace.path(sparse))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
    }
    let headed = |offset| ("read_file", json!({ "file_path": "/headed", "offset": offset, "limit": 1 }));
    let expected = [
        (read("/gbk"), "not UTF-8"),
        (read("/pipe"), "a pipe"),
        (write("/pipe", "x"), "a pipe"),
        (grep("x", "/pipe"), "a pipe"),
        (read("/loop"), "symbolic links"),
        (read("/sparse"), "binary"),
        (read("/sparse.png"), "too large"),
        (edit("/sparse", "a", "b"), "too large"),
        (headed(0), "1\ttext\n[Lines 1-1. To go on"),
        (headed(4001), "cannot start more than"),
        (grep("needle", "/"), "/good\n  1: needle"),
        (glob("**/good", "/"), "/good"),
    ];
    let (_, texts) = play(Filesystem::new(workspace.backend()), expected.clone().map(|(call, _)| call)).await;
    for (text, (call, part)) in texts.iter().zip(expected) {
        assert!(text.contains(part) && text.len() < 300 && !text.contains("around/good"), "{call:?}: {text}");
    }
}

#[tokio::test]
async fn what_a_search_cannot_read_leaves_it_partial() {
    let workspace = Workspace::with(&[("a", "x"), ("b", "x"), ("odd/back\\slash", "x")]);
    let files = Files::outside_run(workspace.backend());
    let vanishing = workspace.path("b");
    let search = Search::under(VirtualPath::root()).matching("/?").unwrap();
    let search = search.only(move |file| file.name() != "b" || fs::remove_file(&vanishing).is_ok());
    let found = files.grep(&search, &Grep::literal("x").unwrap()).await.unwrap();
    assert_eq!((found.items.len(), found.partial), (1, Some(Partial::Unreadable)));
    let (_, texts) = play(Filesystem::new(workspace.backend()), [glob("*", "/")]).await;
    assert!(texts[0].starts_with("/a\n[Names") && texts[0].ends_with("could not be read.]"), "{texts:?}");
}

#[test]
fn a_missing_root_is_named() {
    let error = DiskBackend::new(Workspace::with(&[]).path("nowhere")).unwrap_err();
    assert!(error.kind() == BackendErrorKind::NotFound && error.to_string().contains("nowhere"), "{error}");
}

#[tokio::test]
async fn a_folder_that_the_system_refuses_is_an_error_and_leaves_a_search_partial() {
    let workspace = Workspace::with(&[("open", "x"), ("shut/file", "x")]);
    let set_mode = |mode| fs::set_permissions(workspace.path("shut"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o000);
    if fs::read_dir(workspace.path("shut")).is_ok() {
        return rerun_as_nobody("a_folder_that_the_system_refuses");
    }
    let calls = [ls("/shut"), read("/shut/file"), write("/shut/new", "x"), grep("x", "/"), glob("*", "/")];
    let (codes, texts) = play(Filesystem::new(workspace.backend()), calls).await;
    set_mode(0o700);
    assert_eq!(codes, [DENIED, DENIED, DENIED, "ok", "ok"], "{texts:?}");
    assert!(
        texts[3..].iter().all(|text| text.starts_with("/open") && text.contains("[Partial")),
        "{texts:?}"
    );
}

/// Nothing is refused to root, so the test runs again under an account without privileges.
fn rerun_as_nobody(test: &str) {
    const NOBODY: u32 = 65534;
    const MARK: &str = "DEEP_HARNESS_TEST_RERUN";
    assert!(std::env::var_os(MARK).is_none(), "this file system does not enforce permissions");
    // That account may have no way into the build folder, which this name does not go through.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap() };
    let mut command = std::process::Command::new(program);
    command.arg(test).env(MARK, "1").env("TMPDIR", "/tmp").current_dir("/").uid(NOBODY).gid(NOBODY);
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}
