//! Reading a Markdown or text file into separate requirements.

mod blocks;
mod grouping;
mod id;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use common::printable;

use crate::text::Language;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Document {
    pub title: Option<String>,
    pub language: Language,
    /// Each starts with a label that no other has, as in `[REQ-001] Log in`.
    pub requirements: Vec<String>,
    /// The passages that were taken for background, and so are not analysed.
    pub background: Vec<String>,
    /// The id of each requirement that repeats an earlier one's.
    pub repeated_ids: Vec<String>,
}

impl Document {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (name, mut bytes) = (path.display(), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| anyhow::anyhow!("{error}; give the path of a Markdown or text file"))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "{name} is over 1 MiB; split it into smaller files");

        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(
            !malformed,
            "{name} is binary, or text in another encoding than UTF-8; save it as UTF-8 Markdown or plain text"
        );
        let document = Self::parse(&text);
        ensure!(
            !document.requirements.is_empty(),
            "{name} has no requirements; write each as a paragraph, a list item or a table row"
        );
        Ok(document)
    }

    pub(crate) fn parse(text: &str) -> Self {
        let text = printable(&text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "));
        let grouping::Outline { title, entries, background } = grouping::outline(blocks::split(&text));

        let (mut uses, mut requirements, mut repeated_ids) = (HashMap::new(), Vec::new(), Vec::new());
        for (position, entry) in (1..).zip(entries) {
            let mut label = entry.id.unwrap_or_else(|| format!("#{position}"));
            let occurrence = *uses.entry(label.clone()).and_modify(|uses| *uses += 1).or_insert(1);
            if occurrence > 1 {
                repeated_ids.push(label.clone());
                label = format!("{label} ({occurrence})");
            }
            requirements.push(format!("[{label}] {}", entry.text.trim()));
        }
        Self { title, language: Language::of(&text), requirements, background, repeated_ids }
    }
}
