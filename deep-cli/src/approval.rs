//! The questions of an agent and all its sub-agents, as one list of requests with one list of decisions.

use deep_harness::{ApprovalRequest, ApprovalResponse, Decision, DecisionKind};
use graph_core::{Interrupt, InterruptId};

use crate::exit::{Failure, Result};
use crate::terminal::{self, exact_json, joined};

const FORMS: &str = r#"give an array of {"type": "approve"}, {"type": "reject", "message": "why"}, {"type": "respond", "message": "result"} or {"type": "edit", "edited_action": {"name": "tool", "args": {}}}"#;

/// Reads `--decisions`.
pub(crate) fn parse_decisions(json: &str) -> Result<Vec<Decision>> {
    let invalid =
        |why: &dyn std::fmt::Display| Failure::usage(format!("--decisions is not valid ({why}); {FORMS}"));
    let value: serde_json::Value = serde_json::from_str(json).map_err(|error| invalid(&error))?;
    serde_path_to_error::deserialize(value).map_err(|error| invalid(&error))
}

/// What a thread waits for, in call order.
pub(crate) struct Pending(Vec<(Interrupt, ApprovalRequest)>);

impl Pending {
    pub(crate) fn new(questions: &[Interrupt]) -> Result<Self> {
        let requests = questions.iter().map(|asked| Ok((asked.clone(), asked.question()?)));
        requests.collect::<Result<_>>().map(Self)
    }

    /// The requests as one.
    pub(crate) fn all(&self) -> ApprovalRequest {
        let mut all = ApprovalRequest::default();
        for (_, request) in &self.0 {
            all.action_requests.extend_from_slice(&request.action_requests);
            all.review_configs.extend_from_slice(&request.review_configs);
        }
        all
    }

    /// Prints the requests as JSON on stdout, and for people on stderr.
    pub(crate) fn print(&self) -> Result<()> {
        let all = self.all();
        self.0.iter().filter_map(|(asked, _)| asked.changed.as_ref()).for_each(terminal::note);
        terminal::note("Waiting for approval:");
        for (number, (action, review)) in (1..).zip(all.action_requests.iter().zip(&all.review_configs)) {
            let (arguments, choices) = (exact_json(&action.args), joined(&review.allowed_decisions));
            terminal::note(format_args!("  {number}. {} {arguments} ({choices})", action.name));
        }
        terminal::print_json(&all)
    }

    /// How to go on with `resume_command`: by approving everything, where the rules allow that.
    pub(crate) fn advice(&self, resume_command: &str) -> String {
        let mut reviews = self.0.iter().flat_map(|(_, request)| &request.review_configs);
        if !reviews.all(|review| review.allowed_decisions.contains(&DecisionKind::Approve)) {
            return format!("To decide: {resume_command} --decisions JSON; {FORMS}");
        }
        let approvals = serde_json::json!(vec![Decision::Approve; self.len()]);
        format!("To approve: {resume_command} --decisions '{approvals}'")
    }

    /// Gives each question its share of the decisions. The agent checks them before it stores any.
    pub(crate) fn answers(&self, decisions: Vec<Decision>) -> Result<Vec<(InterruptId, ApprovalResponse)>> {
        let (wanted, given) = (self.len(), decisions.len());
        if wanted == 0 {
            return Err(Failure::usage(
                "the thread is not waiting for approval; resume it without --decisions",
            ));
        }
        if wanted != given {
            return Err(Failure::usage(format!(
                "give one decision for each pending request: {wanted}, not {given}; \
                 `deepgraph resume` without --decisions lists them"
            )));
        }
        let mut decisions = decisions.into_iter();
        let share = |(asked, request): &(Interrupt, ApprovalRequest)| {
            (asked.id.clone(), decisions.by_ref().take(request.action_requests.len()).collect())
        };
        Ok(self.0.iter().map(share).collect())
    }

    fn len(&self) -> usize {
        self.0.iter().map(|(_, request)| request.action_requests.len()).sum()
    }
}
