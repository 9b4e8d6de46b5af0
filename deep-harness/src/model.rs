//! Calling a model from a task.

use async_trait::async_trait;
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, Message};
use graph_core::event::{Modes, Token};
use graph_core::{Context, Effect, NodeResult};
use xxhash_rust::xxh3::Xxh3;

/// Calls a model from any node, hook or tool, as part of the run.
///
/// The reply goes into the task's journal, so a pause does not call the model again. Its text is sent as token
/// events if anyone listens, and the call adds to the run's `model_calls`, `input_tokens`, `output_tokens` and
/// `total_tokens`. [`Error::find`](graph_core::Error::find) gives a failure's `ModelError`.
pub async fn call_model(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
) -> NodeResult<Message> {
    let effect = Effect::new("model").request(&(digest(request), &request.tool_choice, &request.settings));
    let call = |_| async {
        let reply = if context.is_streaming(Modes::TOKENS) {
            model.stream(request, &mut Tokens(context)).await?
        } else {
            model.complete(request).await?
        };
        let usage = reply.usage().unwrap_or_default();
        let always = [
            ("model_calls", 1),
            ("input_tokens", usage.input_tokens),
            ("output_tokens", usage.output_tokens),
            ("total_tokens", usage.total_tokens()),
        ];
        let if_any = [("cached_tokens", usage.cached_tokens), ("reasoning_tokens", usage.reasoning_tokens)];
        context.add_usage(always.into_iter().chain(if_any.into_iter().filter(|(_, tokens)| *tokens > 0)));
        Ok(reply)
    };
    context.record(effect, call).await
}

/// Messages and tools keep their own digests, so this reads none of their text again.
fn digest(request: &ChatRequest) -> u64 {
    let mut hasher = Xxh3::new();
    hasher.update(request.system.as_deref().unwrap_or_default().as_bytes());
    let parts = request.tools.iter().map(|tool| tool.digest()).chain([request.messages.totals().digest()]);
    let parts = parts.chain(request.response_format.as_ref().map(|format| format.digest()));
    parts.for_each(|part| hasher.update(&part.to_le_bytes()));
    hasher.digest()
}

struct Tokens<'a>(&'a Context);

#[async_trait]
impl DeltaSink for Tokens<'_> {
    async fn send(&mut self, delta: Delta) {
        match delta {
            Delta::Text(text) => self.0.emit_token(Token::Text(text)).await,
            Delta::Reasoning(text) => self.0.emit_token(Token::Reasoning(text)).await,
            _ => {}
        }
    }
}
