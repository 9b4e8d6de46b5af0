use std::io::Read;
use std::process::Stdio;

use deep_models::Message;
use deep_models::test_server::Reply;
use serde_json::json;

use crate::model::{Asked, Stage, call, calls, read_file, task};
use crate::search::Search;
use crate::support::{Running, assert_has, run};

/// Each agent is known by its tools, and passes on what they gave.
fn model(asked: &Asked) -> Message {
    match (&asked.tools()[..], &asked.results()[..]) {
        (["task"], []) => {
            calls(["weather", "calculator", "files", "web"].map(|agent| task(agent, "Your part.")))
        }
        (["task"], replies) => {
            Message::assistant(format!("\x1b[2JAnswer: {}", replies.join(" | ").replace("Note: ", "")))
        }
        (["get_weather"], []) => call("get_weather", json!({ "city": "Lisbon" })),
        (["calculate"], []) => {
            call("calculate", json!({ "left": 3, "operation": "multiply", "right": 129.5 }))
        }
        (["internet_search"], []) => call("internet_search", json!({ "query": "museum" })),
        (_, []) => calls([read_file("/packing.md")]),
        (_, [result, ..]) => Message::assistant(format!("Note: {result}")),
    }
}

#[test]
fn one_answer_has_the_results_of_four_specialists() {
    let (stage, search) = (Stage::new(model), Search::start());
    let shown = run(stage.example("supervisor").envs(search.env())).succeeded().stdout;

    let (progress, answer) = shown.split_once("Answer: ").unwrap();
    assert_has(answer, &["21 °C and sunny", "| 388.5 |", "sun hat", "All about museum."]);
    let calls =
        ["weather › get_weather", "calculator › calculate", "files › read_file", "web › internet_search"];
    assert_has(progress, &calls);
    assert!(!shown.contains("Note:") && !shown.contains('\x1b'), "{shown}");
    assert_eq!((search.queries(), stage.asked().len()), (vec!["museum".to_owned()], 10));
}

#[test]
fn the_answer_is_shown_before_the_model_has_finished() {
    let start = json!({ "choices": [{ "index": 0, "delta": { "content": "So far" } }] });
    let stage = Stage::new(move |_| Reply::raw(format!("data: {start}\n\n")).then_stall());
    let search = Search::start();
    let mut running =
        Running(stage.example("supervisor").envs(search.env()).stdout(Stdio::piped()).spawn().unwrap());

    let mut shown = [0; 6];
    running.0.stdout.take().unwrap().read_exact(&mut shown).unwrap();
    assert_eq!(&shown, b"So far");
    // Had the text waited for the stream to end, the call would have timed out and been made again.
    assert_eq!(stage.asked().len(), 1);
}
