//! Letting a model choose which of many tools a task needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use deep_models::ModelError;
use deep_models::structured::{Structured, StructuredError};
use deep_models::{ChatModel, ChatRequest, Message, Role, ToolChoice, ToolSpec};
use graph_core::reducer::KeepLast;
use graph_core::{Channel, ChannelSpec, Context, NodeResult, Update};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::loaded_tools::{LOADED, place_of};
use super::tool_search::TOOL_SEARCH;
use super::{PRIVATE_FILES, aside};
use crate::agent::{ModelCall, ModelReply, NextModel};
use crate::middleware::Setup;
use crate::text::abridged;
use crate::{MESSAGES, Middleware};

const PROMPT: &str = "An assistant is about to work on the user's last message. Choose every tool that it is likely \
to need for that, the most useful first. Do not do the work yourself.";
/// How much of a tool's description the selector reads.
const DESCRIPTION_BYTES: usize = 1_000;

const SELECTION: Channel<KeepLast<Option<Selection>>> = Channel::new("tool_selection").private();

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Selection {
    /// The id and digest of the user's message that it was made for.
    message: (Option<String>, u64),
    tools: BTreeSet<String>,
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "select_tools")]
struct Choice {
    tools: Vec<String>,
}

/// Asks a model, once for each user message, which tools the work needs, and offers only those.
///
/// It saves tokens and is no permission: a tool that is left out still runs if the model calls it.
///
/// ```
/// use deep_harness::middleware::ToolSelector;
///
/// # let small_model = deep_models::ScriptedModel::new([]);
/// let selector = ToolSelector::new().with_model(small_model).with_max_tools(5).always_include(["read_file"]);
/// ```
#[derive(Clone)]
#[must_use]
pub struct ToolSelector {
    model: Option<Arc<dyn ChatModel>>,
    prompt: String,
    max_tools: Option<usize>,
    always: Vec<String>,
    max_retries: u32,
    offers_all_on_failure: bool,
}

impl ToolSelector {
    /// With the agent's model, and no limit.
    pub fn new() -> Self {
        Self {
            model: None,
            prompt: PROMPT.to_owned(),
            max_tools: None,
            always: Vec::new(),
            max_retries: 1,
            offers_all_on_failure: false,
        }
    }

    /// The model that chooses.
    pub fn with_model(self, model: impl ChatModel + 'static) -> Self {
        Self { model: Some(Arc::new(model)), ..self }
    }

