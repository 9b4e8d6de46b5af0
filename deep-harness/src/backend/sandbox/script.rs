//! Calling the functions of `files.sh`.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{CommandLimits, SandboxBackend};
use crate::backend::BackendErrorKind::*;
use crate::backend::shell::guidance::shell_path_given;
use crate::backend::{BackendError, BackendResult, Execution, VirtualPath};

/// How long one step of a file operation may take.
pub(super) const STEP_TIME: Duration = Duration::from_secs(60);

/// The most that a function is told to print: the largest file in base64, and some room.
pub(super) const MAX_PRINTED: usize = 44 << 20;

/// The most bytes of paths in one call, which keeps it below the limit on a command's length.
const MAX_BATCH_BYTES: usize = 48 << 10;

static FUNCTIONS: LazyLock<String> = LazyLock::new(|| without_comments(include_str!("files.sh")));

pub(super) fn without_comments(script: &str) -> String {
    script
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with('#'))
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// The text as one word of a POSIX shell.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A word that no file's name or content has by chance.
pub(super) fn nonce() -> String {
    format!("{:016x}", RandomState::new().hash_one(()))
}

/// The first of `paths` that fit in one call, and at least one.
pub(super) fn batch<'a>(paths: impl IntoIterator<Item = &'a VirtualPath>, most: usize) -> Vec<&'a str> {
    let mut bytes = 0;
    let fits = |path: &&str| {
        bytes += quote(path).len() + 2;
        bytes <= MAX_BATCH_BYTES
    };
    paths.into_iter().map(VirtualPath::as_str).take(most).take_while(fits).collect()
}

/// Decodes what `base64` printed, as far as it got.
pub(super) fn decode(printed: &str) -> BackendResult<Vec<u8>> {
    let joined: String = printed.lines().collect();
    STANDARD
        .decode(&joined.as_bytes()[..joined.len() / 4 * 4])
        .map_err(|error| BackendError::new(Other, format!("the sandbox's `base64` misbehaves: {error}")))
}

/// The error for a step that did not succeed.
pub(super) fn step_failed(step: &Execution) -> BackendError {
    if step.timed_out {
        return BackendError::new(Other, "the sandbox did not answer in time.");
    }
    let said = step.stderr.trim();
    let kind = if said.contains("Permission denied") || said.contains("Read-only") { Denied } else { Other };
    let said = &said[..said.floor_char_boundary(500)];
    BackendError::new(kind, format!("the sandbox failed with exit code {}: {said}", step.exit_code))
}

impl SandboxBackend {
    /// Calls `op_<name>`, however that ends.
    pub(super) async fn attempt(
        &self,
        name: &str,
        args: &[&str],
        time: Duration,
    ) -> BackendResult<Execution> {
        let root = quote(self.root.as_str().trim_end_matches('/'));
        let args: Vec<_> = args.iter().map(|arg| quote(arg)).collect();
        let command = format!("root={root}\n{}op_{name} {}", *FUNCTIONS, args.join(" "));
        self.sandbox.execute(&command, CommandLimits::new(time, MAX_PRINTED + (4 << 20))).await
    }

    /// Calls `op_<name>` for `path`, and gives what it printed.
    pub(super) async fn call(&self, name: &str, args: &[&str], path: &VirtualPath) -> BackendResult<String> {
        let step = self.attempt(name, args, STEP_TIME).await.map_err(|error| error.at(path))?;
        match step.exit_code {
            // The name of a file that is not UTF-8 would come back as the name of another.
            0 if step.stdout.contains('\u{fffd}') && !path.as_str().contains('\u{fffd}') => {
                Err(InvalidPath.at(path))
            }
            0 => Ok(step.stdout),
            code => Err(self.refusal(code, path).unwrap_or_else(|| step_failed(&step).at(path))),
        }
    }

    /// The meaning of one of the script's own exit codes.
    pub(super) fn refusal(&self, code: i32, path: &VirtualPath) -> Option<BackendError> {
        let error = match code {
            70 => NotFound.into(),
            71 => IsDirectory.into(),
            72 => NotDirectory.into(),
            73 => SpecialFile.into(),
            74 => Denied.into(),
            75 => BackendError::new(Denied, "a link leads outside the workspace, so it was not followed."),
            76 => BackendError::new(Other, "too many links in a row."),
            77 => Conflict.into(),
            78 => BackendError::new(Denied, "this file is read-only."),
            79 => shell_path_given(path, &self.root),
            80 => BackendError::new(TooLarge, "reading cannot start that far into a file. Use a command."),
            81 => BackendError::new(InvalidArgument, "the offset is past the end of the file."),
            _ => return None,
        };
        Some(error.at(path))
    }
}
