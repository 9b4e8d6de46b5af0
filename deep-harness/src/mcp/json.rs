//! The `mcpServers` file, which other programs own and add their own keys to.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::McpSettings;
use super::settings::OPTIONAL_KEYS;

pub(super) fn servers(file: &[u8]) -> Result<BTreeMap<String, McpSettings>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
    if is_malformed {
        return Err("it is in an unknown encoding; save it as UTF-8".into());
    }
    let mut root: Value = serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))?;
    let listed = ["mcpServers", "servers"].iter().find_map(|wanted| {
        let mut entries = root.as_object_mut()?.iter_mut();
        Some(entries.find(|(key, _)| key.eq_ignore_ascii_case(wanted))?.1.take())
    });
    let Some(Value::Object(listed)) = listed else {
        return Err(r#"it must be of the form {"mcpServers": {"NAME": {...}}}"#.into());
    };
    let known = serde_json::to_value(McpSettings::default()).unwrap_or_default();
    let read = |(name, entry): (String, Value)| {
        let Value::Object(entry) = entry else {
            return Err(format!("the server `{name}` must be an object"));
        };
        let entry: Map<_, _> = entry
            .into_iter()
            .map(usual_form)
            .filter(|(key, value)| {
                (known.get(key).is_some() || OPTIONAL_KEYS.contains(&key.as_str())) && !value.is_null()
            })
            .collect();
        match serde_path_to_error::deserialize(Value::Object(entry)) {
            Ok(settings) => Ok((name, settings)),
            Err(error) => {
                // The rest of the message quotes the value, which may be a key.
                let message = error.inner().to_string();
                let expected = message.rsplit_once(", expected ").map_or("another value", |(_, what)| what);
                Err(format!("`{}` of the server `{name}` must be {expected}", error.path()))
            }
        }
    };
    listed.into_iter().map(read).collect()
}

/// People write `"PORT": 8080` and `"Disabled"`, and some programs have their own names for keys.
fn usual_form((key, mut value): (String, Value)) -> (String, Value) {
    let as_text = |item: &mut Value| {
        if item.is_number() || item.is_boolean() {
            *item = item.to_string().into();
        }
    };
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(as_text),
        Value::Object(named) => named.values_mut().for_each(as_text),
        _ => {}
    }
    let key = key.to_ascii_lowercase();
    match key.as_str() {
        "serverurl" | "httpurl" => ("url".to_owned(), value),
        "disabledtools" | "excludetools" => ("disabled_tools".to_owned(), value),
        _ => (key, value),
    }
}
