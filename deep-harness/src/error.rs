use std::fmt::Display;

/// Why an agent could not be built. It lists every mistake that was found.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct BuildError(Vec<String>);

impl BuildError {
    /// One mistake. It should name the cause and, where it can, the remedy.
    pub fn new(mistake: impl Into<String>) -> Self {
        Self(vec![mistake.into()])
    }

    /// An error if there are any mistakes.
    pub fn unless_empty(mistakes: Vec<String>) -> Result<(), Self> {
        if mistakes.is_empty() { Ok(()) } else { Err(Self(mistakes)) }
    }

    /// Each mistake.
    pub fn mistakes(&self) -> &[String] {
        &self.0
    }
}

impl From<graph_core::Error> for BuildError {
    fn from(error: graph_core::Error) -> Self {
        Self::new(error.to_string())
    }
}

// `main` and `unwrap` print this form, so it has to read well too.
impl std::fmt::Debug for BuildError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

/// Names for a message: "`a`, `b`", or "none".
pub(crate) fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    let quoted: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if quoted.is_empty() { "none".to_owned() } else { quoted.join(", ") }
}

/// `text` within `bytes`, with a note in the place of its middle. Both ends of an error tend to matter.
pub(crate) fn abridged(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    let note = format!("\n[The middle of these {} bytes is left out.]\n", text.len());
    let each = bytes.saturating_sub(note.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(each), text.ceil_char_boundary(text.len() - each));
    format!("{}{note}{}", &text[..head], &text[tail..])
}
