//! LangGraph's encoding: MessagePack, with extensions for Python's objects.
//!
//! An object names its class. That name only chooses a JSON form here; nothing is ever looked up or called.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use graph_checkpoint::langgraph::Blob;
use graph_core::Result;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::messages::stored_form;
use super::report::{Remarks, damaged, unusable};

pub(super) type Packed<'a> = rmpv::ValueRef<'a>;

/// As for any value that the engine saves.
const MAX_DEPTH: usize = 100;
/// The extension around a delta channel's whole value.
const DELTA_SNAPSHOT: i8 = 7;
const NUMPY: i8 = 6;

/// A stored value, as MessagePack.
#[derive(Clone)]
pub(super) struct Encoded(Arc<Vec<u8>>);

impl Encoded {
    pub(super) fn new(Blob { encoding, bytes }: Blob) -> Result<Self> {
        match encoding.as_str() {
            "msgpack" => Ok(Self(bytes)),
            "null" => Self::of(&rmpv::Value::Nil),
            "bytes" | "bytearray" => Self::of(&rmpv::Value::Binary(bytes.to_vec())),
            "json" => Self::of(&from_json(&serde_json::from_slice(&bytes).map_err(damaged)?)?),
            "pickle" => Err(unusable(
                "it has pickled data, and reading that would run its code; have LangGraph save it again without \
                 `pickle_fallback`",
            )),
            _ if encoding.contains('+') => {
                Err(unusable("it is encrypted; have LangGraph copy it to a database without encryption"))
            }
            _ => Err(unusable(format!(
                "it has the unknown encoding {encoding:?}; have LangGraph save it again with its usual serializer"
            ))),
        }
    }

    fn of(value: &rmpv::Value) -> Result<Self> {
        pack(value).map(|bytes| Self(Arc::new(bytes)))
    }

    /// Python's objects stay encoded, so this costs little for a list of messages.
    pub(super) fn read(&self) -> Result<Packed<'_>> {
        parse(&self.0)
    }
}

fn parse(mut bytes: &[u8]) -> Result<Packed<'_>> {
    // It counts each level twice.
    rmpv::decode::read_value_ref_with_max_depth(&mut bytes, 2 * MAX_DEPTH + 20).map_err(damaged)
}

fn pack(value: &rmpv::Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).map_err(damaged)?;
    Ok(bytes)
}

fn from_json(json: &Value) -> Result<rmpv::Value> {
    Ok(match json {
        Value::Null => rmpv::Value::Nil,
        Value::Bool(truth) => rmpv::Value::Boolean(*truth),
        Value::Number(number) => (number.as_i64().map(rmpv::Value::from))
            .or_else(|| number.as_u64().map(rmpv::Value::from))
            .unwrap_or_else(|| rmpv::Value::F64(number.as_f64().unwrap_or_default())),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => rmpv::Value::Array(items.iter().map(from_json).collect::<Result<_>>()?),
        // As JavaScript's `undefined` is stored.
        Value::Object(_) if json["lc"] == 2 && json["type"] == "undefined" => rmpv::Value::Nil,
        Value::Object(fields) => match constructed(json) {
            Some((module, class, data)) => {
                let parts: Vec<rmpv::Value> = vec![module.into(), class.into(), from_json(data)?];
                rmpv::Value::Ext(2, pack(&rmpv::Value::Array(parts))?)
            }
            None => {
                let mut all = Vec::new();
                for (key, field) in fields {
                    all.push((rmpv::Value::from(key.as_str()), from_json(field)?));
                }
                rmpv::Value::Map(all)
            }
        },
    })
}

/// The module, class and data of an object in the older JSON form. A message stays in that form.
fn constructed(json: &Value) -> Option<(String, &str, &Value)> {
    let path = json["id"].as_array().filter(|_| json["lc"].is_number() && json["type"] == "constructor")?;
    let path: Vec<&str> = path.iter().map(Value::as_str).collect::<Option<_>>()?;
    let (class, module) = path.split_last().filter(|_| !path.contains(&"messages"))?;
    let data = match json["args"].as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some([_, ..]) => &json["args"],
        _ => &json["kwargs"],
    };
    Some((module.join("."), *class, data))
}

pub(super) fn text<'a>(value: &'a Packed<'_>) -> Option<&'a str> {
    if let Packed::String(text) = value { text.as_str() } else { None }
}

