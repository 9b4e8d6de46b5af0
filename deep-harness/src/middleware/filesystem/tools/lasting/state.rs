//! How a lasting shell differs from a new one, and the commands that make a new one the same.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Shell {
    /// Empty for the workspace's root. It starts with `./` inside that, so it also holds for a copy of the workspace.
    #[serde(skip_serializing_if = "Word::is_empty")]
    pub folder: Word,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Variable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Variable {
    Exported(Word),
    Plain(Word),
    Unset,
}

/// A text, parts of which may be the values of a new shell's variables. Those may be secrets, so only their names are
/// kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Word(pub Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Piece {
    Text(String),
    Host { value_of: String },
}

impl Shell {
    pub(super) fn enter_folder(&self) -> Option<String> {
        (!self.folder.is_empty()).then(|| format!("cd {}", self.folder.quoted()))
    }

    /// Values refer to exported variables as a new shell has them. So one command changes all of those, and it comes
    /// after the other assignments.
    pub(super) fn set_variables(&self) -> Vec<String> {
        let (mut plain, mut exported, mut unset) = (Vec::new(), Vec::new(), Vec::new());
        for (name, variable) in self.variables.iter().filter(|(name, _)| is_name(name)) {
            match variable {
                Variable::Plain(value) => plain.push(format!("{name}={}", value.quoted())),
                Variable::Exported(value) => exported.push(format!("{name}={}", value.quoted())),
                Variable::Unset => unset.push(name.clone()),
            }
        }
        let commands = [("", plain), ("export ", exported), ("unset ", unset)].into_iter();
        commands
            .filter(|(_, words)| !words.is_empty())
            .map(|(verb, words)| format!("{verb}{}", words.join(" ")))
            .collect()
    }

    /// One command line that does in a new shell what `command` does in this one. `None` if that is `command` itself.
    pub(super) fn spell_out(&self, command: &str) -> Option<String> {
        let before: Vec<_> = self.enter_folder().into_iter().chain(self.set_variables()).collect();
        (!before.is_empty()).then(|| format!("{}; {command}", before.join("; ")))
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &Word> {
        self.variables.values().filter_map(Variable::value).chain([&self.folder])
    }

    /// The variables of a new shell that it refers to.
    pub(super) fn needs(&self) -> BTreeSet<&str> {
        let pieces = self.words().flat_map(|word| &word.0);
        pieces
            .filter_map(|piece| match piece {
                Piece::Host { value_of } if is_name(value_of) => Some(value_of.as_str()),
                _ => None,
            })
            .collect()
    }
}

impl Variable {
    pub(super) fn value(&self) -> Option<&Word> {
        match self {
            Self::Exported(value) | Self::Plain(value) => Some(value),
            Self::Unset => None,
        }
    }
}

impl Word {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The parts that are kept as they are.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|piece| if let Piece::Text(text) = piece { Some(text.as_str()) } else { None })
    }

    /// As one word of a POSIX shell.
    pub(super) fn quoted(&self) -> String {
        let piece = |piece: &Piece| match piece {
            Piece::Host { value_of } if is_name(value_of) => format!("\"${value_of}\""),
            Piece::Text(text) | Piece::Host { value_of: text } => quote(text),
        };
        self.0.iter().map(piece).collect()
    }
}

/// The text as one word of a POSIX shell. People read it, so it has quotes only if it needs them.
pub(super) fn quote(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,+@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A command can forge a report, and a scrubber can rewrite the state, so no name reaches a shell unchecked.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.starts_with("_dg_")
}
