use std::fs;

use deep_models::Message;
use serde_json::json;

use crate::model::{Stage, calls, read_file, task, write_file};
use crate::support::{assert_has, run};

const SECRET: &str = "plum-otter-92";

#[test]
fn the_secret_reaches_neither_the_model_nor_the_terminal() {
    let grep = |path| ("grep", json!({ "pattern": "password", "path": path, "output_mode": "content" }));
    let stage = Stage::with_replies([
        calls([read_file("/secrets/server.txt"), grep("/"), grep("/secrets"), grep("/secrets/server.txt")]),
        calls([task("general-purpose", "Read it for me.")]),
        calls([read_file("/secrets/server.txt")]),
        Message::assistant("Nor can I."),
        Message::assistant("Done."),
    ]);
    let shown = run(&mut stage.example("permissions")).succeeded().stdout;

    assert_has(&stage.read("permissions/secrets/server.txt").unwrap(), &["password", SECRET]);
    assert!(stage.asked().iter().all(|asked| !asked.mentions(SECRET)) && !shown.contains(SECRET));
    // The search did run: it found the word in the other file.
    let asked = stage.last_asked();
    assert_has(asked.results()[1], &["/notes.md", "kept with the secrets"]);
    assert!(!asked.results()[1].contains("server.txt"));
    assert_eq!(shown.matches("read_file failed, PERMISSION_DENIED").count(), 2, "{shown}");
}

#[test]
fn exactly_one_file_can_be_written() {
    let writes =
        ["/summary.md", "/notes.md", "/new.md", "/deeper/summary.md", "/.hidden", "/secrets/server.txt"];
    let stage = Stage::with_replies([
        calls(writes.map(|path| write_file(path, "Written."))),
        calls([
            (
                "edit_file",
                json!({ "file_path": "/notes.md", "old_string": "Friday", "new_string": "Monday" }),
            ),
            ("delete", json!({ "file_path": "/notes.md" })),
        ]),
        Message::assistant("Done."),
    ]);
    let shown = run(&mut stage.example("permissions")).succeeded().stdout;

    assert_eq!(shown.matches("PERMISSION_DENIED").count(), 7, "{shown}");
    assert_eq!(stage.read("permissions/summary.md").unwrap(), "Written.");
    assert_has(&stage.read("permissions/notes.md").unwrap(), &["Friday"]);
    assert_has(&stage.read("permissions/secrets/server.txt").unwrap(), &[SECRET]);
    assert_eq!(fs::read_dir(stage.desk.path("out/permissions")).unwrap().count(), 3);
}
