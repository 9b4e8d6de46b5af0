//! Selections of items and of namespaces. Each applies itself, so all stores agree and none skips a condition.

use serde::Serialize;
use serde_json::Value;

use super::filter::Filter;
use super::{Comparison, Item, RESERVED, owned};
use crate::Result;

/// Which items [`Store::search`](super::Store::search) gives.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Search {
    prefix: Vec<String>,
    exact: bool,
    key_prefix: String,
    filters: Vec<Filter>,
    offset: usize,
    limit: usize,
    #[serde(skip)]
    budget: Option<(usize, Cost)>,
    #[serde(skip)]
    refresh: Option<bool>,
}

type Cost = fn(&Item) -> usize;

impl Search {
    /// Every item whose namespace starts with these whole labels.
    pub fn under(prefix: &[impl AsRef<str>]) -> Self {
        Self { prefix: owned(prefix), ..Self::all() }
    }

    /// Every item of this namespace, and of none below it.
    pub fn within(namespace: &[impl AsRef<str>]) -> Self {
        Self { exact: true, ..Self::under(namespace) }
    }

    /// Every item.
    pub fn all() -> Self {
        let (prefix, key_prefix, filters) = Default::default();
        let (budget, refresh) = (None, None);
        Self { prefix, exact: false, key_prefix, filters, offset: 0, limit: usize::MAX, budget, refresh }
    }

    /// Only items whose key starts with this text.
    pub fn key_prefix(self, prefix: impl Into<String>) -> Self {
        Self { key_prefix: prefix.into(), ..self }
    }

    /// Only items whose field at `path`, a list of object keys, compares so with `operand`. Filters add up.
    pub fn filter(
        mut self,
        path: &[impl AsRef<str>],
        comparison: Comparison,
        operand: impl Into<Value>,
    ) -> Self {
        self.filters.push(Filter { path: owned(path), comparison, operand: operand.into() });
        self
    }

    /// Adds filters in their JSON form, such as `{"kind": "tea", "stock": {"bags": {"$gte": 4}}}`.
    ///
    /// An unknown operator fails with [`InvalidFilter`](crate::ErrorKind::InvalidFilter).
    pub fn filter_json(mut self, filter: &Value) -> Result<Self> {
        Filter::parse(&[], filter, &mut self.filters).map(|()| self)
    }

    /// Skips this many of the items that match.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Stops after the item with which the costs add up to `budget`, so that large items can be read in parts.
    pub fn until_cost(self, budget: usize, cost: fn(&Item) -> usize) -> Self {
        Self { budget: Some((budget, cost)), ..self }
    }

    /// Whether the items that are found start their time again, whatever the store's [`Expiry`](super::Expiry) says.
    pub fn refresh(self, refresh: bool) -> Self {
        Self { refresh: Some(refresh), ..self }
    }

    /// For a store: what was given to [`refresh`](Self::refresh).
    pub fn asked_refresh(&self) -> Option<bool> {
        self.refresh
    }

    /// The same search with no offset or budget, for as many items as it takes to fill its page after `spare` of them
    /// are dropped. A wrapper that adds or hides items asks its store for these, and then [selects](Self::select).
    pub fn widened(&self, spare: usize) -> Self {
        let limit = self.offset.saturating_add(self.limit).saturating_add(spare);
        Self { offset: 0, limit, budget: None, ..self.clone() }
    }

    /// The same search below these labels.
    pub(super) fn inside(mut self, outer: &[&str]) -> Self {
        self.prefix.splice(..0, owned(outer));
        self
    }

    /// For a store: the labels that each match's namespace starts with, and the text that its key starts with.
    pub fn prefixes(&self) -> (&[String], &str) {
        (&self.prefix, &self.key_prefix)
    }

