//! Mends the argument schemas that providers refuse. One such tool would fail every request of the agent.
//!
//! The result may allow more than the server does, which checks the arguments itself.

use std::collections::{BTreeMap, HashSet};

use deep_models::ToolSpec;
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub(super) fn acceptable(given: &Schema) -> Value {
    let simplified = ToolSpec::new("", "", given.clone().into()).simplified_schema().as_object().cloned();
    let mut root = simplified.unwrap_or_default();
    let properties = gather_properties(&mut root);
    root.retain(|key, _| !matches!(key.as_str(), "enum" | "const" | "not"));
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    let mut root = root.into();
    mend(&mut root);
    root
}

/// The top must be a plain object, so its alternatives give it their properties.
fn gather_properties(root: &mut Schema) -> Schema {
    let mut all = Vec::from_iter(take_properties(root));
    for key in CHOICES {
        let Some(Value::Array(mut choices)) = root.remove(key) else { continue };
        all.extend(choices.iter_mut().filter_map(Value::as_object_mut).flat_map(take_properties));
    }
    let (mut seen, mut forms) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, form) in all.iter().filter(|property| seen.insert(*property)) {
        forms.entry(name).or_default().push(form);
    }
    let one_of = |forms: &[&Value]| match forms {
        [only] => Value::clone(only),
        several => json!({ "anyOf": several }),
    };
    forms.into_iter().map(|(name, forms)| (name.clone(), one_of(&forms))).collect()
}

fn take_properties(schema: &mut Schema) -> Schema {
    if let Some(Value::Object(properties)) = schema.remove("properties") { properties } else { Schema::new() }
}

fn mend(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| match key.as_str() {
        "required" => value.is_array(),
        "properties" => value.is_object(),
        "description" | "title" | "items" => !value.is_null(),
        _ => true,
    });
    if schema.get("type").is_some_and(|kind| kind == "array") {
        schema.entry("items").or_insert_with(|| json!({}));
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties", Value::Object(named)) => named.values_mut().for_each(mend),
            (key, Value::Array(choices)) if CHOICES.contains(&key) => choices.iter_mut().for_each(mend),
            ("items" | "additionalProperties", inner) => mend(inner),
            _ => {}
        }
    }
}
