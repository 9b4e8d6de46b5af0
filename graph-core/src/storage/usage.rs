use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{RunRecord, RunStart, Text};

/// What a run has spent, as named counters such as `input_tokens`.
///
/// It lives outside the state, and nested graphs add to the ledger of the outermost run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usage(BTreeMap<Text, u64>);

impl Usage {
    /// A counter's value; 0 if nothing was added to it.
    pub fn get(&self, counter: &str) -> u64 {
        self.0.get(counter).copied().unwrap_or(0)
    }

    /// Adds to a counter.
    pub fn add(&mut self, counter: &str, amount: u64) {
        match self.0.get_mut(counter) {
            Some(total) => *total = total.saturating_add(amount),
            None => drop(self.0.insert(counter.into(), amount)),
        }
    }

    /// The counters, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(counter, amount)| (counter.as_str(), *amount))
    }

    /// Whether nothing was counted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> std::iter::Sum<&'a Usage> for Usage {
    fn sum<I: Iterator<Item = &'a Usage>>(ledgers: I) -> Self {
        let mut total = Self::default();
        ledgers.flat_map(Usage::iter).for_each(|(counter, amount)| total.add(counter, amount));
        total
    }
}

/// What some runs spent together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spent {
    /// The sum of their ledgers.
    pub usage: Usage,
    /// The sum of their durations, which leaves out the pauses between them.
    pub working_time: Duration,
}

impl Spent {
    /// The total of these runs, however each ended.
    pub fn by(runs: &[RunRecord]) -> Self {
        let millis = runs.iter().map(|run| run.working_ms).fold(0, u64::saturating_add);
        Self { usage: runs.iter().map(|run| &run.usage).sum(), working_time: Duration::from_millis(millis) }
    }
}

/// What a thread spent before the current run. See [`Context::earlier_runs`](crate::Context::earlier_runs).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EarlierRuns {
    /// In all its runs.
    pub on_thread: Spent,
    /// In the run that had its last input, and those after it. Nothing if the current run has new input.
    pub since_input: Spent,
}

impl EarlierRuns {
    /// What a resume finds after `run`, which found these.
    pub(crate) fn and(&self, run: &RunRecord) -> Self {
        let add = |spent: &Spent| Spent {
            usage: [&spent.usage, &run.usage].into_iter().sum(),
            working_time: spent.working_time.saturating_add(Duration::from_millis(run.working_ms)),
        };
        Self { on_thread: add(&self.on_thread), since_input: add(&self.since_input) }
    }

    pub(crate) fn before(current: &RunRecord, runs: &[RunRecord]) -> Self {
        let runs = &runs[..runs.partition_point(|run| run.number < current.number)];
        let has_input = |run: &RunRecord| matches!(run.start, RunStart::Input(_));
        let first =
            if has_input(current) { runs.len() } else { runs.iter().rposition(has_input).unwrap_or(0) };
        Self { on_thread: Spent::by(runs), since_input: Spent::by(&runs[first..]) }
    }
}
