//! `[retry]`, `[fallback]` and `[tool_retry]`

use std::time::Duration;

use deep_harness::DeepAgentBuilder;
use deep_harness::middleware::{ModelFallback, ModelRetry, ToolRetry};
use deep_models::ModelError;
use graph_core::Retry;
use serde::Deserialize;

use super::Configure;
use super::codes::{ModelCode, ToolCode};
use super::model::{ModelSpec, Models};
use super::number::Amount;
use super::parse::Switch;
use super::tool_names::ToolName;
use crate::exit::{Failure, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ModelRetries {
    max_retries: Option<u32>,
    backoff: Backoff,
    max_retry_after_seconds: Option<Amount>,
    retry_on: Option<Vec<ModelCode>>,
    on_failure: Option<OnFailure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { models = ["my-spare-model"] }"#)]
pub(super) struct Fallback {
    models: Vec<ModelSpec>,
    fallback_on: Option<Vec<ModelCode>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ToolRetries {
    max_retries: Option<u32>,
    backoff: Backoff,
    tools: Option<Vec<ToolName>>,
    despite_side_effects: Vec<ToolName>,
    retry_on: Option<Vec<ToolCode>>,
    on_failure: Option<OnFailure>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { initial_seconds = 2 }")]
struct Backoff {
    initial_seconds: Option<Amount>,
    factor: Option<Amount>,
    max_seconds: Option<Amount>,
    jitter: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnFailure {
    Continue,
    Error,
}

fn is_among(codes: Vec<ModelCode>) -> impl Fn(&ModelError) -> bool + Send + Sync {
    move |error| codes.contains(&ModelCode(error.kind()))
}

/// Sets what the agent does when a model fails.
pub(super) fn set_model_recovery(
    agent: DeepAgentBuilder,
    retry: Option<Switch<ModelRetries>>,
    fallback: Option<Fallback>,
    models: &Models,
) -> Result<DeepAgentBuilder> {
    // Not left out, or the summarizer would go back to its own default.
    let never = || ModelRetries { max_retries: Some(0), ..ModelRetries::default() };
    let retry = retry.map(|switch| switch.0.unwrap_or_else(never));
    let fallback = fallback.map(|fallback| fallback.build(models)).transpose()?.flatten();
    if fallback.is_some() && retry.as_ref().is_some_and(ModelRetries::ends_with_notice) {
        let why = r#"with `retry.on_failure = "continue"` the fallback models would not be asked; remove one of them"#;
        return Err(Failure::usage(why));
    }
    Ok(agent
        .set(retry.map(ModelRetries::build), DeepAgentBuilder::middleware)
        .set(fallback, DeepAgentBuilder::middleware))
}

impl ModelRetries {
    fn ends_with_notice(&self) -> bool {
        self.on_failure == Some(OnFailure::Continue)
    }

    fn build(self) -> ModelRetry {
        let retry =
            if self.ends_with_notice() { ModelRetry::new().ending_with_notice() } else { ModelRetry::new() };
        retry
            .with_policy(self.backoff.policy(self.max_retries))
            .set(self.max_retry_after_seconds.map(Amount::seconds), ModelRetry::with_max_retry_after)
            .set(self.retry_on.map(is_among), ModelRetry::when)
    }
}

impl Fallback {
    fn build(self, models: &Models) -> Result<Option<ModelFallback>> {
        let mut spares =
            self.models.into_iter().map(|spec| models.build(spec)).collect::<Result<Vec<_>>>()?.into_iter();
        let fallback = spares.next().map(|first| ModelFallback::to(first).set(spares, ModelFallback::then));
        Ok(fallback.map(|fallback| fallback.set(self.fallback_on.map(is_among), ModelFallback::when)))
    }
}

impl ToolRetries {
    pub(super) fn build(self) -> ToolRetry {
        let retry = if self.on_failure == Some(OnFailure::Error) {
            ToolRetry::new().ending_run()
        } else {
            ToolRetry::new()
        };
        retry
            .with_policy(self.backoff.policy(self.max_retries))
            .set(self.tools, ToolRetry::only_tools)
            .despite_side_effects(self.despite_side_effects)
            .set(self.retry_on, |retry, codes| {
                retry.when(move |error| codes.iter().any(|code| code.0 == error.code()))
            })
    }
}

impl Backoff {
    fn policy(self, max_retries: Option<u32>) -> Retry {
        let first_wait = self.initial_seconds.map_or(Duration::from_secs(1), Amount::seconds);
        let policy = Retry::attempts(max_retries.unwrap_or(2).saturating_add(1))
            .backoff(first_wait, self.factor.map_or(2.0, |factor| factor.0))
            .set(self.max_seconds.map(Amount::seconds), Retry::max_wait);
        if self.jitter == Some(false) { policy.without_jitter() } else { policy }
    }
}
