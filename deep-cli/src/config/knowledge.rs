//! Memory and skills.

use std::sync::Arc;

use deep_harness::backend::Backend;
use deep_harness::middleware::{Filesystem, MemoryFiles, MemorySource, Skills};
use serde::Deserialize;

use super::Configure;
use super::backend::in_home;
use crate::exit::{Failure, Result};

/// `[memory_options]`
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct MemoryOptions {
    max_bytes: Option<u64>,
}

impl MemoryOptions {
    pub(super) fn build(self, files: Vec<String>, backend: &Arc<dyn Backend>) -> Result<MemoryFiles> {
        let mut memory = MemoryFiles::new().set(self.max_bytes, MemoryFiles::with_max_bytes);
        for file in files {
            memory = memory.with_source(match in_home(&file)? {
                Some(own) => MemorySource::on_disk(own)
                    .map_err(|error| Failure::usage(format!("memory file `{file}`: {error}")))?
                    .shown_as(file),
                None => MemorySource::new(backend.clone(), file),
            });
        }
        Ok(memory)
    }
}

/// `[skill_options]`
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct SkillOptions {
    heading: Option<String>,
    more_note: Option<String>,
    budget: Option<usize>,
    max_bytes: Option<u64>,
    max_part_bytes: Option<usize>,
}

impl SkillOptions {
    pub(super) fn build(self, folders: Vec<SkillFolder>, files: Filesystem) -> Skills {
        Skills::new()
            .with_folders(files.backend().clone(), folders.into_iter().map(|folder| folder.0))
            .set(self.heading, Skills::with_heading)
            .set(self.more_note, Skills::with_more_note)
            .set(self.budget, Skills::with_budget)
            .set(self.max_bytes, Skills::with_max_bytes)
            .set(self.max_part_bytes, Skills::with_max_part_bytes)
    }
}

/// A folder that the file tools reach, since they must find a skill's bundled files.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct SkillFolder(String);

impl TryFrom<String> for SkillFolder {
    type Error = String;

    fn try_from(folder: String) -> std::result::Result<Self, String> {
        if !folder.starts_with('~') {
            return Ok(Self(folder));
        }
        Err(format!(
            r#"skills must be among the agent's files; add routes."/my-skills/" = {{ type = "disk", root = "{folder}" }} and list "/my-skills/""#
        ))
    }
}
