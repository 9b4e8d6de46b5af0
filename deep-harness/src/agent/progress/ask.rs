//! One request to a model, within its budgets, with its events, span and usage.

use deep_models::{ChatModel, ChatRequest, Message, ModelError, ModelErrorKind, TokenUsage};
use graph_core::event::Modes;
use graph_core::{Context, NodeError, NodeResult};
use tokio::time::Instant;
use tracing::Instrument;

use super::tokens::Tokens;
use super::under_way::MeteredModel;
use super::whole::unfinished;
use super::{ModelEvent, spans};
use crate::agent::budget::Meters;
use crate::agent::error::PiiBlocked;
use crate::text::millis;
use crate::{LimitError, Origin, Scrubbers};

/// A call with a `purpose` is made on the side, and sends no token events. An unfinished reply is an error.
pub(super) async fn ask(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
    purpose: Option<&str>,
) -> NodeResult<Message> {
    let meters = Meters::of(context).await?;
    match &meters {
        Some(meters) => Box::pin(meters.admit(model)).await?,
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
    let has_tokens = purpose.is_none() && context.is_streaming(Modes::TOKENS);
    let mut tokens = has_tokens.then(|| Box::new(Tokens::new(context, &scrubbers)));
    let result = match &meters {
        Some(meters) => {
            let metered = MeteredModel { model, meters };
            let sending = send(context, &metered, request, tokens.as_deref_mut(), &scrubbers);
            Box::pin(meters.in_time(meters.deadline(), sending.instrument(span.clone()))).await
        }
        None => {
            send(context, model, request, tokens.as_deref_mut(), &scrubbers).instrument(span.clone()).await
        }
    };

    if let Ok(reply) = &result {
        reply.usage().into_iter().for_each(|usage| spans::record_usage(&span, usage));
        context.add_usage(counters(reply.usage().unwrap_or_default()));
        if let Some(meters) = &meters {
            Box::pin(meters.charge(model, request, reply)).await;
        }
    }
    let result = result.and_then(|reply| match ModelError::of_unfinished(&reply) {
        Some(error) => Err(error.with_partial(scrubbers.message(reply)?).into()),
        None => Ok(reply),
    });
    if let Err(error) = &result {
        spans::record_failure(&span, code(error));
        context.add_usage([("failed_model_calls", 1)]);
    }
    drop(span);
    let ending = started.map(|started| ending(labels(), started, &result));
    // Only now, since a reply that is refused has still been paid for.
    let reply = match (result.and_then(|reply| scrubbers.message(reply)), tokens) {
        (Ok(reply), Some(tokens)) => Ok(Box::pin(tokens.finish(reply)).await),
        (reply, _) => reply,
    };
    if let Some(event) = ending {
        context.emit(event).await;
    }
    reply
}

fn ending(
    (model, purpose): (String, Option<String>),
    started: Instant,
    result: &NodeResult<Message>,
) -> ModelEvent {
    let duration_ms = millis(started.elapsed());
    match result {
        Ok(reply) => {
            let (usage, finish_reason) = (reply.usage(), reply.finish_reason());
            ModelEvent::Finished { model, purpose, duration_ms, usage, finish_reason }
        }
        Err(error) => {
            let came = unfinished(error).and_then(ModelError::partial);
            let (partial, usage) = (came.map(|reply| reply.text().into()), came.and_then(Message::usage));
            let (code, error) = (code(error).to_owned(), error.to_string());
            ModelEvent::Failed { model, purpose, duration_ms, code, error, partial, usage }
        }
    }
}

fn code(error: &NodeError) -> &str {
    let code =
        error.find().map(LimitError::code).or_else(|| error.find::<ModelError>().map(|error| error.code()));
    code.or_else(|| error.find::<PiiBlocked>().map(|_| PiiBlocked::CODE))
        .unwrap_or(ModelErrorKind::Other.code())
}

async fn send(
    context: &Context,
    model: &dyn ChatModel,
    request: &ChatRequest,
    tokens: Option<&mut Tokens<'_>>,
    scrubbers: &Scrubbers,
) -> NodeResult<Message> {
    let reply = match tokens {
        Some(tokens) => Box::pin(tokens.stream(model, request)).await,
        None if context.is_streaming(Modes::TOKENS) => model.stream(request, &mut |_| {}).await,
        None => model.complete(request).await,
    };
    // Whoever learns the window from it must know whose it is, since a fallback may have been asked.
    let named = |error: ModelError| match error.context_window() {
        Some(_) => error.with_model(model.name()),
        None => error,
    };
    reply.map_err(|error| scrubbers.model_error(named(error)))
}

fn counters(usage: TokenUsage) -> impl Iterator<Item = (&'static str, u64)> {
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