    /// For a store: the result, given at least the matching items in order. It reads no more than it needs.
    pub fn select<I: std::borrow::Borrow<Item>, E>(
        &self,
        candidates: impl IntoIterator<Item = Result<I, E>>,
    ) -> Result<Vec<I>, E> {
        let matching = candidates
            .into_iter()
            .take_while(|item| {
                !item.as_ref().is_ok_and(|item| is_hidden(&self.prefix, &item.borrow().namespace))
            })
            .filter(|item| item.as_ref().map_or(true, |item| self.matches(item.borrow())));
        let (mut found, mut spent) = (Vec::new(), 0_usize);
        for item in page(matching, self.offset, self.limit) {
            let item = item?;
            let is_last = self.budget.is_some_and(|(budget, cost)| {
                spent = spent.saturating_add(cost(item.borrow()));
                spent >= budget
            });
            found.push(item);
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    /// For a store: whether the item is in the right place and passes the filters.
    pub fn matches(&self, item: &Item) -> bool {
        item.namespace.starts_with(&self.prefix)
            && (!self.exact || item.namespace.len() == self.prefix.len())
            && item.key.starts_with(&self.key_prefix)
            && self.filters.iter().all(|filter| filter.passes(&item.value))
    }
}

/// Which namespaces [`Store::list_namespaces`](super::Store::list_namespaces) gives.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Listing {
    prefix: Vec<String>,
    suffix: Vec<String>,
    max_depth: usize,
    offset: usize,
    limit: usize,
}

impl Listing {
    /// Every namespace that starts with these whole labels.
    pub fn under(prefix: &[impl AsRef<str>]) -> Self {
        Self { prefix: owned(prefix), ..Self::all() }
    }

    /// Every namespace.
    pub fn all() -> Self {
        Self { prefix: Vec::new(), suffix: Vec::new(), max_depth: usize::MAX, offset: 0, limit: usize::MAX }
    }

    /// Only those that end with these whole labels.
    pub fn ending_with(self, suffix: &[impl AsRef<str>]) -> Self {
        Self { suffix: owned(suffix), ..self }
    }

    /// Cuts each to this many labels, and lists those that are then equal once.
    pub fn max_depth(self, max_depth: usize) -> Self {
        Self { max_depth, ..self }
    }

    /// Skips this many of the results.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Lists, below these labels, enough namespaces to [select](Self::select) from.
    pub(super) fn candidates_inside(&self, outer: &[&str]) -> Self {
        let all = Self { prefix: [owned(outer), self.prefix.clone()].concat(), ..Self::all() };
        // A suffix could match the outer labels, so it has to be applied without them.
        if !self.suffix.is_empty() {
            return all;
        }
        let depth = self.max_depth.saturating_add(outer.len()).max(all.prefix.len());
        all.max_depth(depth).limit(self.offset.saturating_add(self.limit))
    }

    /// For a store: the labels that each match starts with.
    pub fn prefix(&self) -> &[String] {
        &self.prefix
    }

    /// For a store: the result, given at least the matching namespaces in order.
    pub fn select<E>(
        &self,
        candidates: impl IntoIterator<Item = Result<Vec<String>, E>>,
    ) -> Result<Vec<Vec<String>>, E> {
        let mut last = None;
        let visible =
            candidates.into_iter().take_while(|it| !it.as_ref().is_ok_and(|it| is_hidden(&self.prefix, it)));
        let distinct = visible.filter_map(|candidate| {
            let Ok(mut labels) = candidate else { return Some(candidate) };
            let matches = labels.starts_with(&self.prefix) && labels.ends_with(&self.suffix);
            labels.truncate(self.max_depth);
            (matches && last.as_ref() != Some(&labels)).then(|| Ok(last.insert(labels).clone()))
        });
        page(distinct, self.offset, self.limit).collect()
    }
}

fn is_hidden(prefix: &[String], namespace: &[String]) -> bool {
    prefix.is_empty() && namespace.first().is_some_and(|label| label.starts_with(RESERVED))
}

/// An error counts even among the skipped.
fn page<T, E>(
    all: impl Iterator<Item = Result<T, E>>,
    offset: usize,
    limit: usize,
) -> impl Iterator<Item = Result<T, E>> {
    let wanted = all.enumerate().filter(move |(place, found)| *place >= offset || found.is_err());
    wanted.map(|(_, found)| found).take(limit)
}
