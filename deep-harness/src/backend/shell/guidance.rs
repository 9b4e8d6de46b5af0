//! What a model is told of a shell, so that it and the file tools agree on where a file is.

use crate::backend::BackendErrorKind::InvalidPath;
use crate::backend::{BackendError, VirtualPath};

pub(in crate::backend) const IN_BASH: &str = "Commands run in bash.";
pub(in crate::backend) const IN_SH: &str =
    "Commands run in a POSIX sh, not in bash: there are no arrays, `{a,b}`, `[[` or `source`.";

/// For the model, wherever the file tools' `/` is the folder that commands start in.
pub(in crate::backend) const HOW_PATHS_MAP: &str = "Each command starts in the folder that the file tools call \
    `/`. So the file tools' `/src/a.txt` is `src/a.txt` in a command: use relative paths in commands, and \
    leave out the part that `pwd` prints when you give a path to a file tool.";

/// For the model, wherever a command's pipes are closed when it ends.
pub(in crate::backend) const BACKGROUND_JOBS: &str =
    "Send a background job's output to a file, or it may be stopped.";

/// The error for a path that starts with `root`, the shell's name for `/`. Taken as it is, it would put a file
/// in a copy of the root's path inside the root. It is not mapped, since `/app` may well hold an `app`.
pub(in crate::backend) fn shell_path_given(path: &VirtualPath, root: &VirtualPath) -> BackendError {
    let meant = path.relative_to(root).unwrap_or_default();
    let problem = format!(
        "this is the shell's path. The file tools' `/` is the folder that commands start in, so give /{meant}. \
         If you do mean a folder .{root} inside that, create it with a command first."
    );
    BackendError::new(InvalidPath, problem).at(path)
}
