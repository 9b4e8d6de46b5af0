//! One request to a model, within its budgets, with its events, span and usage.

use async_trait::async_trait;
use deep_models::{ChatModel, ChatRequest, Delta, DeltaSink, ErrorKind, Message, Usage};
use graph_core::event::{Modes, Token};
use graph_core::{Context, NodeResult};
use tokio::time::Instant;
use tracing::Instrument;

use super::{ModelEvent, millis, spans};
use crate::error_code;
use crate::middleware::Accounts;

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
    let sending = send(context, model, request, purpose.is_some()).instrument(span.clone());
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
    result
}

async fn send(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
    is_aside: bool,
) -> NodeResult<Message> {
    Ok(match (context.is_streaming(Modes::TOKENS), is_aside) {
        (true, false) => model.stream(request, &mut Tokens(context)).await?,
        (true, true) => model.stream(request, &mut |_| {}).await?,
        (false, _) => model.complete(request).await?,
    })
}

fn counters(usage: Usage) -> impl Iterator<Item = (&'static str, u64)> {
    let always = [
        ("input_tokens", usage.input_tokens),
        ("output_tokens", usage.output_tokens),
        ("total_tokens", usage.total_tokens()),
    ];
    let if_any = [("cached_tokens", usage.cached_tokens), ("reasoning_tokens", usage.reasoning_tokens)];
    always.into_iter().chain(if_any.into_iter().filter(|(_, tokens)| *tokens > 0))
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
