//! Charging for a model call that never gives its reply.

use async_trait::async_trait;
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, Message, ModelError, estimate_tokens};

use crate::agent::budget::Meters;

/// A model whose calls are charged if they are dropped, or fail after their first token. Its provider bills those too.
pub(super) struct MeteredModel<'a> {
    pub model: &'a dyn ChatModel,
    pub meters: &'a Meters<'a>,
}

struct UnderWay<'a> {
    of: &'a MeteredModel<'a>,
    request: &'a ChatRequest,
    is_owed: bool,
    output_tokens: u64,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        if self.is_owed {
            self.of.meters.charge_broken_off(self.of.model, self.request, self.output_tokens);
        }
    }
}

impl UnderWay<'_> {
    fn end(&mut self, result: &Result<Message, ModelError>) {
        self.is_owed = result.is_err() && self.output_tokens > 0;
    }
}

struct Counting<'a> {
    sink: &'a mut dyn DeltaSink,
    tokens: &'a mut u64,
}

#[async_trait]
impl DeltaSink for Counting<'_> {
    async fn send(&mut self, delta: Delta) {
        if let Delta::Text(text) | Delta::Reasoning(text) | Delta::ToolCall { arguments: text, .. } = &delta {
            *self.tokens += estimate_tokens(text) as u64;
        }
        self.sink.send(delta).await;
    }
}

#[async_trait]
impl ChatModel for MeteredModel<'_> {
    async fn complete(&self, request: &ChatRequest) -> Result<Message, ModelError> {
        let mut call = UnderWay { of: self, request, is_owed: true, output_tokens: 0 };
        let result = self.model.complete(request).await;
        call.end(&result);
        result
    }

    async fn stream(&self, request: &ChatRequest, sink: &mut dyn DeltaSink) -> Result<Message, ModelError> {
        let mut call = UnderWay { of: self, request, is_owed: true, output_tokens: 0 };
        let result =
            self.model.stream(request, &mut Counting { sink, tokens: &mut call.output_tokens }).await;
        call.end(&result);
        result
    }

    fn name(&self) -> &str {
        self.model.name()
    }
}
