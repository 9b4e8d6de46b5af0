//! The table of known models.
//!
//! The figures are those of LiteLLM's model table (1.115.1) and of the model profiles in langchain-anthropic 1.9.3,
//! langchain-openai 1.8.11, langchain-google-genai 4.6.0, langchain-aws 1.10.6 and langchain-deepseek 1.2.1. Where
//! they differ, a row has the smaller number. Neither lists Claude before 4.1 any more; those rows are older.
//!
//! A model that you host has the window that its server was started with, so names such as `llama` are left out.

use serde::Deserialize;

use crate::ChatModel;
use InputKind::{Audio, Image, Pdf};

/// What a model can take in besides text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InputKind {
    /// Pictures.
    Image,
    /// PDF documents.
    Pdf,
    /// Sound.
    Audio,
}

/// What is known of a hosted model by its name.
///
/// ```
/// use deep_models::KnownModel;
///
/// let known = KnownModel::named("us.anthropic.claude-haiku-4-5-20251001-v1:0").unwrap();
/// assert_eq!((known.context_window, known.max_output_tokens), (200_000, 64_000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KnownModel {
    /// The most tokens of a request.
    pub context_window: usize,
    /// The most tokens of a reply.
    pub max_output_tokens: u32,
    /// What it takes besides text.
    pub inputs: &'static [InputKind],
}

const TEXT: &[InputKind] = &[];
const IMAGES: &[InputKind] = &[Image];
const PDFS: &[InputKind] = &[Image, Pdf];
const SOUND: &[InputKind] = &[Audio];
const ALL: &[InputKind] = &[Image, Pdf, Audio];

/// The window, the output limit, the inputs, and the families that have them, with `-` for each `.`.
#[rustfmt::skip]
const TABLE: &[(usize, u32, &[InputKind], &[&str])] = &[
    // Anthropic
    (200_000, 4_096, PDFS, &["claude-3"]),
    (200_000, 8_192, PDFS, &["claude-3-5"]),
    (200_000, 32_000, PDFS, &["claude-opus-4", "claude-4-opus"]),
    (200_000, 64_000, PDFS, &["claude", "claude-3-7", "claude-opus-4-5"]),
    (1_000_000, 64_000, PDFS, &["claude-sonnet-4-6"]),
    (1_000_000, 128_000, PDFS, &["claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5"]),
    (1_000_000, 128_000, PDFS, &["claude-sonnet-5", "claude-haiku-5", "claude-fable", "claude-mythos"]),
    // OpenAI
    (8_192, 4_096, TEXT, &["gpt-4"]),
    (16_385, 4_096, TEXT, &["gpt-3-5-turbo", "gpt-35-turbo"]),
    (128_000, 4_096, TEXT, &["gpt-4-1106", "gpt-4-0125"]),
    (128_000, 4_096, PDFS, &["gpt-4-turbo"]),
    (128_000, 16_384, PDFS, &["gpt-4o", "gpt-5-chat", "gpt-5-1-chat", "gpt-5-2-chat", "gpt-5-3-chat"]),
    (128_000, 16_384, SOUND, &["gpt-audio", "gpt-4o-audio", "gpt-4o-mini-audio"]),
    (200_000, 100_000, PDFS, &["o1", "o3", "o4-mini"]),
    (200_000, 100_000, TEXT, &["o3-mini"]),
    (272_000, 128_000, PDFS, &["gpt-5", "gpt-5-4-mini", "gpt-5-4-nano", "gpt-5-6-cyber"]),
    (922_000, 128_000, PDFS, &["gpt-5-6", "gpt-6"]),
    (922_000, 128_000, ALL, &["gpt-6-3-astra"]),
    (1_047_576, 32_768, PDFS, &["gpt-4-1"]),
    (1_050_000, 128_000, PDFS, &["gpt-5-4", "gpt-5-5"]),
    // Google
    (1_048_576, 65_536, ALL, &["gemini-2-5", "gemini-3", "gemini-4"]),
    (1_048_576, 65_536, ALL, &["gemini-flash-latest", "gemini-flash-lite-latest", "gemini-pro-latest"]),
    (1_048_576, 32_768, ALL, &["gemini-4-argon"]),
    // Amazon
    (128_000, 10_000, TEXT, &["nova-micro"]),
    (300_000, 10_000, PDFS, &["nova-lite", "nova-pro"]),
    (1_000_000, 65_535, PDFS, &["nova-2-lite"]),
    // DeepSeek
    (131_072, 8_192, TEXT, &["deepseek-chat"]),
    (131_072, 65_536, TEXT, &["deepseek-reasoner"]),
    (1_000_000, 393_216, TEXT, &["deepseek-v4", "deepseek-v4-pro"]),
    (1_000_000, 393_216, IMAGES, &["deepseek-flash", "deepseek-v4-flash"]),
    // Alibaba
    (30_720, 8_192, TEXT, &["qwen-max"]),
    (129_024, 16_384, TEXT, &["qwen-turbo"]),
    (258_048, 65_536, TEXT, &["qwen3-max"]),
    (260_096, 32_768, IMAGES, &["qwen3-vl-plus"]),
    (991_808, 65_536, TEXT, &["qwen3-7-max"]),
    (991_808, 65_536, IMAGES, &["qwen3-5-plus", "qwen3-5-flash", "qwen3-6-plus", "qwen3-6-flash"]),
    (991_808, 131_072, IMAGES, &["qwen3-7-plus", "qwen3-7-flash", "qwen3-8-max", "qwen3-8-flash", "qwen4-max"]),
    (997_952, 32_768, TEXT, &["qwen-flash", "qwen-plus"]),
    (997_952, 65_536, TEXT, &["qwen3-coder-plus", "qwen3-coder-flash"]),
    // Moonshot
    (8_192, 8_192, TEXT, &["moonshot-v1-8k"]),
    (32_768, 32_768, TEXT, &["moonshot-v1-32k"]),
    (131_072, 131_072, TEXT, &["moonshot-v1-128k"]),
    (229_376, 16_384, IMAGES, &["kimi-k2-5", "kimi-k2-6", "kimi-k2-7"]),
    (1_048_576, 1_048_576, IMAGES, &["kimi-k3"]),
    // Z.ai
    (128_000, 32_000, TEXT, &["glm-4-5"]),
    (200_000, 128_000, TEXT, &["glm-4-6", "glm-4-7", "glm-5", "glm-5-1"]),
    (1_000_000, 128_000, TEXT, &["glm-5-2", "glm-5-3"]),
    (1_000_000, 128_000, IMAGES, &["glm-5-4"]),
    // Mistral
    (128_000, 128_000, TEXT, &["codestral"]),
    (262_144, 8_192, IMAGES, &["mistral-large-3"]),
    (262_144, 262_144, IMAGES, &["mistral-medium-3", "mistral-medium-latest", "mistral-small-latest"]),
    (1_048_576, 1_048_576, IMAGES, &["mistral-large-4"]),
    // xAI
    (500_000, 500_000, IMAGES, &["grok-4-5", "grok-4-6", "grok-4-7"]),
    (1_000_000, 131_072, IMAGES, &["grok-4-3"]),
    (1_000_000, 1_000_000, IMAGES, &["grok-4-20"]),
];

