//! Finding JSON in a model's text. Only slips with one reading are mended: no value or bracket is ever added.

use serde_json::Value;

pub(super) const UNFINISHED: &str = "its JSON is not finished";

/// As deep as a call's arguments may be, so that an answer can always be stored.
const MAX_DEPTH: usize = 48;

/// The outermost values in `text`, or why one of them cannot be read.
pub(super) fn values_in(text: &str) -> Result<Vec<Value>, String> {
    let bare = text.trim().trim_start_matches("```json").trim_matches('`').trim();
    if let Ok(scalar @ (Value::String(_) | Value::Number(_) | Value::Bool(_) | Value::Null)) =
        serde_json::from_str(bare)
    {
        return Ok(vec![scalar]);
    }
    let (mut values, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(['{', '[']) {
        rest = &rest[start..];
        if !opens_a_value(rest) {
            rest = &rest[1..];
            continue;
        }
        // Passing over a broken value could make one of its parts, or an example beside it, the answer.
        let (json, length) = normalize(rest)?;
        match serde_json::from_str(&json) {
            Ok(value) => values.push(value),
            // Such as "[1-3]" in prose.
            Err(_) if !json.contains(['{', '"']) => {}
            Err(error) => return Err(format!("it is not valid JSON ({error})")),
        }
        rest = &rest[length..];
    }
    Ok(values)
}

/// Tells a value's bracket from one in prose.
fn opens_a_value(text: &str) -> bool {
    let inside = text[1..].trim_start();
    let (word, after) = inside.split_at(inside.find(|c| !is_word(c)).unwrap_or(inside.len()));
    let is_literal = literal(word).is_some() || word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    inside.is_empty()
        || inside.starts_with(['"', '\'', '/'])
        || match text.starts_with('{') {
            true => inside.starts_with('}') || (!word.is_empty() && after.trim_start().starts_with(':')),
            false => {
                inside.starts_with(['{', '[', ']'])
                    || (is_literal && after.trim_start().starts_with([',', ']']))
            }
        }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || "_$.+-".contains(c)
}

fn literal(word: &str) -> Option<&'static str> {
    match word {
        "true" | "True" => Some("true"),
        "false" | "False" => Some("false"),
        "null" | "None" => Some("null"),
        _ => None,
    }
}

/// The value that `text` starts with, as strict JSON, and how many bytes of `text` it took.
fn normalize(text: &str) -> Result<(String, usize), String> {
    let (mut json, mut depth, mut rest) = (String::new(), 0, text);
    loop {
        let next = rest.chars().next().ok_or(UNFINISHED)?;
        let taken = match next {
            '"' | '\'' => string(rest, next, &mut json).ok_or(UNFINISHED)?,
            '/' if rest.starts_with("//") => rest.find('\n').ok_or(UNFINISHED)?,
            '/' if rest.starts_with("/*") => rest[2..].find("*/").ok_or(UNFINISHED)? + 4,
            _ if is_word(next) => {
                let (word, after) = rest.split_at(rest.find(|c| !is_word(c)).ok_or(UNFINISHED)?);
                match after.trim_start().starts_with(':') {
                    true => json.extend(["\"", word, "\""]),
                    false => json.push_str(literal(word).unwrap_or(word)),
                }
                word.len()
            }
            '}' | ']' => {
                json.truncate(json.trim_end().strip_suffix(',').unwrap_or(&json).len());
                json.push(next);
                depth -= 1;
                1
            }
            _ => {
                depth += usize::from(matches!(next, '{' | '['));
                json.push(next);
                next.len_utf8()
            }
        };
        rest = &rest[taken..];
        if depth > MAX_DEPTH {
            return Err("its JSON is nested too deeply".into());
        } else if depth == 0 {
            return Ok((json, text.len() - rest.len()));
        }
    }
}

/// Copies the string that `text` starts with, and gives its length there.
fn string(text: &str, quote: char, json: &mut String) -> Option<usize> {
    let mut chars = text[1..].chars();
    json.push('"');
    loop {
        match chars.next()? {
            c if c == quote => break,
            '\\' => match chars.next()? {
                '\'' => json.push('\''),
                escaped => json.extend(['\\', escaped]),
            },
            '"' => json.push_str("\\\""),
            c if c < ' ' => json.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => json.push(c),
        }
    }
    json.push('"');
    Some(text.len() - chars.as_str().len())
}
