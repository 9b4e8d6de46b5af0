//! How many input tokens the main hosted model families take.
//!
//! The figures are those of LiteLLM's model table (1.114.2). Where a family's members differ it has the
//! smallest, since too small a window only summarizes early. A self-hosted model has the window that its server
//! was started with, so open-weight names are left out.

use super::profile::is_of_family;

const WINDOWS: &[(usize, &[&str])] = &[
    (8_192, &["gpt-4", "moonshot-v1-8k"]),
    (16_385, &["gpt-3.5-turbo"]),
    (30_720, &["qwen-max"]),
    (32_768, &["moonshot-v1-32k"]),
    (128_000, &["gpt-4o", "gpt-4-turbo", "gpt-5-chat", "gpt-5.1-chat", "gpt-5.2-chat", "gpt-5.3-chat"]),
    (128_000, &["glm-4.5", "codestral"]),
    (129_024, &["qwen-plus", "qwen-turbo"]),
    (131_072, &["deepseek-chat", "deepseek-reasoner", "moonshot-v1-128k"]),
    (200_000, &["claude", "o1", "o3", "o4-mini", "glm-4.6", "glm-4.7", "glm-5"]),
    (229_376, &["kimi-k2.5", "kimi-k2.6", "kimi-k2.7"]),
    (258_048, &["qwen3-max"]),
    (262_144, &["mistral-large-3", "mistral-medium-3", "mistral-medium-latest", "mistral-small-latest"]),
    (272_000, &["gpt-5"]),
    (500_000, &["grok-4.5", "grok-4.6", "grok-4.7"]),
    (922_000, &["gpt-6"]),
    (991_808, &["qwen3.5-plus", "qwen3.7-plus", "qwen3.7-max", "qwen3.8-max", "qwen4-max"]),
    (997_952, &["qwen-flash", "qwen3-coder-plus", "qwen3-coder-flash"]),
    (1_000_000, &["claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-sonnet-4-6"]),
    (1_000_000, &["claude-opus-5", "claude-sonnet-5", "claude-haiku-5", "deepseek-v4", "grok-4.3"]),
    (1_047_576, &["gpt-4.1"]),
    (1_048_576, &["gemini-2.5", "gemini-3", "gemini-4", "kimi-k3", "mistral-large-4"]),
    (1_050_000, &["gpt-5.5"]),
];

/// The window of the longest family name that fits `model`, which is in lower case.
pub(super) fn window_of(model: &str) -> Option<usize> {
    let families =
        WINDOWS.iter().flat_map(|(tokens, families)| families.iter().map(move |family| (*family, *tokens)));
    families
        .filter(|(family, _)| is_of_family(model, family))
        .max_by_key(|(family, _)| family.len())
        .map(|(_, tokens)| tokens)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bedrock_id_has_its_familys_window() {
        assert_eq!(super::window_of("us.anthropic.claude-sonnet-4-6"), Some(1_000_000));
        assert_eq!(super::window_of("meta.llama3"), None);
    }
}
