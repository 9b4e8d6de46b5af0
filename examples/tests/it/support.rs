use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// An example, cut off from the terminal and from any model or proxy in the environment.
pub(crate) fn example(name: &str) -> Command {
    // `cargo test` builds the examples, but has no variable for where it puts them.
    let (test, file) = (std::env::current_exe().unwrap(), format!("{name}{}", std::env::consts::EXE_SUFFIX));
    // With a separate `build-dir`, tests are there and examples are in the target folder.
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/debug");
    let mut programs = test.ancestors().chain([&*usual]).map(|folder| folder.join("examples").join(&file));
    let program = programs.find(|path| path.is_file());
    let mut command =
        Command::new(program.unwrap_or_else(|| panic!("run `cargo test -p examples` to build {name}")));
    command
        .env_clear()
        .envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)))
        .stdin(Stdio::null());
    command
}

pub(crate) struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// One line, with all these words.
    #[track_caller]
    pub(crate) fn failed_with(&self, words: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (Some(1), 1), "{}", self.stderr);
        assert!(self.stderr.to_lowercase().starts_with("error: "), "{}", self.stderr);
        assert_has(&self.stderr, words);
    }
}

/// A process that does not outlive its test.
pub(crate) struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A scratch folder to run an example in.
pub(crate) struct Desk(TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn on_sample(&self) -> Command {
        let mut command = example("requirements");
        command.current_dir(self.0.path());
        command
    }

    pub(crate) fn on(&self, content: impl AsRef<[u8]>) -> Command {
        std::fs::write(self.path("input.md"), content).unwrap();
        let mut command = self.on_sample();
        command.arg("input.md");
        command
    }

    pub(crate) fn read(&self, report: &str) -> Option<String> {
        std::fs::read_to_string(self.path("out/requirements").join(report)).ok()
    }

    pub(crate) fn report(&self) -> String {
        self.read("report.md").unwrap()
    }
}

/// The offline report on a file.
pub(crate) fn report_on(content: impl AsRef<[u8]>) -> String {
    let desk = Desk::new();
    run(&mut desk.on(content)).succeeded();
    desk.report()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
