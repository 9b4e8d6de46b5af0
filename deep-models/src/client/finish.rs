//! Why a model stopped, in the words of any provider.

use serde_json::Value;

use super::failure::Fault;
use crate::FinishReason;

/// One table serves all formats: gateways pass on the words of the provider behind them, and no two providers mean
/// different things by one word.
pub(super) fn finish_reason(reason: &Value) -> Result<Option<FinishReason>, Fault> {
    let words = reason.as_str().unwrap_or_default().to_ascii_lowercase();
    // A detail may follow, as in `content_filter: SAFETY`.
    Ok(Some(match words.split(':').next().unwrap_or_default() {
        "" | "finish_reason_unspecified" => return Ok(None),
        "stop" | "end_turn" | "stop_sequence" => FinishReason::Stop,
        "tool_calls" | "function_call" | "tool_use" => FinishReason::ToolCalls,
        "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => {
            FinishReason::Length
        }
        "content_filter"
        | "content_filtered"
        | "refusal"
        | "sensitive"
        | "guardrail_intervened"
        | "safety"
        | "recitation"
        | "language"
        | "blocklist"
        | "prohibited_content"
        | "spii"
        | "image_safety"
        | "image_prohibited_content"
        | "image_recitation"
        | "model_armor" => FinishReason::ContentFilter,
        // The provider stopped early or threw away what the model wrote, and another try usually works.
        "error"
        | "abort"
        | "other"
        | "pause_turn"
        | "network_error"
        | "insufficient_system_resource"
        | "function_call_filter"
        | "malformed_function_call"
        | "malformed_response"
        | "malformed_model_output"
        | "malformed_tool_use"
        | "missing_thought_signature"
        | "unexpected_tool_call"
        | "too_many_tool_calls"
        | "schema_enforcement_failed" => {
            return Err(Fault::Reported(format!("the finish reason is {reason}").into()));
        }
        _ => FinishReason::Other,
    }))
}
