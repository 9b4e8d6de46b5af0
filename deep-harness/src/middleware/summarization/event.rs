use serde::{Deserialize, Serialize};

/// What [`Summarization`](super::Summarization) did to a request, as a custom event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SummarizationEvent {
    /// Older messages were replaced by a summary.
    #[non_exhaustive]
    Summarized {
        /// What the summarizer wrote.
        summary: String,
        /// How many messages it replaced, besides an earlier summary.
        messages: usize,
        /// The file that they were saved in.
        archive: Option<String>,
        /// About how large the request was.
        tokens_before: usize,
        /// About how large it is now.
        tokens_after: usize,
    },
    /// The summarizer gave no summary, so the history is as it was.
    #[non_exhaustive]
    SummaryFailed {
        /// Why.
        error: String,
    },
    /// Long arguments of old calls are shortened from this request on.
    #[non_exhaustive]
    ArgumentsTruncated {
        /// How many messages that newly concerns.
        messages: usize,
    },
    /// Tool results were shortened in this request, since it would not fit otherwise.
    #[non_exhaustive]
    ResultsTruncated {
        /// How many.
        messages: usize,
    },
}
