//! The names of the variables that hold providers' secrets.

const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "DASHSCOPE_API_KEY",
    // No provider's: the key of an encrypted database.
    "DEEPGRAPH_DB_KEY",
    "DEEPGRAPH_WEBHOOK_SECRET",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "IDENTITY_HEADER",
    // App Service's older name for IDENTITY_HEADER, with the same value.
    "MSI_SECRET",
    "OLLAMA_API_KEY",
    "OPENAI_API_KEY",
];

/// Whether a provider's secret is read from this variable, or it is named like a model's key: it has `_API_KEY`
/// in it, or starts with the name of such a variable. Keep these from a process that a model can instruct.
pub fn is_key_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // `api_key_env` can name a second key, such as AWS_BEARER_TOKEN_BEDROCK_2. A file's path is no key.
    let starts_like_one = KEY_VARIABLES.iter().any(|key| name.starts_with(*key));
    name.contains("_API_KEY") || (starts_like_one && !name.ends_with("_FILE"))
}
