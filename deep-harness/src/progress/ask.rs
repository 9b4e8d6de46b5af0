//! One request to a model, within its budgets, with its events, span and usage.

use async_trait::async_trait;
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, ErrorKind, Message, ModelError, Usage};
use graph_core::event::{Modes, Token};
use graph_core::{Context, NodeResult};
use tokio::time::Instant;
use tracing::Instrument;

use super::{ModelEvent, millis, spans};
use crate::middleware::Accounts;
use crate::scrub::HeldText;
use crate::{Origin, Scrubbers, error_code};

/// A call with a `purpose` is made on the side, and sends no token events.
pub(crate) async fn ask(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
    purpose: Option<&str>,
) -> NodeResult<Message> {
    let accounts = Accounts::of(context).await?;
    match &accounts {
        Some(accounts) => Box::pin(accounts.admit(model)).await?,
        None => context.add_usage([("model_calls", 1)]),
    }
    let labels = || (model.name().to_owned(), purpose.map(str::to_owned));
    let started = context.is_streaming(Modes::CUSTOM).then(Instant::now);
    if started.is_some() {
        let (model, purpose) = labels();
        context.emit(ModelEvent::Started { model, purpose }).await;
    }
    let span = spans::chat(context, model, purpose);
    let scrubbers = Scrubbers::of(context, Origin::Output);
    let sending = send(context, model, request, purpose.is_some(), &scrubbers).instrument(span.clone());
    let result = match &accounts {
        Some(accounts) => Box::pin(accounts.in_time(sending)).await,
        None => sending.await,
    };

    let code = |error| error_code(error).unwrap_or(ErrorKind::Other.code());
    match &result {
        Ok(reply) => {
            reply.usage().into_iter().for_each(|usage| spans::record_usage(&span, usage));
            context.add_usage(counters(reply.usage().unwrap_or_default()));
            accounts.iter().for_each(|accounts| accounts.charge(model, request, reply));
        }
        Err(error) => {
            spans::record_failure(&span, code(error));
            context.add_usage([("failed_model_calls", 1)]);
        }
    }
    drop(span);
    if let Some(started) = started {
        let ((model, purpose), duration_ms) = (labels(), millis(started.elapsed()));
        let event = match &result {
            Ok(reply) => {
                let (usage, finish_reason) = (reply.usage(), reply.finish_reason());
                ModelEvent::Finished { model, purpose, duration_ms, usage, finish_reason }
            }
            Err(error) => {
                let (code, error) = (code(error).to_owned(), error.to_string());
                ModelEvent::Failed { model, purpose, duration_ms, code, error }
            }
        };
        context.emit(event).await;
    }
    // Last, since a reply that is refused has still been paid for.
    scrubbers.message(result?)
}

async fn send(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
    is_aside: bool,
    scrubbers: &Scrubbers,
) -> NodeResult<Message> {
    let reply = match (context.is_streaming(Modes::TOKENS), is_aside) {
        (true, false) => Box::pin(stream(context, model, request, scrubbers)).await,
        (true, true) => model.stream(request, &mut |_| {}).await,
        (false, _) => model.complete(request).await,
    };
    reply.map_err(|error| scrubbers.model_error(error))
}

fn counters(usage: Usage) -> impl Iterator<Item = (&'static str, u64)> {
    let always = [
        ("input_tokens", usage.input_tokens),
        ("output_tokens", usage.output_tokens),
        ("total_tokens", usage.total_tokens()),
    ];
    let if_any = [
        ("cached_tokens", usage.cached_tokens),
        ("cache_write_tokens", usage.cache_write_tokens),
        ("reasoning_tokens", usage.reasoning_tokens),
    ];
    always.into_iter().chain(if_any.into_iter().filter(|(_, tokens)| *tokens > 0))
}

async fn stream(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
    scrubbers: &Scrubbers,
) -> Result<Message, ModelError> {
    let mut tokens = Tokens { context, scrubbers, text: HeldText::default(), reasoning: HeldText::default() };
    // After a failure what is held may be half of a match, so it is never sent.
    let reply = model.stream(request, &mut tokens).await?;
    let rest = [
        tokens.reasoning.finish(scrubbers).map(Token::Reasoning),
        tokens.text.finish(scrubbers).map(Token::Text),
    ];
    for token in rest.into_iter().flatten() {
        context.emit_token(token).await;
    }
    Ok(reply)
}

struct Tokens<'a> {
    context: &'a Context,
    scrubbers: &'a Scrubbers,
    text: HeldText,
    reasoning: HeldText,
}

#[async_trait]
impl DeltaSink for Tokens<'_> {
    async fn send(&mut self, delta: Delta) {
        let token = match delta {
            Delta::Text(text) => self.text.push(text, self.scrubbers).map(Token::Text),
            Delta::Reasoning(text) => self.reasoning.push(text, self.scrubbers).map(Token::Reasoning),
            _ => None,
        };
        if let Some(token) = token {
            self.context.emit_token(token).await;
        }
    }
}
