//! The sandbox behind a program that starts `sh` somewhere else.
//!
//! The program's only added argument is `sh`, and all else goes through its input. So it does not matter whether
//! the arguments arrive as they are, or are joined and parsed again.

use std::ffi::OsString;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::script::{STEP_TIME, nonce, quote, step_failed, without_comments};
use super::{CommandLimits, Sandbox};
use crate::backend::BackendErrorKind::Other;
use crate::backend::shell::capture::{Capture, execution};
use crate::backend::shell::process::{Group, LINGER, STOP_FUNCTION, check_command, wait_for_room};
use crate::backend::{BackendError, BackendResult, Execution};

/// How long the far side gets to stop a command and send the last of its output.
const STOP_TIME: Duration = Duration::from_secs(2);
/// How long after the time limit the far side stops a command unasked.
const BACKSTOP_SECONDS: u64 = 5;
const MAX_DIAGNOSIS_BYTES: usize = 4096;

pub(super) struct Launcher {
    pub program: OsString,
    /// Gives the arguments for one launch, which holds them until it has ended. It may block.
    pub args: Arc<dyn Fn() -> Args + Send + Sync>,
    /// The program's whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// Where commands start; if empty, wherever `sh` does.
    pub folder: String,
    pub notes: Option<String>,
}

pub(super) type Args = Arc<dyn AsRef<[OsString]> + Send + Sync>;

/// The exit code, unless time ran out, and both streams.
type Ended = (Option<i32>, Capture, Capture);

impl Launcher {
    async fn run(&self, command: &str, input: Option<&[u8]>, limits: CommandLimits) -> BackendResult<Ended> {
        check_command(command)?;
        let _room = wait_for_room().await;
        let mark = nonce();
        let script = self.script(command, &mark, input.is_some(), limits.timeout);
        let args = self.args.clone();
        let args = tokio::task::spawn_blocking(move || args()).await;
        let args = args.map_err(|lost| BackendError::new(Other, lost.to_string()))?;
        let mut program = Command::new(&self.program);
        program
            .args((*args).as_ref())
            .arg("sh")
            .env_clear()
            .envs(self.env.iter().cloned())
            .stdin(Stdio::piped());
        let (mut group, stdout, stderr) = Group::spawn(&mut program).map_err(|error| {
            BackendError::new(Other, format!("cannot run {}: {error}.", self.program.display()))
        })?;
        let mut stdin = group.take_stdin();
        let mut out = Marked::new(stdout, &mark, limits.max_output_bytes);
        let mut err = Marked::new(stderr, &mark, limits.max_output_bytes);

        let mut started = false;
        let talk = async {
            stdin.as_mut()?.write_all(script.as_bytes()).await.ok()?;
            out.until_mark().await?;
            (started, out.capture) = (true, Capture::new(limits.max_output_bytes));
            // Closing the input ends an upload. For any other command it is the lifeline.
            let upload = input.and_then(|bytes| Some((bytes, stdin.take()?)));
            let send = async move {
                let (bytes, mut pipe) = upload?;
                pipe.write_all(bytes).await.ok()
            };
            join(send, out.until_mark()).await.1
        };
        let finish = async {
            match join(talk, err.until_mark()).await {
                (Some(code), _) => Ok(code),
                (None, _) => group.wait().await,
            }
        };
        let code = timeout(limits.timeout, finish).await.ok().transpose()?;

        drop(stdin);
        if code.is_none() && started {
            timeout(STOP_TIME, join(out.until_mark(), err.until_mark())).await.ok();
        }
        timeout(LINGER, group.wait()).await.ok();
        let (out, err) = (out.finish(), err.finish());
        match code {
            Some(code) if !started => Err(self.did_not_start(code, err)),
            // What came before the start is not the command's.
            _ => Ok((code, if started { out } else { Capture::new(limits.max_output_bytes) }, err)),
        }
    }