/// A map's entries whose keys are text.
pub(super) fn entries<'a, 'b>(map: &'a Packed<'b>) -> impl Iterator<Item = (&'a str, &'a Packed<'b>)> {
    let all: &'a [(Packed<'b>, Packed<'b>)] = if let Packed::Map(all) = map { all } else { &[] };
    all.iter().filter_map(|(key, value)| Some((text(key)?, value)))
}

pub(super) fn field<'a, 'b>(map: &'a Packed<'b>, name: &str) -> Option<&'a Packed<'b>> {
    entries(map).find(|(key, _)| *key == name).map(|(_, value)| value)
}

/// A list's items, or else the value alone.
pub(super) fn items<'a, 'b>(value: &'a Packed<'b>) -> &'a [Packed<'b>] {
    if let Packed::Array(items) = value { items } else { std::slice::from_ref(value) }
}

/// A Python object: its module and class, and what it was made of.
pub(super) struct Object<'a> {
    module: String,
    class: String,
    pub data: Packed<'a>,
}

pub(super) fn object<'a>(value: &Packed<'a>) -> Result<Option<Object<'a>>> {
    let Packed::Ext(0..=5, bytes) = *value else { return Ok(None) };
    let mut parts = parse(bytes)?.into_array().unwrap_or_default().into_iter();
    let mut name = || parts.next().as_ref().and_then(text).map(str::to_owned);
    match (name(), name(), parts.next()) {
        (Some(module), Some(class), Some(data)) => Ok(Some(Object { module, class, data })),
        _ => Err(damaged("an object lacks its class or its data")),
    }
}

/// The value inside, if this is the snapshot of a delta channel.
pub(super) fn snapshot<'a>(value: &Packed<'a>) -> Result<Option<Packed<'a>>> {
    if let Packed::Ext(DELTA_SNAPSHOT, bytes) = *value { parse(bytes).map(Some) } else { Ok(None) }
}

/// The whole new value, if this write is an `Overwrite` in any of its forms.
pub(super) fn overwrite<'a>(write: &Packed<'a>) -> Result<Option<Packed<'a>>> {
    const MARK: &str = "__overwrite__";
    Ok(match write {
        Packed::Ext(2, _) => object(write)?
            .filter(|object| object.class == "Overwrite" && object.module.starts_with("langgraph"))
            .and_then(|object| field(&object.data, "value").cloned()),
        Packed::Map(all) if all.len() == 1 => field(write, MARK).cloned(),
        _ if field(write, "type").and_then(text) == Some(MARK) => field(write, "value").cloned(),
        _ => None,
    })
}

/// Whether it is one of LangChain's messages. Only its first bytes are read.
pub(super) fn is_message(value: &Packed<'_>) -> bool {
    match value {
        // The module's name follows the list's marker, and its own one or two.
        Packed::Ext(4 | 5, bytes) => [2, 3].into_iter().any(|start| {
            bytes.get(start..).is_some_and(|module| module.starts_with(b"langchain_core.messages"))
        }),
        // In the older JSON form.
        _ => {
            let path = field(value, "lc").and_then(|_| field(value, "id"));
            path.is_some_and(|path| items(path).iter().any(|part| text(part) == Some("messages")))
        }
    }
}

/// Equal for equal values, so that one which the last checkpoint had is not converted again.
pub(super) fn digest(value: &Packed<'_>) -> u128 {
    let hash = xxh3_128_with_seed;
    let join =
        |sum: u128, part: &Packed<'_>| hash([sum, digest(part)].map(u128::to_le_bytes).as_flattened(), 0);
    match value {
        Packed::Nil => 1,
        Packed::Boolean(truth) => 2 + u128::from(*truth),
        Packed::Integer(number) => match number.as_u64() {
            Some(number) => hash(&number.to_le_bytes(), 1),
            None => hash(&number.as_i64().unwrap_or_default().to_le_bytes(), 2),
        },
        Packed::F32(number) => hash(&number.to_le_bytes(), 3),
        Packed::F64(number) => hash(&number.to_le_bytes(), 3),
        Packed::String(text) => hash(text.as_bytes(), 4),
        Packed::Binary(bytes) => hash(bytes, 5),
        Packed::Ext(kind, bytes) => hash(bytes, 256 + u64::from(kind.cast_unsigned())),
        Packed::Array(items) => items.iter().fold(4, join),
        Packed::Map(all) => all.iter().fold(5, |sum, (key, value)| join(join(sum, key), value)),
    }
}

