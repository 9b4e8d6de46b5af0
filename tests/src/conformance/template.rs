use serde_json::{Map, Value};

use super::case::Condition;

/// What `$name` and `#name` refer to.
#[derive(Clone)]
pub(super) struct Scope(pub Map<String, Value>);

impl Scope {
    pub(super) fn fill(&self, template: &Value) -> Value {
        match template {
            Value::String(text) => match text.split_at_checked(1) {
                Some(("$", name)) => self.0.get(name).cloned().unwrap_or_default(),
                Some(("#", name)) => self.0.get(name).map_or(0, length).into(),
                _ => template.clone(),
            },
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (key, self.fill(value))).collect(),
            _ => template.clone(),
        }
    }

    pub(super) fn holds(&self, condition: Option<&Condition>) -> bool {
        condition.is_none_or(|(left, operator, right)| {
            let (left, right) = (self.fill(left), self.fill(right));
            if operator == "==" {
                left == right
            } else {
                left.as_i64().zip(right.as_i64()).is_some_and(|(a, b)| a < b)
            }
        })
    }

    pub(super) fn with(mut self, name: &str, value: Value) -> Self {
        self.0.insert(name.to_owned(), value);
        self
    }
}

fn length(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    }
}
