//! One call of a tool, with the pauses in which the server asks the user.
//!
//! A call that got no answer is never sent again, since it may have had its effect. One that stopped at a question is,
//! if the server no longer waits there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use graph_core::NodeResult;
use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitResult, ElicitationAction, ErrorCode, InputRequest,
    InputRequiredResult,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{RwLock, mpsc, oneshot};

use super::connection::Connection;
use super::content;
use super::elicitation::{Question, unsupported};
use super::inbox::News;
use super::link::Link;
use crate::{ToolContext, ToolError, ToolOutput};

/// How many calls of one server stay open while they wait for the user. The oldest gives way.
const MAX_WAITING: usize = 64;
/// How often a call goes on without a pause before the server is taken to be in a loop.
const MAX_ROUNDS: usize = 50;
const ROUND: &str = "questions";
const CAUTION: &str = "The call has no result, but may have had its effect. ";
const TOO_LATE: &str = "\n[The server went on before the user's answer came, and did not get it.]";

/// Makes the calls of one server.
pub(super) struct Caller {
    pub link: Arc<Link>,
    /// The tools that have asked a question. Their calls go alone, so that it is plain whose a question is.
    askers: Mutex<BTreeSet<String>>,
    turn: RwLock<()>,
    waiting: Mutex<VecDeque<(String, Sent, oneshot::Sender<ElicitResult>)>>,
}

/// A request that has no response yet. Dropping it tells the server to cancel.
struct Sent {
    response: BoxFuture<'static, Result<CallToolResponse, ServiceError>>,
    news: (mpsc::UnboundedSender<News>, mpsc::UnboundedReceiver<News>),
    connection: Arc<Connection>,
}

impl Sent {
    fn has_response(&mut self) -> bool {
        let Some(early) = self.response.as_mut().now_or_never() else { return false };
        self.response = std::future::ready(early).boxed();
        true
    }
}

enum Event {
    Response(CallToolResponse),
    News(News),
}

/// What the server asked at one pause, as the journal keeps it.
#[derive(Debug, Serialize, Deserialize)]
struct Round {
    /// By the server's own keys.
    questions: BTreeMap<String, Question>,
    way_on: WayOn,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum WayOn {
    /// The request is still open, under this id in the process that sent it.
    Open(String),
    /// From 2026-07-28 on: the request has ended, and a new one with this state goes on from there.
    State(Option<String>),
}

enum Stop {
    Ended(ToolOutput),
    Asks(Round),
}

/// What the user has answered, by the digests of the questions.
type Answers = Vec<(String, ElicitResult)>;

/// Each answer counts once.
fn take_answer(answers: &mut Answers, question: &Question) -> Option<ElicitResult> {
    let place = answers.iter().position(|(digest, _)| *digest == question.digest)?;
    Some(answers.remove(place).1)
}

/// How far a call has come.
struct Progress {
    request: CallToolRequestParams,
    /// The id of the open request, if it waits for the last of `answers`.
    open: Option<String>,
    /// For a call that has to start again.
    answers: Answers,
}

impl Caller {
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self { link, askers: Mutex::default(), turn: RwLock::default(), waiting: Mutex::default() }
    }

