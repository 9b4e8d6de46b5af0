//! Conditions on an item's value.

use std::cmp::Ordering;

use serde::Serialize;
use serde_json::Value;

use crate::error::listed;
use crate::{Error, ErrorKind, Result};

/// How a field must compare with a given value.
///
/// Numbers compare by value, so `1` equals `1.0`, and strings bytewise. Other values, and values of different
/// types, have no order. A missing field passes only `NotEqual`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Comparison {
    /// `$eq`
    Equal,
    /// `$ne`
    NotEqual,
    /// `$gt`
    Above,
    /// `$gte`
    AtLeast,
    /// `$lt`
    Below,
    /// `$lte`
    AtMost,
}

const OPERATORS: [(&str, Comparison); 6] = [
    ("$eq", Comparison::Equal),
    ("$ne", Comparison::NotEqual),
    ("$gt", Comparison::Above),
    ("$gte", Comparison::AtLeast),
    ("$lt", Comparison::Below),
    ("$lte", Comparison::AtMost),
];

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Filter {
    pub path: Vec<String>,
    pub comparison: Comparison,
    pub operand: Value,
}

impl Filter {
    pub(crate) fn passes(&self, value: &Value) -> bool {
        let field = self.path.iter().try_fold(value, |value, name| value.get(name));
        let order = field.and_then(|field| order(field, &self.operand));
        let is_equal = || order.map_or_else(|| field == Some(&self.operand), Ordering::is_eq);
        match self.comparison {
            Comparison::Equal => is_equal(),
            Comparison::NotEqual => !is_equal(),
            Comparison::Above => order.is_some_and(Ordering::is_gt),
            Comparison::AtLeast => order.is_some_and(Ordering::is_ge),
            Comparison::Below => order.is_some_and(Ordering::is_lt),
            Comparison::AtMost => order.is_some_and(Ordering::is_le),
        }
    }

    /// Adds the filters that `condition` puts on the field at `path`.
    pub(crate) fn parse(path: &[String], condition: &Value, filters: &mut Vec<Self>) -> Result<()> {
        let on_field =
            |comparison, operand: &Value| Self { path: path.to_vec(), comparison, operand: operand.clone() };
        let parts = match condition.as_object() {
            Some(parts) if path.is_empty() || !parts.is_empty() => parts,
            None if path.is_empty() => return Err(invalid("a filter must be a JSON object of field names")),
            _ => {
                filters.push(on_field(Comparison::Equal, condition));
                return Ok(());
            }
        };
        for (name, operand) in parts {
            if !name.starts_with('$') {
                Self::parse(&[path, std::slice::from_ref(name)].concat(), operand, filters)?;
                continue;
            }
            let Some(&(_, comparison)) = OPERATORS.iter().find(|(operator, _)| operator == name) else {
                let known = listed(OPERATORS.map(|(operator, _)| operator));
                return Err(invalid(format!(
                    "a filter has the unknown operator `{name}`; use one of {known}"
                )));
            };
            filters.push(on_field(comparison, operand));
        }
        Ok(())
    }
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidFilter, why)
}

fn order(field: &Value, operand: &Value) -> Option<Ordering> {
    match (field, operand) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        // Large integers that differ can be the same float.
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        _ => None,
    }
}
