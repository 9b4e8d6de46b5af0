use deep_models::Message;
use serde_json::{Value, json};

use crate::model::{Asked, Stage, call, calls, task, write_file};
use crate::search::Search;
use crate::support::{assert_has, run};

/// It knows no source, and can cite only what a search gives it.
fn model(asked: &Asked) -> Message {
    match (asked.tools().contains(&"internet_search"), &asked.results()[..]) {
        (true, []) => call("internet_search", json!({ "query": asked.texts("user")[0] })),
        (true, [found, ..]) => {
            let page = &serde_json::from_str::<Value>(found).unwrap()[0];
            Message::assistant(format!("{} {}", page["title"], page["url"]))
        }
        (false, []) => calls([task("researcher", "cost"), task("researcher", "lifetime")]),
        (false, [one, two]) => {
            calls([write_file("/report.md", &format!("## Sources\n[1] {one}\n[2] {two}\n"))])
        }
        (false, _) => Message::assistant("All \x1b]0;title\x07\x1b[31mdone."),
    }
}

#[test]
fn the_report_cites_what_the_searches_found() {
    let (stage, search) = (Stage::new(model), Search::start());
    let shown =
        run(stage.example("research").args(["Which", "battery?"]).envs(search.env())).succeeded().stdout;

    assert_eq!(search.queries(), ["cost", "lifetime"]);
    let sources = [
        r#"[1] "On cost" "https://example.org/cost""#,
        r#"[2] "On lifetime" "https://example.org/lifetime""#,
    ];
    assert_has(&stage.read("research/report.md").unwrap(), &sources);
    let lead = stage.last_asked();
    assert_eq!(lead.texts("user"), ["Which battery?"]);
    assert_has(lead.system(), &["## Sources"]);
    assert!(
        !lead.mentions("All about") && stage.asked().iter().any(|asked| asked.mentions("All about cost."))
    );
    assert_has(&shown, &[r#"researcher › internet_search {"query":"cost"}"#, "\nAll done.\n"]);
}

#[test]
fn no_report_is_a_failure() {
    let (stage, search) = (Stage::with_replies([Message::assistant("I wrote it.")]), Search::start());
    run(stage.example("research").envs(search.env())).failed_with(&["wrote no report"]);
    assert_eq!(stage.read("research/report.md"), None);
}
