//! Every checkpoint is as LangGraph reads it.

use deep_models::Message;
use graph_checkpoint::Sqlite;
use graph_core::{Archive, CheckpointId, CheckpointInfo, Namespace, Text};
use serde_json::{Map, Value, json};

use super::{Source, fixture};
use crate::support::column;

pub(crate) fn expected(path: &str) -> Value {
    serde_json::from_slice(&fixture(path)).unwrap()
}

/// LangGraph shows a channel that nothing has written as empty.
fn not_empty(values: impl Iterator<Item = (String, Value)>) -> Map<String, Value> {
    values.filter(|(_, value)| ![json!([]), json!({}), json!(0)].contains(value)).collect()
}

fn stored_form(values: &Value) -> Map<String, Value> {
    not_empty(values.as_object().unwrap().iter().map(|(channel, value)| {
        let value = match (channel.as_str(), value) {
            ("messages", Value::Array(all)) => {
                all.iter().map(|it| json!(Message::from_langchain(it).unwrap())).collect()
            }
            ("files", Value::Object(all)) => Value::Object(
                all.iter().map(|(path, file)| (path.clone(), file["content"].clone())).collect(),
            ),
            _ => value.clone(),
        };
        (channel.clone(), value)
    }))
}

fn sorted(nodes: Value) -> Vec<String> {
    let mut nodes: Vec<String> = serde_json::from_value(nodes).unwrap();
    nodes.sort();
    nodes
}

/// It gives the checkpoint that was added for an agent to go on from, if there is one.
async fn assert_history(
    archive: &Archive,
    thread: &str,
    namespace: &Namespace,
    theirs: &[Value],
) -> Option<CheckpointInfo> {
    let mut ours = archive.history(thread, namespace).await.unwrap();
    ours.reverse();
    let added = ours.pop_if(|last| last.next.iter().any(|node| ["review", "tool"].contains(&node.as_str())));
    assert_eq!(ours.len(), theirs.len(), "{thread} {namespace}");
    if let (Some(added), Some(last)) = (&added, ours.last()) {
        assert_eq!(added.parent.as_ref(), Some(&last.id), "{thread}");
        let mut values = archive.state_at(thread, &added.id).await.unwrap().state.values;
        assert!(values.remove("dispatch").is_some(), "{thread}");
        assert_eq!(values, archive.state_at(thread, &last.id).await.unwrap().state.values, "{thread}");
    }
    for (info, their) in ours.iter().zip(theirs) {
        let place = format!("{thread} {}", info.id);
        let parent =
            theirs.iter().position(|other| other["id"] == their["parent"]).map(|at| ours[at].id.clone());
        assert_eq!((&info.parent, json!(info.step)), (&parent, their["step"].clone()), "{place}");
        assert_eq!(info.source.to_string(), their["source"].as_str().unwrap_or("loop"), "{place}");
        assert_eq!(sorted(json!(info.next)), sorted(their["next"].clone()), "{place}");
        let values = archive.state_at(thread, &info.id).await.unwrap().state.values.into_iter();
        let mut values = not_empty(values.map(|(name, value)| (name.replace("langgraph.", ""), value)));
        for message in values.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten() {
            // LangGraph has messages without an id.
            if message["id"].as_str().unwrap().starts_with("imported-") {
                message.as_object_mut().unwrap().remove("id");
            }
        }
        assert_eq!(values, stored_form(&their["values"]), "{place}");
    }
    added
}

/// `threads` is what LangGraph has read from one database.
pub(crate) async fn assert_states(archive: &Archive, threads: &Value) {
    for (thread, graphs) in threads.as_object().unwrap() {
        let thread = thread.as_str();
        let mut graphs: Vec<_> = graphs.as_object().unwrap().values().collect();
        graphs.sort_by_key(|graph| graph["history"][0]["id"].to_string());
        let namespaces = [vec![Namespace::root()], archive.nested(thread).await.unwrap()].concat();
        assert_eq!(namespaces.len(), graphs.len(), "{thread}");
        let mut added = Vec::new();
        for (namespace, graph) in namespaces.iter().zip(&graphs) {
            added
                .push(assert_history(archive, thread, namespace, graph["history"].as_array().unwrap()).await);
        }

        let (now, latest) = (archive.state(thread).await.unwrap(), &graphs[0]["latest"]);
        let questions: Vec<Value> = now.interrupts.iter().map(|asked| asked.question().unwrap()).collect();
        let theirs: Vec<Value> =
            latest["interrupts"].as_array().unwrap().iter().map(|it| it["value"].clone()).collect();
        assert_eq!(questions, theirs, "{thread}");
        match added[0] {
            Some(_) => assert_eq!(now.next.len(), latest["next"].as_array().unwrap().len(), "{thread}"),
            // LangGraph takes a task that has had an answer for finished, though it waits for another.
            None if thread == "second-question" => assert_eq!(now.next, [Text::from("z")]),
            None => assert_eq!(sorted(json!(now.next)), sorted(latest["next"].clone()), "{thread}"),
        }
        let errors = latest["tasks"].as_array().unwrap().iter().filter_map(|task| task["error"].as_str());
        assert!(now.failures.iter().map(|failure| failure.error.as_str()).eq(errors), "{thread}");
    }
    assert_eq!(archive.check().await.unwrap().damage, []);
}

#[tokio::test]
async fn each_sample_gives_the_states_that_langgraph_reads() {
    for (name, threads) in expected("conformance/import/expected.json.gz").as_object().unwrap() {
        let source = Source::new(name);
        let sqlite = Sqlite::open(source.folder.path().join("target.db")).await.unwrap();
        let report = source.import().await.run(sqlite.clone()).await.unwrap();
        assert!(report.problems.is_empty(), "{report:?}");
        assert_eq!(report.threads, threads.as_object().unwrap().len() as u64);
        assert_states(&Archive::new(sqlite.clone()), threads).await;
        sqlite.close().await.unwrap();
    }
}

#[tokio::test]
async fn so_do_harder_threads_even_without_the_paths_of_tasks() {
    let source = Source::new("more.db");
    source.change(
        "ALTER TABLE writes DROP COLUMN task_path; DELETE FROM checkpoints WHERE thread_id = 'pickled'",
    );
    let (memory, report) = source.into_memory().await;
    assert!(report.is_complete(), "{report:?}");
    assert_states(&Archive::new(memory), &expected("fixtures/langgraph/expected.json.gz")["more.db"]).await;
}

#[tokio::test]
async fn the_history_keeps_answers_and_who_changed_what() {
    let archive = Archive::new(Source::new("subgraph.db").into_memory().await.0);
    let steps = archive.steps_from("finished", &"0".parse().unwrap()).await.unwrap();
    let answers = steps.iter().flat_map(|step| &step.answers);
    let answers: Vec<Value> =
        answers.map(|(asked, answer)| json!([asked.question::<Value>().unwrap(), answer])).collect();
    assert_eq!(answers, [json!([{ "question": "inside" }, "yes"])]);

    let archive = Archive::new(Source::new("deepagents.db").into_memory().await.0);
    let [before, after] = ["5", "6"].map(|id| id.parse::<CheckpointId>().unwrap());
    let diff = json!(archive.diff(("tools", &before), ("tools", &after)).await.unwrap());
    let messages = diff.as_array().unwrap().iter().find(|channel| channel["channel"] == "messages").unwrap();
    assert_eq!(column(&messages["changes"], "/by/task"), json!(["5.0", "5.1"]));
}
