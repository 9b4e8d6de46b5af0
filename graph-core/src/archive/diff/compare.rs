//! Comparing two JSON values.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::{Change, Part};

/// Matching long lists that have little in common takes quadratic time. After this the answer is less tight.
const PATIENCE: Duration = Duration::from_secs(2);

/// The differences between two values, either of which may be absent.
pub(super) fn values(before: Option<&Value>, after: Option<&Value>) -> Vec<Change> {
    if before == after {
        return Vec::new();
    }
    parts(before, after).unwrap_or_else(|| vec![difference(Part::Whole, before, after)])
}

fn difference(at: Part, before: Option<&Value>, after: Option<&Value>) -> Change {
    let inside = parts(before, after).unwrap_or_default();
    Change { at, before: before.cloned(), after: after.cloned(), inside, by: None, earlier: Vec::new() }
}

/// `None` unless both are made of the same kind of part.
pub(super) fn parts(before: Option<&Value>, after: Option<&Value>) -> Option<Vec<Change>> {
    match (before?, after?) {
        (Value::Array(before), Value::Array(after)) => Some(sequences(before, after, Part::Item)),
        (Value::Object(before), Value::Object(after)) => {
            let keys = before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter();
            let changed = keys.filter(|key| before.get(*key) != after.get(*key));
            Some(
                changed
                    .map(|key| difference(Part::Key(key.clone()), before.get(key), after.get(key)))
                    .collect(),
            )
        }
        (Value::String(before), Value::String(after)) if before.contains('\n') || after.contains('\n') => {
            // A last line end counts as a further line only if it is itself a difference.
            let ends_alike = [before, after].iter().all(|text| text.is_empty() || text.ends_with('\n'));
            let lines = |text: &str| -> Vec<Value> {
                let mut lines: Vec<_> = text.split('\n').map(Value::from).collect();
                lines.pop_if(|_| ends_alike || text.is_empty());
                lines
            };
            Some(sequences(&lines(before), &lines(after), |index| Part::Line(index + 1)))
        }
        _ => None,
    }
}

fn sequences<'a>(before: &'a [Value], after: &'a [Value], part: fn(usize) -> Part) -> Vec<Change> {
    let mut numbers = HashMap::new();
    let [old, new] = [before, after].map(|items| {
        let number = |item: &'a Value| {
            let next = numbers.len();
            *numbers.entry(item).or_insert(next)
        };
        items.iter().map(number).collect::<Vec<_>>()
    });
    let mut found = Vec::new();
    for span in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE)) {
        let (tag, removed, mut added) = span.as_tag_tuple();
        if tag == DiffTag::Equal {
            continue;
        }
        // An item with an id is replaced only by its own next version.
        let places: HashMap<_, _> = added.clone().filter_map(|at| Some((after[at].get("id")?, at))).collect();
        let addition = |at: usize| difference(part(at), None, Some(&after[at]));
        for gone in removed {
            let successor = match before[gone].get("id") {
                Some(id) => places.get(id).copied(),
                None => Some(added.start),
            };
            let Some(at) = successor.filter(|at| added.contains(at)) else {
                found.push(difference(part(gone), Some(&before[gone]), None));
                continue;
            };
            found.extend((added.start..at).map(addition));
            found.extend(
                (old[gone] != new[at]).then(|| difference(part(at), Some(&before[gone]), Some(&after[at]))),
            );
            added.start = at + 1;
        }
        found.extend(added.map(addition));
    }
    found
}
