//! `requirements` through the real HTTP client, against a scripted server.

use deep_models::Message;
use deep_models::test_server::TestServer;
use serde_json::{Value, json};

use crate::model::{Asked, call};
use crate::support::{Desk, Ran, assert_has, run};

const REQUIREMENT: &str = "[REQ-9] Users log in with a password.";

fn stage_of(asked: &Asked) -> &'static str {
    let stages = ["lead", "triage", "extract", "clarify", "supervise", "answer small talk", "are the"];
    let stage = stages.into_iter().find(|stage| asked.system().contains(&format!("You {stage}")));
    match stage.unwrap() {
        "are the" => "expert",
        other => other,
    }
}

fn save(path: &str) -> Message {
    call("save_report", json!({ "path": path, "summary": "# By the model", "sections": ["/9.md"] }))
}

fn finding(quote: &str, remedy: &str) -> Message {
    let finding = json!({ "severity": "medium", "risk": "Phishing.", "quote": quote, "remedy": remedy });
    Message::assistant(json!({ "findings": [finding] }).to_string())
}

/// A model that does all it is asked.
fn obedient(asked: &Asked) -> Message {
    match (stage_of(asked), asked.results().as_slice()) {
        ("lead", []) => call("task", json!({ "subagent_type": "analyst", "description": REQUIREMENT })),
        ("lead", [analysis]) => call("write_file", json!({ "file_path": "/9.md", "content": analysis })),
        ("lead", [_, _]) => save("report.md"),
        ("lead", _) => Message::assistant("All \x1b[31mdone."),
        ("triage", _) => Message::assistant("Sure {:\n```json\n{\"intent\": \"analysis\"}\n```"),
        ("extract", _) => Message::assistant(r#"{"actors": ["people"], "actions": [], "constraints": []}"#),
        ("clarify", _) => call("Gaps", json!({ "questions": ["Which users?"] })),
        ("supervise", _) => Message::assistant(r#"{"experts": ["Security"]}"#),
        ("expert", []) => call("check_security_policy", json!({})),
        ("expert", _) => finding("log in with a password", "Use passkeys."),
        _ => Message::assistant("Good day to you."),
    }
}

struct Review {
    desk: Desk,
    ran: Ran,
    requests: Vec<Value>,
}

impl Review {
    /// Runs with a model that is obedient except where `quirk` answers.
    fn with(quirk: impl Fn(&Asked) -> Option<Message> + Send + 'static) -> Self {
        let script = move |body: &Value| {
            let asked = Asked(body.clone());
            quirk(&asked).unwrap_or_else(|| obedient(&asked))
        };
        let (server, desk) = (TestServer::start(script).unwrap(), Desk::new());
        let ran = run(desk.on(REQUIREMENT).envs(server.env()));
        Self { desk, ran, requests: server.requests() }
    }

    fn where_stage_says(stage: &'static str, answer: &'static str) -> Self {
        Self::with(move |asked| (stage_of(asked) == stage).then(|| Message::assistant(answer)))
    }

    fn asked(&self, stage: &str) -> Vec<Asked> {
        self.requests.iter().cloned().map(Asked).filter(|asked| stage_of(asked) == stage).collect()
    }
}

#[test]
fn the_planner_delegates_through_task_and_the_expert_uses_its_tool() {
    let review = Review::with(|_| None);
    assert_eq!((review.ran.code, review.ran.stderr.as_str()), (Some(0), ""));
    assert_has(
        &review.ran.stdout,
        &["Using the model", "REQ-9 › security: calls check_security_policy", "All done."],
    );

    let planner = review.asked("lead");
    assert_has(planner[0].texts("user")[0], &[REQUIREMENT]);
    assert_eq!(review.asked("triage")[0].texts("user")[0], REQUIREMENT);
    assert_has(review.asked("expert")[1].results()[0], &["salted, slow hashes"]);
    // The planner gets one reply, and nothing else of what went on inside.
    assert_has(planner[1].results()[0], &["Use passkeys."]);
    assert!(!planner[1].0.to_string().contains("salted"));

    // The fork asks only for the planner's last word again.
    let counts = ["lead", "triage", "extract", "clarify", "supervise", "expert"]
        .map(|stage| review.asked(stage).len());
    assert_eq!(counts, [5, 1, 1, 1, 1, 2]);
    assert_has(&review.desk.report(), &["# By the model", "**Impact:** medium", "people", "Which users?"]);
    assert_eq!(review.desk.read("report-fork.md"), Some(review.desk.report()));
}

#[test]
fn an_unparsable_triage_warns_and_analyses_in_full() {
    let review = Review::where_stage_says("triage", "Hard to say.");
    assert_has(&review.ran.stderr, &["warning: REQ-9 › triage: cannot parse", "full analysis"]);
    assert_eq!(review.asked("triage").len(), 3, "the answer is sent back twice first");
    assert_has(&review.desk.report(), &["Use passkeys."]);
}

#[test]
fn an_unparsable_or_useless_supervisor_warns_and_calls_every_expert() {
    for answer in ["Ask around.", r#"{"experts": ["astrology"]}"#] {
        let review = Review::where_stage_says("supervise", answer);
        assert_has(&review.ran.stderr, &["warning: REQ-9 › supervisor", "all the experts"]);
        assert_has(&review.desk.report(), &["functional; security; performance; compliance"]);
    }
}

#[test]
fn the_critic_sends_back_three_times_at_most_and_the_unsound_finding_is_left_out() {
    for (quote, remedy) in [("not in the text", "Use passkeys."), ("with a password", " ")] {
        let review = Review::with(move |asked| (stage_of(asked) == "expert").then(|| finding(quote, remedy)));
        assert_eq!(review.asked("expert").len(), 4);
        assert_eq!(review.ran.stdout.matches("sent back to security").count(), 3);
        assert_has(&review.ran.stderr, &["still unsound after 3 revisions"]);
        assert_has(&review.desk.report(), &["true quote or a remedy: 1"]);
        assert!(!review.desk.report().contains("Phishing"));
    }
}

#[test]
fn a_mended_finding_replaces_the_unsound_one() {
    let review = Review::with(|asked| {
        let was_sent_back = asked.0.to_string().contains("has no remedy");
        (stage_of(asked) == "expert" && !was_sent_back).then(|| finding("with a password", ""))
    });
    assert_eq!(review.ran.stdout.matches("sent back").count(), 1);
    assert_eq!(review.desk.report().matches("Phishing").count(), 1);
    assert!(!review.desk.report().contains("left out"));
}

#[test]
fn an_expert_that_only_calls_tools_is_stopped() {
    let review = Review::with(|asked| (stage_of(asked) == "expert").then(|| call("guess", json!({}))));
    let expert = review.asked("expert");
    assert_eq!((expert.len(), &expert[3].0["tool_choice"]), (4, &json!("none")));
    assert_has(expert[1].results()[0], &["check_security_policy"]);
    assert_has(&review.desk.report(), &["salted, slow hashes"]);
}

#[test]
fn the_adapter_returns_the_lookup_or_the_small_talk() {
    for (intent, reply) in
        [(r#"{"intent": "lookup"}"#, "The policy says"), (r#"{"intent": "small_talk"}"#, "Good day")]
    {
        let review = Review::where_stage_says("triage", intent);
        assert_has(review.asked("lead")[1].results()[0], &[reply]);
        assert!(review.asked("extract").is_empty());
    }
}

#[test]
fn the_report_cannot_leave_its_folder_or_replace_the_database() {
    for path in ["../escaped.md", "runs.db"] {
        let review = Review::with(move |asked| {
            (stage_of(asked) == "lead" && asked.results().len() >= 2).then(|| save(path))
        });
        assert_eq!(review.ran.code, Some(1));
        assert_has(&review.ran.stderr, &["plain file name", "error: the planner saved no report"]);
        assert!(!review.desk.path("out/escaped.md").exists());
        assert!(std::fs::read(review.desk.path("out/requirements/runs.db")).unwrap().starts_with(b"SQLite"));
    }
}

#[test]
fn a_planner_that_saves_nothing_is_a_failure() {
    Review::where_stage_says("lead", "Looks fine.").ran.failed_with(&["saved no report", "Looks fine."]);
}
