use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use deep_models::{Message, ModelError};
use graph_core::event::Modes;
use graph_core::{Context, NodeResult, Retry};

use super::{usual_policy, wait};
use crate::agent::{ModelCall, ModelReply, NextModel};
use crate::middleware::Setup;
use crate::text::millis;
use crate::{Middleware, ModelEvent};

/// Makes a model call again after a passing failure: a rate limit, an outage, a timeout or a broken stream.
///
/// By default it tries three times, waiting about one second and then two, or as long as `Retry-After` asks. When
/// it gives up the run fails with the last error, and can be resumed. A deep agent has one from the start.
///
/// ```
/// use std::time::Duration;
///
/// use deep_harness::middleware::ModelRetry;
/// use graph_core::Retry;
///
/// let patient = ModelRetry::new().with_policy(Retry::attempts(6).backoff(Duration::from_secs(2), 2.0));
/// ```
#[derive(Clone)]
#[must_use]
pub struct ModelRetry {
    policy: Retry,
    longest_retry_after: Duration,
    when: Arc<dyn Fn(&ModelError) -> bool + Send + Sync>,
    ends_with_notice: bool,
}

impl ModelRetry {
    /// With the defaults.
    pub fn new() -> Self {
        Self {
            policy: usual_policy(),
            longest_retry_after: Duration::from_secs(60),
            when: Arc::new(ModelError::is_retryable),
            ends_with_notice: false,
        }
    }

    /// How many tries, and the waits between them. `Retry::attempts(1)` never retries.
    pub fn with_policy(self, policy: Retry) -> Self {
        Self { policy, ..self }
    }

    /// If the server asks for a longer wait than this, it gives up at once, since an earlier try would only be
    /// refused. The default is a minute.
    pub fn with_max_retry_after(self, wait: Duration) -> Self {
        Self { longest_retry_after: wait, ..self }
    }

    /// Which failures are retried, in the place of [`ModelError::is_retryable`].
    pub fn when(self, retryable: impl Fn(&ModelError) -> bool + Send + Sync + 'static) -> Self {
        Self { when: Arc::new(retryable), ..self }
    }

    /// When it gives up, the run ends with the error as its answer instead of failing. A fallback around it then
    /// never sees the failure.
    pub fn ending_with_notice(self) -> Self {
        Self { ends_with_notice: true, ..self }
    }

    /// Retries `call`, which asks the model of this name. It is for calls that no agent makes, such as a node's
    /// [`call_model`](crate::call_model).
    pub async fn run<T, Fut>(
        &self,
        context: &Context,
        model: &str,
        mut call: impl FnMut() -> Fut,
    ) -> NodeResult<T>
    where
        Fut: Future<Output = NodeResult<T>>,
    {
        let mut attempt = 1;
        loop {
            let error = match call().await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Some(pause) = self.wait_after(attempt, &error) else { return Err(error) };
            attempt += 1;
            if context.is_streaming(Modes::CUSTOM) {
                let event = ModelEvent::Retrying { model: model.to_owned(), attempt, wait_ms: millis(pause) };
                Box::pin(context.emit(event)).await;
            }
            Box::pin(wait(context, pause)).await;
        }
    }

    fn wait_after(&self, failures: u32, error: &graph_core::Error) -> Option<Duration> {
        let asked = self.retryable(error)?.retry_after().unwrap_or_default();
        let backoff = self.policy.wait_to_retry(failures, error)?;
        (asked <= self.longest_retry_after).then(|| asked.max(backoff))
    }

    fn retryable<'a>(&self, error: &'a graph_core::Error) -> Option<&'a ModelError> {
        error.find().filter(|cause| (self.when)(cause))
    }
}

impl Default for ModelRetry {
    fn default() -> Self {
        Self::new()
    }
}

debug_fields!(ModelRetry);

#[async_trait]
impl Middleware for ModelRetry {
    fn name(&self) -> &str {
        "model_retry"
    }

    fn is_inherited(&self) -> bool {
        true
    }

    fn setup(&self, setup: &mut Setup) {
        setup.attach(self.clone());
    }

    async fn wrap_model_call(
        &self,
        call: ModelCall,
        context: &Context,
        next: NextModel,
    ) -> NodeResult<ModelReply> {
        match self.run(context, call.model.name(), || next.run(call.clone())).await {
            Err(error) if self.ends_with_notice && self.retryable(&error).is_some() => {
                Ok(Message::assistant(format!("The work is unfinished, since the model failed: {error}"))
                    .into())
            }
            settled => settled,
        }
    }
}
