//! `[tool_selector]` and `[context_editing]`, which leave tools and old results out of requests.

use deep_harness::middleware::{ContextEditing, ToolSelector};
use serde::Deserialize;

use super::Configure;
use super::model::{ModelSpec, Models};
use super::tool_names::ToolName;
use crate::exit::Result;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Selector {
    model: Option<ModelSpec>,
    prompt: Option<String>,
    max_tools: Option<usize>,
    always_include: Vec<ToolName>,
    max_retries: Option<u32>,
    on_parsing_failure: OnFailure,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnFailure {
    #[default]
    Error,
    All,
}

impl Selector {
    pub(super) fn build(self, models: &Models) -> Result<ToolSelector> {
        let selector = ToolSelector::new()
            .set(self.model.map(|spec| models.build(spec)).transpose()?, ToolSelector::with_model)
            .set(self.prompt, ToolSelector::with_prompt)
            .set(self.max_tools, ToolSelector::with_max_tools)
            .set(self.max_retries, ToolSelector::with_max_retries)
            .always_include(self.always_include);
        Ok(match self.on_parsing_failure {
            OnFailure::Error => selector,
            OnFailure::All => selector.offer_all_on_failure(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Editing {
    trigger: Option<usize>,
    keep: Option<usize>,
    clear_at_least: Option<usize>,
    clear_tool_inputs: bool,
    exclude_tools: Vec<ToolName>,
    placeholder: Option<String>,
}

impl Editing {
    pub(super) fn build(self) -> ContextEditing {
        ContextEditing::new()
            .set(self.trigger, ContextEditing::with_trigger)
            .set(self.keep, ContextEditing::with_keep)
            .set(self.clear_at_least, ContextEditing::with_clear_at_least)
            .set(self.placeholder, ContextEditing::with_placeholder)
            .clear_tool_inputs(self.clear_tool_inputs)
            .exclude_tools(self.exclude_tools)
    }
}