    /// After a pause this starts again, and goes through the earlier rounds without the server.
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        context: &ToolContext,
    ) -> NodeResult<ToolOutput> {
        let scope = graph_core::Context::scoped(context, "elicitation");
        let mut progress = Progress { request, open: None, answers: Vec::new() };
        loop {
            let mut new = None;
            if context.is_replaying() || !scope.was_asked_before() {
                match self.advance(&mut progress, context).await? {
                    Stop::Ended(output) => return Ok(output),
                    Stop::Asks(round) => new = Some(round),
                }
            }
            let lost =
                || ToolError::new("The record of the server's question is gone; call the tool again.").into();
            let Round { questions, way_on } = scope.record(ROUND, |_| async { new.ok_or_else(lost) }).await?;
            let mut responses = BTreeMap::new();
            for (key, question) in questions {
                let answer = question.ask(&self.link.server.name, context, &scope)?;
                responses.insert(key, serde_json::to_value(&answer)?);
                progress.answers.push((question.digest, answer));
            }
            match way_on {
                WayOn::Open(id) => progress.open = Some(id),
                WayOn::State(state) => {
                    (progress.request.input_responses, progress.request.request_state) =
                        (Some(responses), state);
                }
            }
        }
    }

    /// Goes on until the call ends, or has a question that the user has not answered.
    async fn advance(&self, progress: &mut Progress, context: &ToolContext) -> NodeResult<Stop> {
        let (server, tool) = (&self.link.server, progress.request.name.to_string());
        let (mut open, mut answers, mut reply) = (None, progress.answers.clone(), None);
        if let Some(id) = progress.open.take() {
            self.askers.lock().insert(tool.clone());
            if let Some((sent, waiting)) = self.take_waiting(&id, context).await {
                let last = std::mem::take(&mut answers).pop();
                (open, reply) = (Some(sent), last.map(|(_, answer)| (waiting, answer)));
            }
        }
        let (mut is_late, mut has_old_state) = (false, progress.request.input_responses.is_some());
        let mut may_lack_answer = false;
        if has_old_state {
            answers.clear();
        }
        for _ in 0..MAX_ROUNDS {
            let goes_alone = self.askers.lock().contains(&tool);
            let _turn = match goes_alone {
                true => (Some(self.turn.write().await), None),
                false => (None, Some(self.turn.read().await)),
            };
            let mut sent = match open.take() {
                Some(sent) => sent,
                None => self.send(progress.request.clone()).await?,
            };
            let event = self.next_event(&mut sent, reply.take(), &mut is_late).await;
            let has_failed = match &event {
                Ok(Event::Response(CallToolResponse::Complete(result))) => result.is_error == Some(true),
                // The server may still be at work on it.
                Err(ServiceError::Timeout { .. }) => false,
                other => other.is_err(),
            };
            let is_refused = matches!(&event, Err(ServiceError::McpError(error)) if error.code == ErrorCode::INVALID_PARAMS);
            // The call failed at its question: the server got no answer, or no longer knows its state.
            if (std::mem::take(&mut has_old_state) && is_refused)
                || (has_failed && (is_late || may_lack_answer))
            {
                (is_late, may_lack_answer) = (false, false);
                (progress.request.input_responses, progress.request.request_state) = (None, None);
                answers.clone_from(&progress.answers);
                continue;
            }
            match event {
                Err(error) => return Err(self.link.failure(&sent.connection, error, CAUTION).await.into()),
                Ok(Event::Response(CallToolResponse::Complete(result))) => {
                    let output = content::outcome(result, server)?;
                    return Ok(Stop::Ended(if is_late { output.with_block(TOO_LATE) } else { output }));
                }
                Ok(Event::Response(CallToolResponse::InputRequired(wanted))) => {
                    if let Some(round) =
                        self.round(wanted, &mut progress.request, &mut answers, context).await?
                    {
                        return Ok(Stop::Asks(round));
                    }
                }
                Ok(Event::Response(_)) => return Err(unsupported(server)),
                Ok(Event::News(News::Mixed)) => {
                    self.askers.lock().insert(tool.clone());
                    (open, may_lack_answer) = (Some(sent), true);
                }
                // Dropping the question refuses it.
                Ok(Event::News(News::Asked(_))) if self.has_unwatched_call(&sent.connection) => {
                    self.link.retire(&sent.connection).await;
                    (open, may_lack_answer) = (Some(sent), true);
                }
                Ok(Event::News(News::Asked(asked))) => {
                    self.askers.lock().insert(tool.clone());
                    let question = Question::new(&asked.params, server, context)?;
                    let answer = match take_answer(&mut answers, &question) {
                        Some(known) => known,
                        None if !self.can_ask(context)? => ElicitResult::new(ElicitationAction::Cancel),
                        None => {
                            let way_on = WayOn::Open(self.keep_waiting(sent, asked.reply, context));
                            return Ok(Stop::Asks(Round {
                                questions: [(String::new(), question)].into(),
                                way_on,
                            }));
                        }
                    };
                    (open, reply) = (Some(sent), Some((asked.reply, answer)));
                }
            }
        }
        let why = format!("The MCP server `{}` put off its result {MAX_ROUNDS} times.", server.name);
        Err(ToolError::new(why).into())
    }

    async fn send(&self, request: CallToolRequestParams) -> Result<Sent, ToolError> {
        let connection = self.link.connection().await?;
        let peer = connection.service.peer().clone();
        let response = async move { peer.call_tool_once(request).await }.boxed();
        Ok(Sent { response, news: mpsc::unbounded_channel(), connection })
    }

    /// Sends `reply` only once the call listens, since the next question may follow at once.
    async fn next_event(
        &self,
        Sent { response, news, connection }: &mut Sent,
        reply: Option<(oneshot::Sender<ElicitResult>, ElicitResult)>,
        is_late: &mut bool,
    ) -> Result<Event, ServiceError> {
        let mut listener = connection.inbox.as_ref().map(|inbox| inbox.listen(news.0.clone()));
        if let Some((waiting, answer)) = reply {
            if let Some(early) = response.as_mut().now_or_never() {
                *is_late = true;
                listener.iter_mut().for_each(|listener| listener.is_ruled_out = true);
                return early.map(Event::Response);
            }
            *is_late = waiting.send(answer).is_err();
        }
        let next = async {
            tokio::select! {
                biased;
                Some(news) = news.1.recv() => Ok(Event::News(news)),
                response = response => response.map(Event::Response),
            }
        };
        let event = connection.ask(self.link.server.call_timeout, next).await;
        listener.iter_mut().for_each(|listener| {
            listener.is_ruled_out = matches!(event, Ok(_) | Err(ServiceError::McpError(_)))
        });
        event
    }

    /// The questions in a result of the newer protocol. If there are none for the user, `request` is ready to go again.
    async fn round(
        &self,
        wanted: InputRequiredResult,
        request: &mut CallToolRequestParams,
        answers: &mut Answers,
        context: &ToolContext,
    ) -> NodeResult<Option<Round>> {
        let mut questions = BTreeMap::new();
        for (key, wanted) in wanted.input_requests.into_iter().flatten() {
            let InputRequest::Elicitation(asked) = wanted else { return Err(unsupported(&self.link.server)) };
            questions.insert(key, Question::new(&asked.params, &self.link.server, context)?);
        }
        let known: Vec<_> = questions.values().map(|question| take_answer(answers, question)).collect();
        if known.iter().any(Option::is_none) && self.can_ask(context)? {
            return Ok(Some(Round { questions, way_on: WayOn::State(wanted.request_state) }));
        }
        let mut responses = BTreeMap::new();
        for (key, answer) in questions.into_keys().zip(known) {
            let answer = answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel));
            responses.insert(key, serde_json::to_value(answer)?);
        }
        if responses.is_empty() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        request.input_responses = Some(responses).filter(|responses| !responses.is_empty());
        request.request_state = wanted.request_state;
        Ok(None)
    }

    /// A run that is not saved could not be answered.
    fn can_ask(&self, context: &ToolContext) -> Result<bool, ToolError> {
        if context.is_replaying() {
            let why = "The MCP server has a question, which a replay cannot answer.";
            return Err(ToolError::new(why).with_code(ToolError::MCP_UNAVAILABLE));
        }
        Ok(self.link.server.may_ask && context.thread_id().is_some())
    }

    fn keep_waiting(
        &self,
        sent: Sent,
        reply: oneshot::Sender<ElicitResult>,
        context: &ToolContext,
    ) -> String {
        let (id, mut waiting) = (uuid::Uuid::now_v7().to_string(), self.waiting.lock());
        if waiting.len() >= MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back((in_thread(&id, context), sent, reply));
        id
    }

    /// Whether the server may be at work on a call that nobody listens for. A question could then be another thread's.
    fn has_unwatched_call(&self, connection: &Arc<Connection>) -> bool {
        let goes_on = |(_, sent, reply): &mut (String, Sent, oneshot::Sender<ElicitResult>)| {
            Arc::ptr_eq(&sent.connection, connection) && reply.is_closed() && !sent.has_response()
        };
        connection.inbox.as_ref().is_some_and(|inbox| inbox.has_cut_off_call())
            || self.waiting.lock().iter_mut().any(goes_on)
    }

    async fn take_waiting(
        &self,
        id: &str,
        context: &ToolContext,
    ) -> Option<(Sent, oneshot::Sender<ElicitResult>)> {
        let (_, mut sent, reply) = {
            let (key, mut waiting) = (in_thread(id, context), self.waiting.lock());
            let place = waiting.iter().position(|(known, ..)| *known == key)?;
            waiting.remove(place)?
        };
        // A result that has come counts even if the server has ended since.
        (sent.has_response() || sent.connection.is_alive(&self.link.server).await).then_some((sent, reply))
    }
}

/// A fork has its original's journal, and must not take over that one's request.
fn in_thread(id: &str, context: &ToolContext) -> String {
    format!("{id} {:?}", context.thread_id())
}
