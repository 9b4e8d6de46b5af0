use deep_models::ToolSpec;
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

fn simplified(schema: Value) -> Value {
    ToolSpec::new("t", "", schema).simplified_schema().clone()
}

#[test]
#[allow(dead_code)]
fn a_derived_schema_loses_its_references_and_nulls() {
    #[derive(JsonSchema)]
    enum Status {
        Open,
        Done,
    }
    /// A step.
    #[derive(JsonSchema)]
    struct Step {
        status: Option<Status>,
        steps: Vec<Step>,
    }
    #[derive(JsonSchema)]
    struct Plan {
        note: Option<String>,
        /// Where to begin.
        first: Option<Step>,
    }
    let expected = json!({"title": "Plan", "type": "object", "properties": {
        "note": {"type": "string"},
        "first": {"description": "Where to begin.", "type": "object", "required": ["steps"], "properties": {
            "status": {"type": "string", "enum": ["Open", "Done"]},
            "steps": {"type": "array", "items": {"type": "object"}},
        }},
    }});
    assert_eq!(simplified(schema_for!(Plan).into()), expected);
}

#[test]
fn data_that_looks_like_a_keyword_stays() {
    let schema = json!({"type": "object", "additionalProperties": false, "properties": {
        "$ref": {"type": "string"},
        "definitions": {"type": "object", "default": {"$ref": "#/x", "type": ["a", "null"]}},
    }});
    assert_eq!(simplified(schema.clone()), schema);
}

#[test]
fn unusual_schemas_become_usable_ones() {
    for (property, expected) in [
        (
            json!({"type": ["string", "number", "null"]}),
            json!({"anyOf": [{"type": "string"}, {"type": "number"}]}),
        ),
        (
            json!({"type": ["string", "null"], "enum": ["a", null], "default": null}),
            json!({"type": "string", "enum": ["a"]}),
        ),
        (json!({"$ref": "#"}), json!({"type": "object"})),
        (json!({"$ref": "#/$defs/Missing"}), json!({})),
        (json!(true), json!({})),
    ] {
        assert_eq!(
            simplified(json!({"type": "object", "properties": {"p": property}}))["properties"]["p"],
            expected
        );
    }
    assert_eq!(simplified(Value::Null), json!({"type": "object", "properties": {}}));
}

#[test]
fn references_that_fan_out_stay_bounded() {
    let mut schema = json!({"$ref": "#/$defs/0"});
    for level in 0..60 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        schema["$defs"][level.to_string()] = json!({"type": "object", "properties": {"a": next, "b": next}});
    }
    let text = simplified(schema).to_string();
    assert!(text.len() < 1 << 20 && !text.contains("$ref"));
}

#[test]
fn references_to_deep_or_large_schemas_stay_bounded() {
    let mut deep = json!({"$ref": "#/$defs/0"});
    for level in 0..30 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        deep["$defs"][level.to_string()] = (0..120).fold(next, |inner, _| json!({"items": inner}));
    }
    assert!(simplified(deep).to_string().matches("items").count() <= 240);

    let long = "x".repeat(100_000);
    for large in [json!({"description": long}), json!({"type": long}), json!({"properties": {&long: {}}})] {
        let schema = json!({"$defs": {"Large": large}, "anyOf": vec![json!({"$ref": "#/$defs/Large"}); 200]});
        assert!(simplified(schema).to_string().len() < 2 << 20);
    }
}

#[test]
#[allow(dead_code)]
fn a_reference_to_a_name_that_needs_escaping_is_followed() {
    #[derive(JsonSchema)]
    #[schemars(rename = "Größe in cm")]
    struct Size {
        width: bool,
    }
    #[derive(JsonSchema)]
    struct Order {
        size: Size,
    }
    let schema = simplified(schema_for!(Order).into());
    assert_eq!(schema["properties"]["size"]["properties"], json!({"width": {"type": "boolean"}}));
}

#[test]
fn clones_share_one_simplification() {
    let spec = ToolSpec::new("t", "Does it.", json!({}));
    assert!(std::ptr::eq(spec.clone().simplified_schema(), spec.simplified_schema()));
    assert_eq!(serde_json::from_value::<ToolSpec>(json!(spec)).unwrap().digest(), spec.digest());
    assert_ne!(ToolSpec::new("t", "Does that.", json!({})).digest(), spec.digest());
}
