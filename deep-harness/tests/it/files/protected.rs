use std::fs;

use deep_harness::backend::Protected;
use deep_harness::middleware::Filesystem;

use super::{DENIED, Workspace, delete, edit, glob, grep, ls, play, read, write};

const SECRETS: [&str; 9] = [
    ".env",
    ".env.local",
    "api/.env",
    "api/deep/.ENV.Production",
    ".envrc",
    ".env-old",
    "docker/prod.env",
    "docker/prod.env.bak",
    ".flaskenv",
];
const ORDINARY: [&str; 5] =
    [".env.example", "api/.env.local.sample", "sample.env", "venv/.env/python", "a.env.ts"];

#[tokio::test]
async fn every_env_file_is_hidden_and_templates_are_not() {
    let files =
        SECRETS.map(|path| (path, "KEY=SECRET")).into_iter().chain(ORDINARY.map(|path| (path, "KEY=")));
    let workspace = Workspace::with(&files.collect::<Vec<_>>());
    workspace.link("alias", "api/.env").link("docker/.env", "../sample.env");
    let tools = || Filesystem::new(workspace.backend());
    for path in SECRETS.iter().chain(&["alias", "docker/.env"]).map(|path| format!("/{path}")) {
        let calls = [read(&path), grep("KEY", &path), write(&path, "x"), edit(&path, "KEY", "x")];
        assert_eq!(play(tools(), calls).await.0, [DENIED; 4], "{path}");
    }
    for path in ORDINARY {
        assert_eq!(play(tools(), [read(&format!("/{path}"))]).await.1, ["1\tKEY="]);
    }
    let (_, texts) = play(tools(), [grep("KEY", "/"), ls("/docker"), glob("**/.env", "/")]).await;
    assert!(!texts.join("").contains("SECRET") && !texts.join("").contains("prod.env"), "{texts:?}");
    assert!(!texts[2].contains("/api/.env"), "{texts:?}");
    let (codes, _) = play(tools(), [delete("/api/.env"), delete("/api/deep"), delete("/venv")]).await;
    assert_eq!(codes, [DENIED, DENIED, "ok"]);
    assert!(SECRETS.iter().all(|path| fs::read_to_string(workspace.path(path)).unwrap() == "KEY=SECRET"));

    let allowed = Filesystem::new(workspace.backend().allow(Protected::EnvFiles));
    assert_eq!(play(allowed, [read("/api/.env")]).await.1, ["1\tKEY=SECRET"]);
}

#[tokio::test]
async fn git_s_files_stay_as_they_are_and_its_settings_are_hidden() {
    let workspace = Workspace::with(&[
        (".git/HEAD", "ref: main"),
        (".git/config", "url = https://TOKEN@host"),
        (".git/modules/lib/config", "url = https://TOKEN@host"),
        ("vendor/lib/.git", "gitdir: ../../.git/modules/lib"),
        ("config", "ordinary"),
    ]);
    workspace.link("hooks", ".git/hooks");
    let refused = [
        write("/.git/hooks/pre-commit", "x"),
        write("/hooks/pre-commit", "x"),
        write("/new/.GIT/config", "x"),
        write("/vendor/lib/.git", "gitdir: /elsewhere"),
        edit("/.git/HEAD", "main", "x"),
        delete("/.git"),
        delete("/vendor"),
        read("/.git/config"),
        read("/.git/modules/lib/config"),
    ];
    let tools = || Filesystem::new(workspace.backend());
    assert_eq!(play(tools(), refused).await.0, [DENIED; 9]);
    let calls = [read("/.git/HEAD"), read("/config"), grep("https", "/.git"), grep("ref:", "/")];
    let (_, texts) = play(tools(), calls).await;
    assert_eq!(texts[..2], ["1\tref: main", "1\tordinary"]);
    assert!(!texts[2].contains("TOKEN") && !texts[3].contains("main"), "{texts:?}");

    let allowed = Filesystem::new(workspace.backend().allow(Protected::GitFolders));
    assert_eq!(play(allowed, [write("/.git/hooks/pre-commit", "x")]).await.0, ["ok"]);
}
