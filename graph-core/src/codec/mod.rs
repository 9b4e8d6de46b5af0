//! The one way from a value to storage and back.

mod check;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{Error, ErrorKind, Result};

/// Encoded JSON.
pub(crate) type Json = Box<RawValue>;

/// A value that can live in a channel, a payload or a journal.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a graph's state",
    note = "derive `Clone`, `serde::Serialize` and `serde::Deserialize` for it"
)]
pub trait Data: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Data for T {}

/// Encodes a value for storage, or refuses one that would not load back as it is.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Json> {
    let json = encode_one_way(value)?;
    // A type's two serde halves can disagree, and only loading shows it.
    match serde_json::from_str::<T>(json.get()) {
        Ok(_) => Ok(json),
        Err(error) => Err(refusal::<T>(format_args!("it would not load again: {error}"))),
    }
}

/// Encodes a value whose reader chooses the type to load it as.
pub(crate) fn encode_one_way<T: Serialize + ?Sized>(value: &T) -> Result<Json> {
    check::check(value).and_then(|()| serde_json::value::to_raw_value(value)).map_err(refusal::<T>)
}

fn refusal<T: ?Sized>(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Encode, format!("cannot save a `{}`: {why}", std::any::type_name::<T>()))
}

pub(crate) fn decode<T: DeserializeOwned>(json: &RawValue) -> Result<T> {
    serde_json::from_str(json.get()).map_err(misfit::<T>)
}

pub(crate) fn misfit<T>(why: serde_json::Error) -> Error {
    Error::new(ErrorKind::Incompatible, format!("the value is not a `{}`: {why}", std::any::type_name::<T>()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    fn survives<T: Data + PartialEq + Debug>(value: T) {
        assert_eq!(decode::<T>(&encode(&value).unwrap()).unwrap(), value);
    }

    fn refused<T: Data>(value: T, why: &str) {
        let error = encode(&value).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Encode);
        assert!(error.message().contains(why), "{error}");
    }

    fn nested(depth: usize) -> Value {
        (0..depth).fold(json!(1), |inner, _| json!([inner]))
    }

    #[test]
    fn awkward_values_come_back_equal() {
        survives((u64::MAX, i64::MIN, u128::MAX, i128::MIN));
        survives("nul \0 and 你".to_owned());
        survives(BTreeMap::from([(-1, Some(Some(1))), (2, None)]));
        survives(nested(100));
        let mut random = fastrand::Rng::with_seed(1);
        let floats = std::iter::repeat_with(|| f64::from_bits(random.u64(..)));
        survives(floats.filter(|float| float.is_finite()).take(2000).collect::<Vec<_>>());
    }

    #[test]
    fn lossy_values_are_refused() {
        #[derive(Clone, Serialize, Deserialize)]
        struct Wrapped(Option<u8>);
        #[derive(Clone, Serialize, Deserialize)]
        struct Lopsided {
            #[serde(skip_serializing_if = "Vec::is_empty")]
            items: Vec<u8>,
        }

        refused(vec![Some(f64::NAN)], "NaN");
        refused(Some(f32::INFINITY), "inf");
        refused(Some(None::<u8>), "`None`");
        refused(Some(Wrapped(None)), "`None`");
        refused(Some(Value::Null), "`None`");
        refused(BTreeMap::from([((1, 2), 3)]), "key");
        refused(nested(101), "nested");
        refused(Lopsided { items: vec![] }, "would not load");
    }
}