impl KnownModel {
    /// The row of the longest family that the name starts with. A vendor or a region before it, as in
    /// `openai/gpt-5` or `eu.anthropic.claude-opus-5`, and a date or a variant after it make no difference.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let starts = [0].into_iter().chain(name.match_indices(['/', '.', ':']).map(|(at, _)| at + 1));
        let name = name.replace('.', "-");
        let mut fitting = Vec::new();
        for start in starts {
            for &(context_window, max_output_tokens, inputs, families) in TABLE {
                for family in families {
                    let rest = name[start..].strip_prefix(family);
                    if let Some(rest) = rest.filter(|rest| !rest.starts_with(char::is_alphanumeric)) {
                        // A variant of a model that reads only text is often the one that sees.
                        let inputs = if inputs.is_empty() && is_variant(rest) { IMAGES } else { inputs };
                        fitting.push((family.len(), Self { context_window, max_output_tokens, inputs }));
                    }
                }
            }
        }
        fitting.into_iter().max_by_key(|(len, _)| *len).map(|(_, known)| known)
    }

    /// The row for a model, by its name. There is none for a model of Ollama or a deployment on Azure.
    pub fn of(model: &dyn ChatModel) -> Option<Self> {
        Self::at(model.provider(), model.name())
    }

    /// Ollama's models have a window of its own choice, whatever the model could take.
    /// On Azure the name is a deployment's, which its owner chooses and keeps when the model behind it changes.
    pub(crate) fn at(provider: Option<&str>, name: &str) -> Option<Self> {
        Self::named(name).filter(|_| !matches!(provider, Some("ollama" | "azure" | "azure-chat")))
    }
}

/// Whether what follows a family's name is more than a date or a tag.
fn is_variant(rest: &str) -> bool {
    let word = rest.strip_prefix('-').and_then(|rest| rest.split(['-', ':', '@']).next());
    let is_date = |word: &str| word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    word.is_some_and(|word| !is_date(word) && !matches!(word, "latest" | "preview" | "v1"))
}
