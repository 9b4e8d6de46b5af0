//! Replay of any recorded run of an agent reports no difference.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use deep_harness::backend::{DiskBackend, StateBackend};
use deep_harness::middleware::{FileOperation, Filesystem, ModelFallback, Permission, Size, Summarization};
use deep_harness::{ApprovalRequest, ApprovalResponse, Decision};
use deep_models::{ChatModel, ModelError, ModelErrorKind};
use graph_core::Checkpointer;
use graph_core::storage::Scan;

use super::*;

/// Calls tools, delegates, answers and fails at random.
fn erratic(seed: u64) -> ScriptedModel {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    let model = ScriptedModel::from_fn(move |request| {
        let mut random = random.lock().unwrap();
        let failures = [
            ModelErrorKind::RateLimit,
            ModelErrorKind::ContextOverflow,
            ModelErrorKind::Auth,
            ModelErrorKind::Server,
        ];
        if let Some(kind) = failures.get(random.usize(..20)) {
            return Err(ModelError::new(*kind, format!("failure {}", random.u16(..))));
        }
        let reply = Message::assistant(format!("reply {}", random.u16(..)));
        if request.tools.is_empty() || random.u8(..3) == 0 {
            return Ok(reply);
        }
        let calls = (0..random.u8(1..4)).map(|n| {
            let path =
                *random.choice(&["/a.txt", "/AGENTS.md", "/guarded/b.txt", "/skills/tea/SKILL.md"]).unwrap();
            let (name, arguments) = match random.u8(..10) {
                0..3 => write_file(path, &format!("text {}", random.u16(..))),
                3 => ("read_file", json!({ "file_path": path })),
                4 => ("use_skill", json!({ "name": "tea" })),
                5 => ("flood", json!({})),
                6 => ("unknown", json!({})),
                7 => ("weather", json!({})),
                _ => task("Help."),
            };
            ToolCall::new(format!("c{n}"), name, arguments)
        });
        Ok(reply.with_tool_calls(calls.collect::<Vec<_>>()))
    });
    model.with_context_window(200_000).without_recording()
}

fn agent(model: impl ChatModel + Clone + 'static, disk: Option<&Path>) -> DeepAgentBuilder {
    let flood =
        Tool::new("flood", "Floods.", |_: Value, _| async { Ok("a line of a long log\n".repeat(100)) });
    // A low threshold, since a result that passes the usual one makes every replay slow.
    let files = Filesystem::new(StateBackend::new()).with_limits(|limits| limits.evict_tokens = Some(400));
    let agent = Agent::deep(model.clone())
        .filesystem(files)
        .tools([weather("Gets the weather.", "string"), flood])
        .memory(["/AGENTS.md"])
        .skills(["/skills"])
        .permissions([Permission::interrupt([FileOperation::Write], ["/guarded/**"])])
        .summarization(Summarization::new().with_trigger(Size::Messages(12)).with_keep(Size::Messages(4)))
        .middleware(ModelFallback::to(model));
    disk.into_iter().fold(agent, |agent, root| agent.backend(DiskBackend::new(root).unwrap()))
}

#[tokio::test(start_paused = true)]
async fn whatever_the_model_and_the_user_do() {
    let mut seen = BTreeSet::new();
    for seed in 0..24 {
        let (mut random, memory) = (fastrand::Rng::with_seed(!seed), Memory::new());
        let [first, empty] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::create_dir_all(first.path().join("skills/tea")).unwrap();
        fs::write(
            first.path().join("skills/tea/SKILL.md"),
            "---\nname: tea\ndescription: Brews.\n---\nBoil.",
        )
        .unwrap();
        fs::write(first.path().join("AGENTS.md"), "Likes tea.").unwrap();
        let on_disk = seed % 2 == 0;
        let recorded = thread(&memory, agent(erratic(seed), on_disk.then(|| first.path())));

        let mut run = recorded.run(Agent::input("Start."));
        for _ in 0..6 {
            let asked = run.recursion_limit(random.u64(8..40)).await.map(|outcome| outcome.interrupts);
            let decide = |request: ApprovalRequest| {
                let decisions = request.action_requests.iter().map(|action| match random.u8(..4) {
                    0 => Decision::reject("No."),
                    1 => Decision::edit(&action.name, write_file("/c.txt", "edited").1),
                    _ => Decision::Approve,
                });
                decisions.collect::<ApprovalResponse>()
            };
            let question = asked.unwrap_or_default().pop();
            let answer = question.as_ref().and_then(ApprovalRequest::of).map(decide);
            let is_done = recorded.state().await.unwrap().checkpoint.next.is_empty();
            run = match question.zip(answer) {
                _ if is_done || random.u8(..5) == 0 => recorded.run(Agent::input("Go on.")),
                Some((question, answer)) => recorded.answer_each([(question.id, answer)]),
                None => recorded.resume(),
            };

            let recording = Recording::read(&Archive::new(memory.clone()), recorded.id()).await.unwrap();
            let stand_in = agent(recording.models()[0].clone(), on_disk.then(|| empty.path()));
            let started = tokio::time::Instant::now();
            let replayed = thread(&memory, stand_in).replay().await.unwrap();
            assert_eq!(replayed.difference.map(|found| found.to_string()), None, "seed {seed}");
            assert_eq!((replayed.is_done, started.elapsed().as_millis()), (is_done, 0), "seed {seed}");
            assert_eq!(fs::read_dir(empty.path()).unwrap().count(), 0);
        }
        for namespace in memory.namespaces(recorded.id()).await.unwrap() {
            for entry in memory.entries(recorded.id(), Scan::new(&namespace)).await.unwrap() {
                seen.extend(MUST_OCCUR.iter().filter(|part| entry.body.contains(*part)));
            }
        }
    }
    assert_eq!(seen, MUST_OCCUR.iter().collect());
}

/// Or the test would not try what it is meant to.
const MUST_OCCUR: [&str; 8] = [
    "evict:0",
    "archive:0",
    "permission:0",
    "rate_limit",
    "context_overflow",
    "The sub-agent `general-purpose` failed",
    "The user edited this call",
    "Likes tea.",
];