    fn script(&self, command: &str, mark: &str, has_input: bool, limit: Duration) -> String {
        format!(
            "{{ folder={} command={} mark={mark} seconds={} has_input={} stop={}\n{}}}\n",
            quote(&self.folder),
            quote(command),
            limit.as_secs().min(1 << 30) + BACKSTOP_SECONDS,
            if has_input { "yes" } else { "" },
            quote(&without_comments(STOP_FUNCTION)),
            without_comments(include_str!("launch.sh")),
        )
    }

    fn did_not_start(&self, code: i32, stderr: Capture) -> BackendError {
        let said = String::from_utf8_lossy(&stderr.into_bytes()).into_owned();
        let said = match said[..said.floor_char_boundary(MAX_DIAGNOSIS_BYTES)].trim() {
            "" => "It printed no error.".to_owned(),
            said => format!("It said: {said:?}."),
        };
        let program = self.program.display();
        BackendError::new(Other, format!("{program} ended with exit code {code} and ran nothing. {said}"))
    }

    /// What a transfer printed, if it succeeded.
    async fn transfer(
        &self,
        command: &str,
        input: Option<&[u8]>,
        max_bytes: usize,
    ) -> BackendResult<Vec<u8>> {
        let limits = CommandLimits::new(STEP_TIME, max_bytes.max(MAX_DIAGNOSIS_BYTES));
        match self.run(command, input, limits).await? {
            (Some(0), out, _) => Ok(out.into_bytes()),
            (code, out, err) => Err(step_failed(&execution(code, out, err))),
        }
    }
}

#[async_trait]
impl Sandbox for Launcher {
    async fn execute(&self, command: &str, limits: CommandLimits) -> BackendResult<Execution> {
        self.run(command, None, limits).await.map(|(code, out, err)| execution(code, out, err))
    }

    async fn upload(&self, path: &str, bytes: Vec<u8>) -> BackendResult<()> {
        let (path, size) = (quote(path), bytes.len());
        // A lost connection looks like the end of the input.
        let command = format!("umask 077; cat >{path} && [ $(wc -c <{path}) -eq {size} ]");
        self.transfer(&command, Some(&bytes), 0).await.map(drop)
    }

    async fn download(&self, path: &str, max_bytes: u64) -> BackendResult<Vec<u8>> {
        let most = max_bytes.saturating_add(1).min(isize::MAX as u64);
        let bytes = self.transfer(&format!("head -c {most} <{}", quote(path)), None, most as usize).await?;
        if bytes.len() as u64 > max_bytes { Err(BackendError::too_large(max_bytes)) } else { Ok(bytes) }
    }

    fn notes(&self) -> Option<String> {
        self.notes.clone()
    }
}

/// A stream with marks in it: a control character, a nonce and a number of three digits.
struct Marked<R> {
    pipe: R,
    mark: Vec<u8>,
    /// Read, but not yet known to be output.
    pending: Vec<u8>,
    capture: Capture,
}

impl<R: AsyncRead + Unpin> Marked<R> {
    const DIGITS: usize = 3;

    fn new(pipe: R, nonce: &str, limit: usize) -> Self {
        Self { pipe, mark: format!("\x01{nonce}").into(), pending: Vec::new(), capture: Capture::new(limit) }
    }

    /// Captures up to the next mark and gives its number, unless the pipe closes. Cancelling this loses nothing.
    async fn until_mark(&mut self) -> Option<i32> {
        let length = self.mark.len() + Self::DIGITS;
        loop {
            let found = memchr::memmem::find(&self.pending, &self.mark);
            let output = found.unwrap_or(self.pending.len().saturating_sub(length));
            self.capture.push(&self.pending[..output]);
            self.pending.drain(..output);
            if found.is_some() && self.pending.len() >= length {
                let mark: Vec<_> = self.pending.drain(..length).collect();
                return str::from_utf8(&mark[self.mark.len()..]).ok()?.parse().ok();
            }
            self.pending.reserve(64 << 10);
            self.pipe.read_buf(&mut self.pending).await.ok().filter(|count| *count > 0)?;
        }
    }

    fn finish(mut self) -> Capture {
        self.capture.push(&self.pending);
        self.capture
    }
}
