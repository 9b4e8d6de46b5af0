use serde::{Deserialize, Serialize};

/// How a command ended. Start from [`Execution::new`] and set the other fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Execution {
    /// Its standard output, decoded lossily.
    pub stdout: String,
    /// Its standard error, decoded lossily.
    pub stderr: String,
    /// Its exit code: 124 after a timeout, and 128 plus the number of a signal that ended it.
    pub exit_code: i32,
    /// Whether it was stopped at its time limit. The output is what it wrote until then.
    pub timed_out: bool,
    /// Whether a part of the output was left out.
    pub truncated: bool,
}

impl Execution {
    /// What stands before and after an output's size, in the place of its middle.
    pub(crate) const GAP: [&str; 2] = ["\n[… the middle of ", " bytes is left out …]\n"];

    /// A command that ended by itself, with all of its output.
    pub fn new(exit_code: i32, stdout: impl Into<String>, stderr: impl Into<String>) -> Self {
        Self { stdout: stdout.into(), stderr: stderr.into(), exit_code, timed_out: false, truncated: false }
    }
}
