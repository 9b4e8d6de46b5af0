//! Reading agent.toml, and saying where it is wrong.

use std::fmt;
use std::fs::File;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer};

use crate::exit::{Failure, Result};
use crate::terminal::brief;
use crate::text_file;

const MAX_MIB: u64 = 16;

/// The file's text, which is parsed more than once.
pub(super) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let unreadable = |why: String| Failure::usage(format!("cannot read {}: {why}", path.display()));
        let file = File::open(path).map_err(|error| unreadable(format!("{error}; check --config")))?;
        let text = text_file::read(file, MAX_MIB).map_err(|error| unreadable(error.to_string()))?;
        // A prompt of several lines should not depend on the editor that saved it.
        Ok(Self { path: path.to_owned(), text: text.replace("\r\n", "\n") })
    }

    pub(super) fn parse<T: de::DeserializeOwned>(&self) -> Result<T> {
        let Self { path, text } = self;
        toml::from_str(text)
            .map_err(|error| Failure::usage(format!("{}{}", path.display(), explain(&error, text))))
    }
}

fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = with_suggestion(error.message());
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return format!(": {message}");
    };
    let number = before.matches('\n').count() + 1;
    match text.lines().nth(number - 1) {
        Some(line) if may_hold_a_secret(line) => format!(", line {number}: {}", without_value(&message)),
        Some(line) => format!(", line {number}: {message}\n    {}", brief(line, 100)),
        None => format!(", line {number}: {message}"),
    }
}

/// The line is wrong, so its keys may be misspelt. A URL can hold a password.
fn may_hold_a_secret(line: &str) -> bool {
    let signs = ["key", "apikey", "token", "secret", "password", "authorization", "bearer", "headers"];
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric());
    line.contains("://") || words.any(|word| signs.iter().any(|sign| word.eq_ignore_ascii_case(sign)))
}

/// serde quotes a value of the wrong type, as in `invalid type: string "given", expected a map`.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, expected)) => format!("invalid type, expected {expected}"),
        None => message.to_owned(),
    }
}

/// The error for a name that is not among `valid`. It is in serde's words, so it gets a suggestion too.
pub(super) fn unknown_name<'a, E: de::Error>(given: &str, valid: impl Iterator<Item = &'a str>) -> E {
    let valid: Vec<_> = valid.map(|name| format!("`{name}`")).collect();
    E::custom(format!("unknown variant `{given}`, expected one of {}", valid.join(", ")))
}

/// serde reports an unknown name as "unknown field `given`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> String {
    let unknown =
        [("unknown field `", "key"), ("unknown variant `", "value")].into_iter().find_map(|(start, what)| {
            let (given, expected) = message.strip_prefix(start)?.rsplit_once("`, expected ")?;
            Some((what, given, expected.split('`').skip(1).step_by(2).collect::<Vec<_>>()))
        });
    let Some((what, given, valid)) = unknown else { return message.to_owned() };
    // The first measure finds slips of the finger, and the second a part of a name.
    let lower = given.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        strsim::normalized_damerau_levenshtein(&lower, &name) + strsim::sorensen_dice(&lower, &name)
    };
    let nearest =
        valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).copied().unwrap_or_default();
    format!("unknown {what} `{given}`; the nearest is `{nearest}` (valid here: {})", valid.join(", "))
}

/// `true`, `false`, or a table of options, which implies `true`. Unlike an untagged enum, it keeps the table's
/// own errors and their places.
#[derive(Clone)]
pub(super) struct Switch<T>(pub Option<T>);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> de::Visitor<'de> for Visitor<T> {
            type Value = Option<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false or a table")
            }

            fn visit_bool<E>(self, is_on: bool) -> Result<Option<T>, E> {
                Ok(is_on.then(T::default))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Option<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(Some)
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

/// A table, or an array of tables.
pub(super) struct OneOrMany<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table, or an array of tables")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Vec<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(|one| vec![one])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}
