//! A server's process, which ends with ours.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::McpServer;

/// The variables that launchers such as `npx` and `uvx` need, on Unix and on Windows.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL LANG LC_ALL LC_CTYPE TZ TMPDIR \
                         APPDATA LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERPROFILE";
const LOG_BYTES: usize = 16 << 10;
/// How long the pipes and the exit status may lag behind one another.
const LINGER: Duration = Duration::from_millis(500);

pub(super) struct Process {
    /// The end of its standard error.
    log: Arc<Mutex<Vec<u8>>>,
    exit: watch::Receiver<Option<String>>,
    supervisor: AbortHandle,
    warden: Option<Child>,
}

impl Process {
    pub(super) fn start(
        program: &str,
        server: &McpServer,
    ) -> Result<(Self, ChildStdout, ChildStdin), String> {
        let mut command = match &server.folder {
            Some(folder) if !folder.is_dir() => return Err(format!("its folder {folder:?} does not exist")),
            // Systems differ on whether a relative path starts at the parent's folder or the child's.
            Some(folder) if Path::new(program).components().count() > 1 => {
                bare(std::path::absolute(folder.join(program)).map_err(|error| error.to_string())?)
            }
            _ => bare(program),
        };
        if let Some(folder) = &server.folder {
            command.current_dir(folder);
        }
        command.args(&server.args).envs(server.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let warden = warden(&mut command);
        let mut child = command.kill_on_drop(warden.is_none()).spawn().map_err(|error| {
            let remedy = if program.contains(' ') {
                "put its arguments in `args`"
            } else {
                "install it, or give its path"
            };
            format!("`{program}` cannot be started ({error}); {remedy}")
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("its pipes are missing".into());
        };
        let (log, (report, exit)) = (Arc::default(), watch::channel(None));
        let supervisor = tokio::spawn(supervise(child, stderr, Arc::clone(&log), report)).abort_handle();
        Ok((Self { log, exit, supervisor, warden }, stdout, stdin))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// Its pipes do not always tell: a process that it started may hold them open.
    pub(super) async fn ended(&self) {
        self.exit.clone().wait_for(Option::is_some).await.ok();
    }

    /// `why`, or the exit status if there is one, and then the last lines of its standard error.
    pub(super) async fn explain(&self, why: String) -> String {
        timeout(LINGER * 2, self.ended()).await.ok();
        let why = self.exit.borrow().as_ref().map_or(why, |status| format!("it ended ({status})"));
        let log = self.log.lock();
        let text = String::from_utf8_lossy(&log);
        // A full log starts inside a word, which could be the rest of a key.
        let text = match log.len() {
            LOG_BYTES => text.trim_start_matches(|c: char| !c.is_whitespace()).trim(),
            _ => text.trim(),
        };
        if text.is_empty() { why } else { format!("{why}. Its standard error ends:\n{text}") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.warden.is_none() {
            self.supervisor.abort();
        }
    }
}

fn bare(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Starts a shell that leads the server's process group, and ends that group once its own input closes.
///
/// The system closes it even if we are killed, when no destructor runs. The server's input closes too, so it has
/// a moment to end by itself, as the protocol asks. A group of its own also keeps Ctrl-C from the server.
#[cfg(unix)]
fn warden(server: &mut Command) -> Option<Child> {
    const SCRIPT: &str = "trap '' TERM; read -r line; sleep 1; kill -s TERM 0; sleep 2; kill -s KILL 0";
    let mut shell = bare("/bin/sh");
    shell
        .args(["-c", SCRIPT])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let warden = shell.spawn().ok()?;
    server.process_group(warden.id()?.try_into().ok()?);
    Some(warden)
}

#[cfg(not(unix))]
fn warden(_: &mut Command) -> Option<Child> {
    None
}

async fn supervise(
    mut child: Child,
    mut stderr: ChildStderr,
    log: Arc<Mutex<Vec<u8>>>,
    report: watch::Sender<Option<String>>,
) {
    let mut reading = std::pin::pin!(async {
        let mut chunk = vec![0; LOG_BYTES];
        while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
            let mut log = log.lock();
            log.extend_from_slice(&chunk[..count]);
            let excess = log.len().saturating_sub(LOG_BYTES);
            log.drain(..excess);
        }
    });
    let status = tokio::select! {
        () = &mut reading => child.wait().await,
        status = child.wait() => {
            timeout(LINGER, reading).await.ok();
            status
        }
    };
    report.send_replace(Some(status.map_or_else(|error| error.to_string(), |status| status.to_string())));
}
