//! Replies, results, prompts and schemas are stored once.

use graph_core::Checkpointer;
use graph_core::storage::Scan;

use super::*;

/// The bodies of the thread's entries, without the snapshots' values.
async fn bodies(memory: &Memory) -> Vec<String> {
    let (thread, mut bodies) = ("t".into(), Vec::new());
    for namespace in memory.namespaces(&thread).await.unwrap() {
        for entry in memory.entries(&thread, Scan::new(&namespace)).await.unwrap() {
            let mut body: Value = serde_json::from_str(&entry.body).unwrap();
            body.as_object_mut().unwrap().remove("values");
            bodies.push(body.to_string());
        }
    }
    bodies
}

fn long(marker: &str) -> String {
    format!("Some words before it, {marker}, and some more words after it.")
}

#[tokio::test]
async fn each_text_is_stored_once() {
    let said = |marker, reply: Message| reply.with_text(long(marker));
    let forecast = || ("weather", json!({}));
    let model = ScriptedModel::new([
        said("LONE", calling([write_file("/a.txt", &long("FILE"))])),
        said("SEVERAL", calling([forecast(), forecast(), task("go")])),
        said("INNER", calling([forecast(), forecast()])),
        Message::assistant("Done."),
        said("LAST", Message::assistant("")),
    ]);
    let memory = Memory::new();
    let agent = Agent::deep(model).system_prompt(long("PROMPT")).tool(weather(&long("SCHEMA"), "string"));
    let thread = thread(&memory, agent);
    thread.run(Agent::input("go")).await.unwrap();
    thread.replay().assert_same().await;

    let stored = bodies(&memory).await.concat();
    let markers = ["LONE", "SEVERAL", "INNER", "LAST", "forecast ", "FILE", "PROMPT", "SCHEMA"];
    // There are four forecasts. The file's text is an argument in a reply, and then a file in the state.
    assert_eq!(markers.map(|marker| stored.matches(marker).count()), [1, 1, 1, 1, 4, 2, 0, 0]);
}

#[tokio::test]
async fn a_turn_stores_as_much_late_as_early() {
    let turns = (100..200)
        .map(|turn| calling([write_file(&format!("/{turn}.txt"), &format!("{turn} ").repeat(256))]));
    let memory = Memory::new();
    let model = ScriptedModel::new(turns.chain([Message::assistant("Done.")])).with_context_window(1 << 30);
    thread(&memory, Agent::deep(model)).run(Agent::input("go")).await.unwrap();
    let bodies = bodies(&memory).await;
    let [late, early] = [6, 240].map(|from| bodies[from..from + 30].concat().len() / 10);
    assert!(late < early + 30 && late < 4096, "{early} and {late} bytes a turn");
}
