use serde_json::json;

use crate::support::*;

const HOSTILE: &str = "\x1b[2Jred\x1b]0;title\x07 \u{9b}text\r";

#[test]
fn control_sequences_reach_only_a_piped_answer() {
    let user =
        User::new([calls([read_file("/a.txt"), (HOSTILE, json!({}))]).with_text(HOSTILE), say(HOSTILE)]);
    user.write("a.txt", HOSTILE);
    let run = user.exits(0, &["run", "--thread", HOSTILE, HOSTILE]);
    assert_eq!(run.stdout, format!("{HOSTILE}\n"));

    let mut seen = vec![run.stderr, user.exits(2, &["show", "--thread", &HOSTILE.repeat(2)]).stderr];
    seen.extend(["threads", "history", "show"].map(|command| user.exits(0, &[command]).stdout));
    for text in seen {
        assert!(text.contains("red") && text.chars().all(|c| c == '\n' || !c.is_control()), "{text:?}");
    }
    let shown = user.exits(0, &["show", "--json"]);
    assert!(!shown.stdout.trim_end().contains(char::is_control));
    assert_eq!(shown.json()["thread"], HOSTILE);
}

#[test]
fn a_request_for_approval_hides_nothing() {
    let user = User::new([calls([write_file("/a", HOSTILE)])]);
    user.write("agent.toml", "interrupt_on.write_file = true");
    assert_in_order(&user.exits(3, &["run", "Go"]).stderr, &[r"\u001b]0;title\u0007 \u009btext\r"]);
}

#[test]
fn closed_pipes_stop_nothing() {
    let user = User::new([calls([write_file("/a.txt", "one")]), say("Done.")]);
    for args in [&["run", "Go"][..], &["threads"], &["history", "--json"], &["show"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = user.command(args).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(0), "{args:?}");
    }
    assert_eq!(user.json(&["show"])["status"], "done");
}

#[test]
fn quiet_shows_no_progress() {
    let user = User::new([calls([write_file("/a.txt", "one")]), say("Done.")]);
    let run = user.exits(0, &["run", "--quiet", "--thread", "t", "Go"]);
    assert_eq!((&*run.stdout, &*run.stderr), ("Done.\n", ""));
}
