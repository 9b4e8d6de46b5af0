//! Ids for tool calls.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// Stands in for a name that never came: a history with a nameless call cannot be sent.
pub(super) const UNNAMED: &str = "unnamed_tool";

/// `id`, with a number added if it is in `used` already. The result joins `used`.
pub(super) fn unused_id(id: &str, used: &mut HashSet<String>) -> String {
    let mut candidate = id.to_owned();
    let mut number = used.len();
    while !used.insert(candidate.clone()) {
        number += 1;
        candidate = format!("{id}_{number}");
    }
    candidate
}

pub(super) fn fresh_id() -> String {
    // Every `RandomState` has new keys.
    format!("call_{:016x}", RandomState::new().hash_one(SystemTime::now()))
}
