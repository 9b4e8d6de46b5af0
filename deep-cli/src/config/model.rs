//! `[model]`. The server and the key come only from the environment, so a file cannot send the key elsewhere.

use deep_models::{OpenAi, OpenAiBuilder};
use serde::Deserialize;

use super::Configure;
use crate::exit::{Failure, Result};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { name = "my-model" }"#)]
pub(super) struct Model {
    name: Option<String>,
    temperature: Option<f64>,
    max_output_tokens: Option<u32>,
    stream: Option<bool>,
}

impl Model {
    /// The main agent's.
    pub(super) fn main(&self, window: Option<usize>) -> Result<OpenAi> {
        let builder = self.builder().set(self.name.as_ref(), OpenAiBuilder::model).env();
        builder.set(window, OpenAiBuilder::context_window).build().map_err(Failure::usage)
    }

    /// Another model of the same server.
    pub(super) fn named(&self, name: String) -> Result<OpenAi> {
        self.builder().model(name).env().build().map_err(Failure::usage)
    }

    fn builder(&self) -> OpenAiBuilder {
        OpenAi::builder()
            .set(self.temperature, OpenAiBuilder::temperature)
            .set(self.max_output_tokens, OpenAiBuilder::max_output_tokens)
            .set(self.stream, OpenAiBuilder::streaming)
    }
}
