use deep_models::Message;
use serde_json::json;

use crate::model::{Asked, Stage, calls, read_file, write_file};
use crate::support::{assert_has, run};

const PREFERENCE: &str = "- Use metric units.";

fn model(asked: &Asked) -> Message {
    let edit = json!({
        "file_path": "/AGENTS.md",
        "old_string": "# Preferences",
        "new_string": format!("# Preferences\n{PREFERENCE}"),
    });
    match (asked.texts("user")[0].starts_with("Remember"), &asked.results()[..]) {
        (true, []) => calls([("edit_file", edit), write_file("/memories/garden.md", "Tomatoes: 12 May")]),
        (true, _) => Message::assistant("Noted."),
        (false, []) => calls([read_file("/memories/garden.md")]),
        (false, [note, ..]) => Message::assistant(format!("My notes say {note}")),
    }
}

#[test]
fn a_preference_from_one_process_is_in_the_prompt_of_the_next() {
    let stage = Stage::new(model);
    run(stage.example("memory").arg("Remember my units.")).succeeded();
    assert_eq!(stage.read("memory/workspace/AGENTS.md").unwrap(), format!("# Preferences\n{PREFERENCE}\n"));
    let earlier = stage.asked();
    assert!(!earlier[0].mentions(PREFERENCE));

    let shown = run(&mut stage.example("memory")).succeeded().stdout;
    let next = &stage.asked()[earlier.len()];
    assert_has(next.system(), &[PREFERENCE]);
    assert!(!next.mentions("Remember my units."));
    assert_has(&shown, &["Tomatoes: 12 May"]);
}

#[test]
fn two_threads_share_the_memories_through_the_store() {
    let stage = Stage::new(model);
    let shown = run(&mut stage.example("memory")).succeeded().stdout;

    let threads: Vec<_> = shown.lines().filter(|line| line.starts_with("Thread ")).collect();
    assert!(matches!(threads[..], [first, second] if first != second), "{shown}");
    let [_, _, before_reading, after_reading] = &stage.asked()[..] else { panic!("{shown}") };
    assert!(!before_reading.mentions("12 May"));
    assert_has(after_reading.results()[0], &["Tomatoes: 12 May"]);
    assert!(!stage.desk.path("out/memory/workspace/memories").exists());
}
