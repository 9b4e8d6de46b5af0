//! What the suite found.

use std::fmt;

use super::support::{Flaw, Verdict};

/// The outcome of [`run`](super::run). It prints as a count and one line for each failure.
#[derive(Clone, Debug)]
#[must_use = "the suite does not panic, so assert that the report has passed"]
pub struct Report {
    checks: usize,
    failures: Vec<Failure>,
}

/// A check that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Its topic and name, such as `claims::a_second_claim_is_busy`.
    pub check: String,
    /// What happened instead.
    pub reason: String,
}

impl Report {
    pub(super) fn new() -> Self {
        Self { checks: 0, failures: Vec::new() }
    }

    pub(super) fn record(&mut self, check: String, verdict: Verdict) {
        self.checks += 1;
        self.failures.extend(verdict.err().map(|Flaw(reason)| Failure { check, reason }));
    }

    /// Whether every check passed.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// The checks that failed, in the order in which they ran.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} checks passed", self.checks - self.failures.len(), self.checks)?;
        self.failures.iter().try_for_each(|Failure { check, reason }| write!(f, "\n  {check}: {reason}"))
    }
}