    /// Replaces its instructions. The list of tools still follows them.
    pub fn with_prompt(self, prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Keeps only the first so many of those chosen.
    pub fn with_max_tools(self, count: usize) -> Self {
        Self { max_tools: Some(count), ..self }
    }

    /// Tools that are offered in any case, and do not count towards the limit.
    pub fn always_include(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.always.extend(tools.into_iter().map(Into::into));
        self
    }

    /// How often a choice that cannot be read, or names an unknown tool, is sent back. The default is 1.
    pub fn with_max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// After that, offers every tool instead of failing the run.
    pub fn offer_all_on_failure(self) -> Self {
        Self { offers_all_on_failure: true, ..self }
    }

    fn is_always(&self, tool: &ToolSpec) -> bool {
        self.always.iter().any(|name| name == tool.name())
    }

    async fn choose(
        &self,
        call: &ModelCall,
        asked: Vec<Message>,
        context: &Context,
    ) -> NodeResult<BTreeSet<String>> {
        let tools = &call.request.tools;
        let known: Vec<_> = tools.iter().map(|tool| tool.name().to_owned()).collect();
        let candidates: Vec<_> = tools.iter().filter(|tool| !self.is_always(tool)).collect();
        let names: Vec<_> = candidates.iter().map(|tool| tool.name().to_owned()).collect();
        if names.is_empty() {
            return Ok(BTreeSet::new());
        }
        let list = json!({"type": "array", "items": {"type": "string", "enum": names}});
        let choice = Structured::<Choice>::new()
            .with_schema(json!({"type": "object", "properties": {"tools": list}, "required": ["tools"]}))
            .with_max_tries(self.max_retries.saturating_add(1))
            .with_check(move |choice| {
                let unknown = choice.tools.iter().find(|name| !known.contains(name));
                unknown.map_or(Ok(()), |name| Err(format!("there is no tool `{name}`")))
            });
        let mut system = self.prompt.clone();
        system.extend(self.max_tools.map(|count| format!(" Choose at most {count}.")));
        system.push_str("\n\nThe tools:");
        for tool in candidates {
            system += &format!(
                "\n- {}: {}",
                tool.name(),
                abridged(tool.description().to_owned(), DESCRIPTION_BYTES)
            );
        }

        let request = ChatRequest::new(asked).with_system(system);
        let model = self.model.as_ref().unwrap_or(&call.model).clone();
        match aside::ask(context, "tool selection", model, &request, &choice).await {
            Ok(Choice { tools }) => {
                let mut chosen = BTreeSet::new();
                for name in tools.into_iter().filter(|name| names.contains(name)) {
                    if self.max_tools.is_none_or(|limit| chosen.len() < limit) {
                        chosen.insert(name);
                    }
                }
                Ok(chosen)
            }
            Err(error)
                if self.offers_all_on_failure
                    && (error.find::<StructuredError>().is_some()
                        || error.find().and_then(ModelError::partial).is_some()) =>
            {
                Ok(names.into_iter().collect())
            }
            Err(error) => Err(error),
        }
    }
}

impl Default for ToolSelector {
    fn default() -> Self {
        Self::new()
    }
}

debug_fields!(ToolSelector { max_tools });

#[async_trait]
impl Middleware for ToolSelector {
    fn name(&self) -> &str {
        "tool_selector"
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        vec![SELECTION.spec()]
    }

    fn setup(&self, setup: &mut Setup) {
        self.always.iter().for_each(|tool| setup.require_tool(tool));
        if self.max_tools == Some(0) {
            setup.mistake("the tool selector may choose no tool; allow at least one");
        }
    }

    async fn wrap_model_call(
        &self,
        mut call: ModelCall,
        context: &Context,
        next: NextModel,
    ) -> NodeResult<ModelReply> {
        let (state, mut update) = (call.state.clone(), Update::new());
        let (messages, mut selection) = (state.get(&MESSAGES)?, state.get(&SELECTION)?.clone());
        // Once there is a selection, only a message since the last reply can call for another.
        let recent = messages
            .iter()
            .rev()
            .take_while(|message| selection.is_none() || message.role() != Role::Assistant);
        if let Some((age, user)) = recent.enumerate().find(|(_, message)| aside::is_users(message)) {
            let message = (user.id().map(str::to_owned), user.digest());
            if selection.as_ref().is_none_or(|selection| selection.message != message) {
                let tools =
                    self.choose(&call, vec![aside::question(messages, age, context)], context).await?;
                selection = Some(Selection { message, tools });
                update = update.write(&SELECTION, selection.clone());
            }
        }
        if let Some(Selection { tools: chosen, .. }) = selection {
            let ChatRequest { tools, tool_choice, .. } = &mut call.request;
            let is_forced =
                |tool: &ToolSpec| matches!(&*tool_choice, ToolChoice::Tool(name) if name == tool.name());
            // The model has been told to read a result or its history there.
            let has_private_files = state.get(&PRIVATE_FILES).is_ok_and(|files| !files.is_empty());
            // A search or a skill may have loaded a tool since the choice was made.
            let loads = state.get(&LOADED).is_ok();
            let is_loaded = |name: &str| loads && (name == TOOL_SEARCH || place_of(name, &state).is_some());
            let is_needed = |tool: &ToolSpec| {
                is_forced(tool) || (has_private_files && tool.name() == "read_file") || is_loaded(tool.name())
            };
            let is_kept =
                |tool: &&ToolSpec| chosen.contains(tool.name()) || self.is_always(tool) || is_needed(tool);
            *tools = tools.iter().filter(is_kept).cloned().collect();
        }
        Ok(next.run(call).await?.with_update(update))
    }
}
