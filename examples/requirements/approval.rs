//! Answering the agent when it pauses before `save_report`.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, bail};
use common::say;
use deep_harness::{ActionRequest, Agent, ApprovalRequest, ApprovalResponse, Decision, MESSAGES};
use graph_core::{Channels, CheckpointId, Outcome, Thread};

use crate::progress::Progress;
use crate::report;
use crate::text::clip;

/// A model whose call fails may try again, but not for ever.
const MAX_REQUESTS: usize = 5;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Approver {
    /// Ask in the terminal; without one, approve
    Ask,
    /// Approve without asking
    Approve,
    /// Reject without asking
    Reject,
}

pub(crate) enum Ending {
    Saved(Branch),
    Rejected,
}

/// A run that saved a report.
pub(crate) struct Branch {
    /// Where it waited for the approval.
    pub paused_at: CheckpointId,
    pub ended_at: CheckpointId,
    /// What `save_report` said.
    pub receipt: String,
}

impl Approver {
    /// Decides on each request and resumes the thread, until its run ends.
    pub(crate) async fn see_through(
        self,
        thread: &Thread<Channels>,
        mut outcome: Outcome<Channels>,
        progress: &mut Progress,
    ) -> Result<Ending> {
        let mut saved = None;
        for _ in 0..MAX_REQUESTS {
            let Some(request) = outcome.interrupts.first().and_then(ApprovalRequest::of) else { break };
            let decisions = request.action_requests.iter().map(|action| self.decide(action));
            let response: ApprovalResponse = decisions.collect::<Result<_>>()?;

            let (paused_at, seen) = (outcome.checkpoint, outcome.state.get(&MESSAGES)?.len());
            outcome = progress.follow(thread.answer(&response)).await?;
            let receipt =
                outcome.state.get(&MESSAGES)?.iter().skip(seen).find(|message| {
                    message.tool_name() == Some(report::TOOL) && message.error_code().is_none()
                });
            saved = paused_at.zip(receipt.map(|receipt| receipt.text().into_owned())).or(saved);
            if !response.decisions.contains(&Decision::Approve) && saved.is_none() {
                return Ok(Ending::Rejected);
            }
        }

        let answer = Agent::answer(&outcome.state).unwrap_or_default();
        let Some((paused_at, receipt)) = saved else {
            bail!(
                "the planner saved no report; try another --out or a stronger model. It said: {}",
                clip(&answer, 300)
            );
        };
        say(answer);
        Ok(Ending::Saved(Branch {
            paused_at,
            ended_at: outcome.checkpoint.context("the run was not saved")?,
            receipt,
        }))
    }

    fn decide(self, action: &ActionRequest) -> Result<Decision> {
        say(format!("\nThe agent asks to run {} with the path {}.", action.name, action.args["path"]));
        let (approved, why) = match self {
            Self::Approve => (true, "as --approval says"),
            Self::Reject => (false, "as --approval says"),
            Self::Ask if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => {
                (ask()?, "by you")
            }
            Self::Ask => (
                true,
                "since there is no terminal to ask in and it writes only to the output folder \
                 (--approval reject refuses)",
            ),
        };
        say(format!("{} {why}.", if approved { "Approved" } else { "Rejected" }));
        Ok(if approved { Decision::Approve } else { Decision::reject("Do not save a report.") })
    }
}

/// Nothing runs while the thread is paused, so it does no harm to block.
fn ask() -> Result<bool> {
    loop {
        write!(std::io::stderr(), "Approve? [y/n] ")?;
        let mut answer = String::new();
        let is_closed = std::io::stdin().read_line(&mut answer).context("cannot read the answer")? == 0;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ if is_closed => return Ok(false),
            _ => {}
        }
    }
}
