//! The one way from a value to storage and back.

mod change;
mod check;
mod cursor;
mod dropped;
mod parts;
mod value;
mod variants;

use std::any::Any;
use std::borrow::Cow;
use std::fmt::Debug;
use std::mem::discriminant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::change::{Change, Op, StoredWrite, is_zero};
pub(crate) use self::cursor::Cursor;
pub(crate) use self::parts::{LATE_KEY, VERSION_KEY, join_parts};
pub(crate) use self::value::{Item, ListCodec, StoredValue};
use self::variants::has_other_variants;
use crate::limits::{MAX_CHANNEL_DEPTH, MAX_VALUE_DEPTH, MAX_WRITE_BYTES};
use crate::{Error, ErrorKind, Result};

/// Encoded JSON.
pub(crate) type Json = Box<RawValue>;

/// A value that can live in a channel, a payload or a journal.
///
/// Its `Debug` form is what tells the variants of an untagged enum apart, so that one is never saved as another.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a graph's state",
    note = "derive `Clone`, `Debug`, `serde::Serialize` and `serde::Deserialize` for it"
)]
pub trait Data: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static> Data for T {}

/// Compares a value with what it loads as. It gives `true` for a type that it cannot compare.
///
/// serde does not tell what it skips, but a type's `==` knows.
pub(crate) type Equal = fn(&dyn Any, &dyn Any) -> bool;

pub(crate) const UNCOMPARED: Equal = |_, _| true;

/// How large and how deep a value may be.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    bytes: usize,
    depth: usize,
}

impl Bounds {
    pub(crate) const WRITE: Self = Self { bytes: MAX_WRITE_BYTES, depth: MAX_VALUE_DEPTH };
    /// For what many writes add up to. Each was accepted, so their sum must be, or the thread could not go on.
    pub(crate) const CHANNEL: Self = Self { bytes: usize::MAX, depth: MAX_CHANNEL_DEPTH };
}

/// Encodes a value for storage, or refuses one that would not load back as it is.
pub(crate) fn encode<T: Debug + Serialize + DeserializeOwned>(value: &T) -> Result<Json> {
    encode_within(value, Bounds::WRITE)
}

pub(crate) fn encode_within<T: Debug + Serialize + DeserializeOwned>(
    value: &T,
    bounds: Bounds,
) -> Result<Json> {
    encode_if(value, bounds, &|_| true)
}

/// As [`encode`], for a part of a channel.
pub(crate) fn encode_compared<T: Data>(value: &T, bounds: Bounds, equal: Equal) -> Result<Json> {
    // A value that is unequal to itself cannot be judged so.
    encode_if(value, bounds, &|loaded| equal(value, loaded) || !equal(value, value))
}

fn encode_if<T: Debug + Serialize + DeserializeOwned>(
    value: &T,
    bounds: Bounds,
    is_equal: &dyn Fn(&T) -> bool,
) -> Result<Json> {
    let (json, digest) = write(value, bounds).map_err(refusal::<T>)?;
    // A type's two serde halves can disagree, and only loading shows it.
    let loaded: T = serde_json::from_str(json.get())
        .map_err(|error| refusal::<T>(format_args!("it would not load again: {error}")))?;
    let has_same_content = check::check(&loaded, bounds).is_ok_and(|found| found.digest == digest);
    if has_same_content && has_same_variants(value, &loaded) && is_equal(&loaded) {
        return Ok(json);
    }
    Err(refusal::<T>(
        "it would load as a different value; look for an untagged enum whose variants overlap, a field that \
         is written and not read, or a `#[serde(skip)]` field that `==` compares or \
         that holds another variant than its default",
    ))
}

/// Encodes a value whose reader chooses the type to load it as.
pub(crate) fn encode_one_way<T: Serialize + ?Sized>(value: &T) -> Result<Json> {
    encode_one_way_within(value, Bounds::WRITE)
}

pub(crate) fn encode_one_way_within<T: Serialize + ?Sized>(value: &T, bounds: Bounds) -> Result<Json> {
    write(value, bounds).map(|(json, _)| json).map_err(refusal::<T>)
}

/// No more than a channel's JSON takes, for a small part of the cost of encoding it.
pub(crate) fn least_size<T: Serialize>(value: &T) -> usize {
    check::outline(value).map_or(0, |found| found.least_bytes)
}

