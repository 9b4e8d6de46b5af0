//! The option `select`.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::reply::{Refusal, Reply};
use crate::types::TextBuffer;
use crate::types::state_json::{StateJson, write_fields, write_json, write_name};
use crate::weight;

/// Each field is copied, so without a limit a small request could cost many copies of a large state.
const MAX_FIELDS: usize = 100;

pub(crate) fn check_fields(fields: &[String]) -> Reply<()> {
    if fields.len() > MAX_FIELDS {
        return Err(Refusal::invalid(format!("`select` takes at most {MAX_FIELDS} fields")));
    }
    weight::check_small("`select`", weight::of_texts(fields), "name fields that exist")
}

/// As [`select`], but as text, for an object whose `values` are null because they are in `state`.
pub(crate) fn select_with_state(
    object: impl Serialize,
    state: Option<&StateJson>,
    fields: &[String],
) -> Reply<TextBuffer> {
    let (chosen, mut text) = (select(object, fields)?, TextBuffer::default());
    let Some((state, chosen)) = state.zip(chosen.as_object().filter(|it| it.contains_key("values"))) else {
        write_json(&mut text, &chosen);
        return Ok(text);
    };
    let is_wanted = |channel: &str| {
        fields.is_empty()
            || fields.iter().any(|it| it == "values" || it.strip_prefix("values.") == Some(channel))
    };
    text.add(b"{");
    write_fields(&mut text, chosen.iter().filter(|(name, _)| *name != "values"));
    write_name(&mut text, "values");
    state.write(&mut text, &is_wanted, &Map::new())?;
    text.add(b"}");
    Ok(text)
}

/// Only these fields of an object, or all if none is named. `values.NAME` is one channel.
pub(crate) fn select(object: impl Serialize, fields: &[String]) -> Reply<Value> {
    check_fields(fields)?;
    let whole = json!(object);
    if fields.is_empty() {
        return Ok(whole);
    }
    let mut chosen = json!({});
    for field in fields {
        if let Some(value) = whole.get(field) {
            chosen[field] = value.clone();
        } else if let Some((channel, values)) = field.strip_prefix("values.").zip(whole.get("values")) {
            let some = &mut chosen["values"];
            match values.get(channel) {
                Some(value) => some[channel] = value.clone(),
                None if some.is_null() => *some = json!({}),
                None => {}
            }
        } else {
            return Err(Refusal::invalid(format!("there is no field `{field}` to select")));
        }
    }
    Ok(chosen)
}
