use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a run has spent, as named counters such as `input_tokens`.
///
/// It lives outside the state, and nested graphs add to the ledger of the outermost run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usage(BTreeMap<String, u64>);

impl Usage {
    /// A counter's value; 0 if nothing was added to it.
    pub fn get(&self, counter: &str) -> u64 {
        self.0.get(counter).copied().unwrap_or(0)
    }

    /// Adds to a counter.
    pub fn add(&mut self, counter: &str, amount: u64) {
        match self.0.get_mut(counter) {
            Some(total) => *total = total.saturating_add(amount),
            None => drop(self.0.insert(counter.to_owned(), amount)),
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
