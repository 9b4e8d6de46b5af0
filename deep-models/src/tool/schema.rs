//! Rewrites a JSON Schema into the subset that strict providers accept.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// Once about this much is written, references stay closed: a few that fan out can grow exponentially.
const MAX_BYTES: usize = 1 << 20;
/// What a schema counts as, besides its names and values.
const SCHEMA_BYTES: usize = 100;
/// They also stay closed below this many schemas, or a chain of deep ones would overflow the stack.
const MAX_DEPTH: usize = 48;

pub(super) fn simplify(root: &Value) -> Value {
    let mut schema = Simplifier { root, open: vec!["#"], depth: 0, bytes: 0 }.schema(root);
    // Servers insist on both keys, even for a tool without arguments.
    if schema.entry("type").or_insert_with(|| "object".into()) == "object" {
        schema.entry("properties").or_insert_with(|| json!({}));
    }
    schema.into()
}

struct Simplifier<'a> {
    root: &'a Value,
    /// The references being inlined, outermost first.
    open: Vec<&'a str>,
    depth: usize,
    bytes: usize,
}

impl<'a> Simplifier<'a> {
    /// Descends only where a schema is expected, so a property or a default named `$ref` is safe.
    fn schema(&mut self, source: &'a Value) -> Schema {
        self.depth += 1;
        self.bytes += SCHEMA_BYTES;
        let mut schema = Schema::new();
        for (key, value) in source.as_object().into_iter().flatten() {
            let value = match (key.as_str(), value) {
                ("$ref" | "$defs" | "definitions" | "$schema" | "$id", _) => continue,
                ("properties" | "patternProperties" | "dependentSchemas", Value::Object(named)) => named
                    .iter()
                    .map(|(name, item)| {
                        self.bytes += name.len();
                        (name.clone(), self.child(item))
                    })
                    .collect::<Schema>()
                    .into(),
                ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(items)) => {
                    items.iter().map(|item| self.child(item)).collect()
                }
                ("items" | "contains" | "not" | "if" | "then" | "else" | "propertyNames", _) => {
                    self.child(value)
                }
                (
                    "additionalProperties" | "additionalItems" | "unevaluatedProperties" | "unevaluatedItems",
                    Value::Object(_),
                ) => self.child(value),
                _ => {
                    self.bytes += key.len() + size(value);
                    value.clone()
                }
            };
            schema.insert(key.clone(), value);
        }
        if let Some(reference) = source["$ref"].as_str() {
            merge(&mut schema, self.inline(reference));
        }
        collapse_choices(&mut schema);
        flatten_types(&mut schema);
        self.depth -= 1;
        schema
    }

    fn child(&mut self, source: &'a Value) -> Value {
        if *source == false { source.clone() } else { self.schema(source).into() }
    }

    fn inline(&mut self, reference: &'a str) -> Schema {
        // A reference is a URL, though not every writer escapes it as one.
        let find = |path| {
            self.root
                .pointer(path)
                .or_else(|| self.root.pointer(&percent_decode_str(path).decode_utf8().ok()?))
        };
        let Some(target) = reference.strip_prefix('#').and_then(find) else { return Schema::new() };
        if self.open.contains(&reference) || self.depth > MAX_DEPTH || self.bytes > MAX_BYTES {
            let kind = target.get("type").filter(|kind| size(kind) <= SCHEMA_BYTES);
            return kind.map(|kind| ("type".to_owned(), kind.clone())).into_iter().collect();
        }
        self.open.push(reference);
        let schema = self.schema(target);
        self.open.pop();
        schema
    }
}

/// About how many bytes the value takes as text.
fn size(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(keys) => keys.iter().map(|(key, item)| key.len() + size(item)).sum(),
        _ => 0,
    }
}

/// Adds `inner` to `outer`. What `outer` already says, such as a field's own description, wins.
fn merge(outer: &mut Schema, inner: Schema) {
    for (key, value) in inner {
        match (key.as_str(), outer.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                for (name, property) in more {
                    own.entry(name).or_insert(property);
                }
            }
            ("required", Some(Value::Array(own)), Value::Array(mut more)) => {
                more.retain(|name| !own.contains(name));
                own.append(&mut more);
            }
            (_, Some(_), _) => {}
            (_, None, value) => drop(outer.insert(key, value)),
        }
    }
}

/// Turns "this or null", and a choice of one, into the schema itself.
fn collapse_choices(schema: &mut Schema) {
    for key in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(choices)) = schema.get_mut(key) else { continue };
        let was_nullable = drop_nulls(choices, |choice| choice["type"] == "null");
        if let [Value::Object(only)] = choices.as_mut_slice() {
            let only = std::mem::take(only);
            schema.remove(key);
            merge(schema, only);
        }
        if was_nullable {
            forget_null(schema);
        }
    }
}

/// Turns a list of types into one type, or into `anyOf`.
fn flatten_types(schema: &mut Schema) {
    let Some(Value::Array(types)) = schema.get_mut("type") else { return };
    let mut types = std::mem::take(types);
    schema.remove("type");
    if drop_nulls(&mut types, |kind| kind == "null") {
        forget_null(schema);
    }
    match types.as_slice() {
        [] => {}
        [only] => drop(schema.insert("type".into(), only.clone())),
        _ => {
            schema.entry("anyOf").or_insert_with(|| types.iter().map(|kind| json!({"type": kind})).collect());
        }
    }
}

/// Removes the null alternatives unless there is no other, and says whether it removed any.
fn drop_nulls(choices: &mut Vec<Value>, is_null: impl Fn(&Value) -> bool) -> bool {
    let before = choices.len();
    if !choices.iter().all(&is_null) {
        choices.retain(|choice| !is_null(choice));
    }
    choices.len() < before
}

fn forget_null(schema: &mut Schema) {
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        drop_nulls(values, Value::is_null);
    }
}
