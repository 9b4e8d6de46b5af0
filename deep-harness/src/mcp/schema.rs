//! Mends the argument schemas that providers refuse. One such tool would fail every request of the agent.
//!
//! The result may allow more than the server does, which checks the arguments itself.

use deep_models::ToolSpec;
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub(super) fn acceptable(given: &Schema) -> Value {
    let simplified = ToolSpec::new("", "", given.clone().into()).simplified_schema().as_object().cloned();
    let mut root = simplified.unwrap_or_default();
    let mut properties = take_properties(&mut root);
    // The top must be a plain object, so its alternatives give it their properties.
    for key in CHOICES {
        let Some(Value::Array(choices)) = root.remove(key) else { continue };
        for mut choice in choices {
            for (name, property) in choice.as_object_mut().map(take_properties).unwrap_or_default() {
                match properties.get_mut(&name) {
                    Some(known) if *known != property => {
                        *known = json!({ "anyOf": [known.take(), property] })
                    }
                    _ => drop(properties.insert(name, property)),
                }
            }
        }
    }
    root.retain(|key, _| !matches!(key.as_str(), "enum" | "const" | "not"));
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    let mut root = root.into();
    mend(&mut root);
    root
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
