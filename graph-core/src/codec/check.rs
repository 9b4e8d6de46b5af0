//! A serializer that writes nothing, and fails on what JSON would silently change.

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

/// Below serde_json's limit for loading (128), with room for the lists and maps that a value is put in.
const MAX_DEPTH: usize = 100;

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Result<(), Error> {
    value.serialize(Checker { depth: 0 }).map(drop)
}

#[derive(Clone, Copy)]
struct Checker {
    depth: usize,
}

/// What a value is written as.
#[derive(PartialEq)]
enum Written {
    Null,
    Other,
}

type Checked = Result<Written, Error>;

impl Checker {
    fn enter(self, levels: usize) -> Result<Self, Error> {
        let depth = self.depth + levels;
        if depth > MAX_DEPTH {
            return Err(Error::custom(format_args!("it is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth })
    }
}

macro_rules! always_exact {
    ($($method:ident: $value:ty),*) => {
        $(fn $method(self, _: $value) -> Checked {
            Ok(Written::Other)
        })*
    };
}

impl ser::Serializer for Checker {
    type Ok = Written;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    always_exact!(
        serialize_bool: bool, serialize_char: char, serialize_str: &str, serialize_bytes: &[u8],
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128
    );

    fn serialize_f32(self, float: f32) -> Checked {
        self.serialize_f64(float.into())
    }

    fn serialize_f64(self, float: f64) -> Checked {
        if float.is_finite() {
            return Ok(Written::Other);
        }
        Err(Error::custom(format_args!("JSON has no {float}; use an `Option` or an enum for that case")))
    }

    fn serialize_none(self) -> Checked {
        Ok(Written::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Checked {
        match value.serialize(self)? {
            Written::Null => Err(Error::custom("`Some` of a null would load as `None`; use an enum instead")),
            Written::Other => Ok(Written::Other),
        }
    }

    fn serialize_unit(self) -> Checked {
        Ok(Written::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Checked {
        Ok(Written::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, _: &'static str) -> Checked {
        Ok(Written::Other)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Checked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Checked {
        value.serialize(self.enter(1)?).map(|_| Written::Other)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.enter(1)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.enter(1)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, Error> {
        self.enter(1)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self, Error> {
        self.enter(2)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        self.enter(1)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Error> {
        self.enter(1)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: usize,
    ) -> Result<Self, Error> {
        self.enter(2)
    }
}

macro_rules! checks_each_part {
    ($($compound:ident { $($method:ident($($name:ty)?)),+ })*) => {
        $(impl ser::$compound for Checker {
            type Ok = Written;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Result<(), Error> {
                part.serialize(*self).map(drop)
            })+

            fn end(self) -> Checked {
                Ok(Written::Other)
            }
        })*
    };
}

checks_each_part! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