/// The value as JSON. A message has its stored form, which `Message` loads.
pub(super) fn to_json(value: &Packed<'_>, remarks: &mut Remarks) -> Result<Value> {
    convert(value, 0, remarks)
}

/// As [`to_json`], but if it is a message, in LangChain's form.
pub(super) fn to_langchain(value: &Packed<'_>, remarks: &mut Remarks) -> Result<Value> {
    convert_plainly(value, 0, remarks)
}

fn convert(value: &Packed<'_>, depth: usize, remarks: &mut Remarks) -> Result<Value> {
    let json = convert_plainly(value, depth, remarks)?;
    Ok(if is_message(value) { stored_form(json, remarks) } else { json })
}

fn convert_plainly(value: &Packed<'_>, depth: usize, remarks: &mut Remarks) -> Result<Value> {
    if depth > MAX_DEPTH {
        return Err(unusable(format!("it has a value that is nested more than {MAX_DEPTH} deep")));
    }
    Ok(match value {
        Packed::Nil => Value::Null,
        Packed::Boolean(truth) => (*truth).into(),
        Packed::Integer(number) => number.as_i64().map_or_else(|| number.as_u64().into(), Value::from),
        Packed::F32(number) => float((*number).into(), remarks),
        Packed::F64(number) => float(*number, remarks),
        Packed::String(text) => String::from_utf8_lossy(text.as_bytes()).into_owned().into(),
        Packed::Binary(bytes) => STANDARD.encode(bytes).into(),
        Packed::Array(items) => {
            items.iter().map(|item| convert(item, depth + 1, remarks)).collect::<Result<Value>>()?
        }
        Packed::Map(all) => {
            let mut fields = Map::new();
            for (name, field) in all {
                fields.insert(
                    key_text(convert(name, depth + 1, remarks)?),
                    convert(field, depth + 1, remarks)?,
                );
            }
            fields.into()
        }
        Packed::Ext(DELTA_SNAPSHOT, bytes) => convert(&parse(bytes)?, depth + 1, remarks)?,
        Packed::Ext(NUMPY, bytes) => {
            remarks.add("a NumPy array became the list [dtype, shape, order, bytes in Base64]");
            convert(&parse(bytes)?, depth + 1, remarks)?
        }
        Packed::Ext(kind, _) => match object(value)? {
            Some(Object { module, class, data }) => {
                let data = convert(&data, depth + 1, remarks)?;
                usual_form(&module, &class, &data).unwrap_or(data)
            }
            None => {
                return Err(unusable(format!(
                    "it has a value of LangGraph's type {kind}, which is not known"
                )));
            }
        },
    })
}

pub(super) fn key_text(key: Value) -> String {
    if let Value::String(text) = key { text } else { key.to_string() }
}

fn float(number: f64, remarks: &mut Remarks) -> Value {
    if !number.is_finite() {
        remarks.add("a number that is infinite or NaN became null");
    }
    number.into()
}

/// The form that JSON usually has for a class of Python's own, where that is not simply its data.
fn usual_form(module: &str, class: &str, data: &Value) -> Option<Value> {
    Some(match (module, class) {
        ("datetime", "date") => {
            json!(format!("{:04}-{:02}-{:02}", data[0].as_u64()?, data[1].as_u64()?, data[2].as_u64()?))
        }
        ("datetime", "timedelta") => {
            json!(data[0].as_f64()? * 86_400.0 + data[1].as_f64()? + data[2].as_f64()? / 1e6)
        }
        ("datetime", "time") if data["tzinfo"].is_null() => {
            let [hour, minute, second, micro] =
                ["hour", "minute", "second", "microsecond"].map(|part| data[part].as_u64());
            json!(format!("{:02}:{:02}:{:02}.{:06}", hour?, minute?, second?, micro?))
        }
        ("uuid", "UUID") => {
            let hex = data.as_str()?;
            let parts = [hex.get(..8)?, hex.get(8..12)?, hex.get(12..16)?, hex.get(16..20)?, hex.get(20..)?];
            json!(parts.join("-"))
        }
        ("builtins", "bytes" | "bytearray") => {
            let hex = data.as_str()?;
            let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
            json!(STANDARD.encode(bytes.collect::<Option<Vec<u8>>>()?))
        }
        _ if module.starts_with("pathlib") => {
            let parts: Vec<&str> = data.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
            json!(parts.join("/").replacen("//", "/", 1))
        }
        _ => return None,
    })
}
