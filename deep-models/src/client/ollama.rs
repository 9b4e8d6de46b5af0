//! Ollama cuts a request that is longer than its window, and answers as if it had read all of it.

use reqwest::Method;

use super::Call;
use crate::text::estimate_json_tokens;
use crate::{Block, ChatRequest, Message, ModelError, ModelErrorKind, ToolSpec, estimate_tokens};

/// No window in use is smaller.
const LEAST_WINDOW: u64 = 1024;

/// Turns the reply to a request that was cut into the refusal that other servers give.
///
/// A low count of tokens is no proof, since the estimate is rough and old versions leave out cached tokens. So the
/// server is then asked for its window.
pub(super) async fn check_all_was_read(call: Call<'_>, reply: &Message) -> Result<(), ModelError> {
    let (sent, read) = (tokens_of(call.request) as u64, reply.usage().map_or(0, |usage| usage.input_tokens));
    if sent.max(read) < LEAST_WINDOW {
        return Ok(());
    }
    // One long message is cut to fill the window. Of several, the oldest are dropped.
    let is_cut = |window: &u64| read >= *window || sent > *window && read < sent;
    let Some(window) = window(call).await.filter(is_cut) else { return Ok(()) };
    let happened = format!(
        "cannot take the whole request, since its context length is {window}; start Ollama \
         with a larger OLLAMA_CONTEXT_LENGTH, or send less"
    );
    Err(call.endpoint.error(ModelErrorKind::ContextOverflow, happened))
}

/// Only text counts. Reasoning may not be sent back, and what a picture takes depends on the model.
fn tokens_of(request: &ChatRequest) -> usize {
    let of_message = |message: &Message| {
        let texts = message.blocks().iter().filter_map(Block::as_text).map(estimate_tokens);
        let calls = message.tool_calls().iter().map(|call| estimate_json_tokens(call.sendable_arguments()));
        texts.chain(calls).sum::<usize>()
    };
    let (messages, tools) = (request.messages.iter(), request.tools.iter());
    let parts = messages.map(of_message).chain(tools.map(ToolSpec::token_estimate));
    parts.chain(request.system.as_deref().map(estimate_tokens)).sum()
}

/// The window that the model is loaded with. Ollama's cloud, and a gateway, do not tell.
async fn window(call: Call<'_>) -> Option<u64> {
    let mut url = call.endpoint.url("");
    url.path_segments_mut().ok()?.pop().extend(["api", "ps"]);
    let loaded =
        call.send(call.endpoint.request(Method::GET, url)).await.ok()?.json(Vec::new()).await.ok()?;
    let plain = |name: &str| name.strip_suffix(":latest").unwrap_or(name).to_lowercase();
    let mut models = loaded.get("models")?.as_array()?.iter();
    let model = models.find(|model| model["name"].as_str().map(plain) == Some(plain(call.model)))?;
    model["context_length"].as_u64().filter(|window| *window > 0)
}
