//! Where a tool cuts its result, no half of a value is left.
#![cfg(all(unix, feature = "shell"))]

use deep_harness::Agent;
use deep_harness::backend::{DiskBackend, ShellBackend};
use deep_harness::middleware::{Pii, PiiKind, PiiRule, PiiStrategy};
use serde_json::{Value, json};

use crate::stage::{one_turn, texts};

/// No note of a tool has one of these letters.
const EMAIL: &str = "zzzzzzzzzzzz@qqqqqqqqqqqq.zz";
const CARD: &str = "4111 1111 1111 1111";

async fn result(strategy: PiiStrategy, file: &str, call: (&str, Value)) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.txt"), file).unwrap();
    let shell = ShellBackend::new(DiskBackend::new(folder.path()).unwrap()).with_max_output_bytes(2000);
    let rules = [PiiKind::Email, PiiKind::CreditCard].map(|kind| PiiRule::new(kind).with_strategy(strategy));
    let agent = Agent::deep(one_turn([call])).backend(shell).middleware(Pii::new(rules)).build().unwrap();
    let shown = texts(&agent.run(Agent::input("go")).await.unwrap().state).pop().unwrap();
    for half in ["zz", "qq", "@", "111"] {
        assert!(!shown.contains(half), "{half} is in: {}", shown.replace('-', ""));
    }
    shown
}

fn filler(bytes: usize) -> String {
    format!("{} ", "-".repeat(bytes - 1))
}

#[tokio::test]
async fn a_line_that_read_file_cuts_shows_a_label_on_both_sides() {
    // A page holds 79,992 bytes of a line.
    for value in [EMAIL, CARD] {
        let file = format!("{}{value} end\n", filler(79_977));
        let from = |byte: usize| ("read_file", json!({ "file_path": "/a.txt", "byte_offset": byte }));
        let first = result(PiiStrategy::Redact, &file, from(0)).await;
        assert!(first.contains("- [REDACTED_") && first.ends_with("byte_offset=79992.]"));
        let second = result(PiiStrategy::Redact, &file, from(79_992)).await;
        assert!(second.starts_with("1\t[REDACTED_") && second.ends_with("] end"), "{second}");
        assert!(result(PiiStrategy::Block, &file, from(0)).await.contains("withheld"));
    }
}

#[tokio::test]
async fn a_read_from_inside_a_line_gives_other_text_as_it_is() {
    let file = format!("{} {EMAIL} end\n", "中".repeat(3000));
    let read = ("read_file", json!({ "file_path": "/a.txt", "byte_offset": 8994 }));
    assert_eq!(result(PiiStrategy::Redact, &file, read).await, "1\t中中 [REDACTED_EMAIL] end");
}

#[tokio::test]
async fn a_line_that_grep_cuts_has_no_half() {
    // It shows 125 bytes before the match, and 500 in all.
    let file = format!("{}{EMAIL} {}needle{}{CARD} {}", filler(900), filler(114), filler(359), filler(900));
    let grep = || ("grep", json!({ "pattern": "needle", "output_mode": "content" }));
    let shown = result(PiiStrategy::Redact, &file, grep()).await;
    assert!(shown.contains("…[REDACTED_EMAIL] -") && shown.ends_with("- [REDACTED_CREDIT_CARD]…"), "{shown}");
    assert!(result(PiiStrategy::Block, &file, grep()).await.contains("withheld"));
}

#[tokio::test]
async fn the_gap_in_a_command_s_output_has_no_half_beside_it() {
    for shift in [1, 12, 23, 34] {
        let file = format!("{}{}{}", filler(shift), format!("{EMAIL} {CARD}, ").repeat(200), filler(shift));
        let run = ("execute", json!({ "command": "cat a.txt; cat a.txt >&2" }));
        let shown = result(PiiStrategy::Redact, &file, run).await;
        assert!(shown.contains("[REDACTED_EMAIL]") && shown.ends_with("[exit code 0]"), "{shown}");
    }
}