/// The JSON with each object's keys in order, for a digest. The order of a `HashMap` is random, and that of a
/// `serde_json::Map` depends on whether any crate in the build turns on `preserve_order`.
pub(crate) fn canonical(json: &RawValue) -> Cow<'_, str> {
    let text = json.get();
    let parsed = text.contains('{').then(|| serde_json::from_str::<serde_json::Value>(text).ok());
    parsed.flatten().map_or(text.into(), |mut value| {
        value.sort_all_objects();
        value.to_string().into()
    })
}

/// Whether two values are the same, but for the order of their lists and objects.
pub(crate) fn differs_only_in_order(a: &RawValue, b: &RawValue) -> bool {
    let digest =
        |json| Some(check::check(&decode::<serde_json::Value>(json).ok()?, Bounds::CHANNEL).ok()?.digest);
    digest(a).is_some_and(|first| Some(first) == digest(b))
}

/// Refuses the parts of one write if together they are too large.
pub(crate) fn check_write_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_WRITE_BYTES {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Encode, format!("cannot save it: {}", check::too_large(MAX_WRITE_BYTES))))
}

fn write<T: Serialize + ?Sized>(value: &T, bounds: Bounds) -> serde_json::Result<(Json, u64)> {
    let found = check::check(value, bounds)?;
    let json = serde_json::value::to_raw_value(value)?;
    if json.get().len() > bounds.bytes {
        return Err(check::too_large(bounds.bytes));
    }
    if found.has_raw_json {
        // What a reader without the graph's code will do.
        serde_json::from_str::<serde_json::Value>(json.get())?;
    }
    Ok((json, found.digest))
}

/// Rust itself tells the variant of the outermost value, whatever its `Debug` hides.
fn has_same_variants<T: Debug>(written: &T, loaded: &T) -> bool {
    let is_cow = || std::any::type_name::<T>().starts_with("alloc::borrow::Cow<");
    (discriminant(written) == discriminant(loaded) || is_cow()) && !has_other_variants(written, loaded)
}

fn refusal<T: ?Sized>(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Encode, format!("cannot save a `{}`: {why}", std::any::type_name::<T>()))
}

/// Loads a stored value, or refuses if `T` has no place for a part of it, which the next save would then lose.
pub(crate) fn load<T: Serialize + DeserializeOwned>(json: &RawValue) -> Result<T> {
    let value = decode(json)?;
    match dropped::find(json.get(), &value) {
        None => Ok(value),
        Some(field) => Err(no_place(std::any::type_name::<T>(), &field)),
    }
}

#[cold]
fn no_place(type_name: &str, field: &str) -> Error {
    let why = format!(
        "a `{type_name}` has no place for the stored field `{field}`; keep the field, name it in a \
         `#[serde(alias)]`, or convert the value in a `Migration`"
    );
    Error::new(ErrorKind::Incompatible, why)
}

/// Whether [`load`] would accept `json`, given what it decodes to.
pub(crate) fn is_whole<T: Serialize + DeserializeOwned>(json: &str, decoded: &T) -> bool {
    dropped::find(json, decoded).is_none()
}

/// Reads JSON as a type that may take only a part of it.
pub(crate) fn decode<T: DeserializeOwned>(json: &RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(misfit::<T>)
}

/// What a value that has been saved loads as.
pub(crate) fn reloaded<T: Serialize + DeserializeOwned>(value: &T) -> Result<T> {
    decode(&encode_one_way_within(value, Bounds::CHANNEL)?)
}

/// For an optional field, whose `null` is a value too.
pub(crate) fn even_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

pub(crate) fn misfit<T>(why: serde_json::Error) -> Error {
    Error::new(ErrorKind::Incompatible, format!("the value is not a `{}`: {why}", std::any::type_name::<T>()))
}

pub(crate) fn digest(request: &(impl Serialize + ?Sized)) -> Result<String> {
    let json = encode_one_way(request)?;
    Ok(format!("{:016x}", xxh3_128(canonical(&json).as_bytes()) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_ignores_the_order_of_keys() {
        for text in [r#"{"z":[{"y":1,"b":2}],"a":0}"#, r#"{"a":0,"z":[{"b":2,"y":1}]}"#] {
            let json: Json = serde_json::from_str(text).unwrap();
            assert_eq!(digest(&json).unwrap(), "5afa83428d2b0542");
        }
    }
}
