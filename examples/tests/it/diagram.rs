use deep_models::Message;
use serde_json::{Value, json};

use crate::model::{Asked, Stage, call, calls, write_file};
use crate::support::{assert_has, run};

const TEMPLATE: &str = include_str!("../../diagram/skills/excalidraw/assets/template.excalidraw");

fn write_and_check(text: &str) -> [Message; 2] {
    let path = "/diagram.excalidraw";
    [calls([write_file(path, text)]), call("check_diagram", json!({ "file_path": path }))]
}

/// It knows nothing of the format but what the skill gives it.
fn model(asked: &Asked) -> Message {
    let bundled = |file| ("use_skill", json!({ "name": "excalidraw", "file": file }));
    match asked.results()[..] {
        [] => call("use_skill", json!({ "name": "excalidraw" })),
        [_] => calls([bundled("references/elements.md"), bundled("assets/template.excalidraw")]),
        [_, _, template, ref later @ ..] => {
            let template = &template[template.find('{').unwrap()..=template.rfind('}').unwrap()];
            let steps = write_and_check(&template.replace("First", "Browser"));
            steps.get(later.len()).cloned().unwrap_or(Message::assistant("Done."))
        }
        _ => Message::assistant("Lost."),
    }
}

#[test]
fn the_skill_is_read_on_demand_and_leads_to_a_valid_diagram() {
    let stage = Stage::new(model);
    run(&mut stage.example("diagram")).succeeded();

    let first = &stage.asked()[0];
    assert_has(first.system(), &["excalidraw: Draws boxes and arrows"]);
    assert!(!first.mentions("boundElements"));
    let last = stage.last_asked();
    let [body, reference, _, _, verdict] = last.results()[..] else { panic!("{}", last.0) };
    assert_has(body, &["references/elements.md", "assets/template.excalidraw"]);
    assert_has(reference, &["`startBinding`"]);
    assert_eq!(verdict, "It is valid.");

    let saved: Value = serde_json::from_str(&stage.read("diagram/diagram.excalidraw").unwrap()).unwrap();
    assert_eq!((&saved["type"], &saved["elements"][1]["text"]), (&json!("excalidraw"), &json!("Browser")));
}

#[test]
fn each_fault_is_named_to_the_model_and_no_faulty_file_is_saved() {
    let faults = [
        ("/type", json!("drawing"), "`type` must be"),
        ("/elements", json!([]), "no elements"),
        ("/elements/0/type", json!("box"), "unknown variant `box`"),
        ("/elements/0/x", json!("0"), "expected f64"),
        ("/elements/0/width", json!(0), "above 0"),
        ("/elements/2/id", json!("first"), "used twice"),
        ("/elements/0/boundElements", json!([]), "must list it"),
        ("/elements/1/containerId", Value::Null, "not attached"),
        ("/elements/4/points", json!([[0, 0]]), "end elsewhere"),
        ("/elements/0/boundElements/0/id", json!("third"), "no element's id"),
    ];
    // In two runs, to stay under the limit on model calls.
    for faults in faults.chunks(5) {
        let replies = faults.iter().flat_map(|(pointer, value, _)| {
            let mut scene: Value = serde_json::from_str(TEMPLATE).unwrap();
            *scene.pointer_mut(pointer).unwrap() = value.clone();
            write_and_check(&scene.to_string())
        });
        let stage =
            Stage::with_replies(replies.chain([Message::assistant("It is fine.")]).collect::<Vec<_>>());
        run(&mut stage.example("diagram")).failed_with(&["no valid diagram"]);

        let asked = stage.last_asked();
        for (index, (_, _, words)) in faults.iter().enumerate() {
            assert_has(asked.results()[2 * index + 1], &[words]);
        }
        assert_eq!(stage.read("diagram/diagram.excalidraw"), None);
    }
}
