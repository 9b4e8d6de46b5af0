use deep_harness::middleware::{MemoryEvent, MemoryFiles, MemorySource, Skills};

use super::*;

#[tokio::test]
async fn files_end_the_prompt_in_order_without_their_comments() {
    let first =
        "\u{feff}ONE<!-- hidden\r\n-->\r\nUse `<!-- x -->` or\r\n```\r\n<!-- y -->\r\n```\r\n1 < 2 <!-- open";
    let (backend, _) = backend_with(&[("/a.md", first), ("/team/b.md", "TWO")]).await;
    let memory = MemoryFiles::new()
        .with_files(backend, ["/a.md", "/missing.md", "./team/b.md"])
        .with_instructions("Recall:");
    let model = saying("ok");
    let agent = Agent::builder(model.clone()).system_prompt("Be brief.").middleware(memory).build().unwrap();
    agent.run(Agent::input("hi")).await.unwrap();
    let expected = "Be brief.\n\nRecall:\n\n\
        <memory path=\"/a.md\">\nONE\nUse `<!-- x -->` or\n```\n<!-- y -->\n```\n1 < 2 <!-- open\n</memory>\n\n\
        <memory path=\"/team/b.md\">\nTWO\n</memory>";
    assert_eq!(system_of(&model), expected);
    assert!(last_request(&model).tools.is_empty());
}

#[tokio::test]
async fn each_run_sees_what_was_added_changed_or_removed() {
    let skill = |description| format!("---\ndescription: {description}\n---\n");
    let (gone, old) = (skill("GONE"), skill("OLD"));
    let given = [("/a.md", "OLD"), ("/b.md", "GONE"), ("/s/a/SKILL.md", &old), ("/s/b/SKILL.md", &gone)];
    let (model, (backend, files)) = (saying("ok"), backend_with(&given).await);
    let agent = Agent::builder(model.clone())
        .middleware(Skills::new().with_folders(backend.clone(), ["/s"]))
        .middleware(MemoryFiles::new().with_files(backend, ["/a.md", "/b.md", "/c.md"]))
        .checkpointer(graph_checkpoint::Memory::new());
    let thread = agent.build().unwrap().thread("t");
    let counts = || ["OLD", "GONE", "NEW", "ADDED"].map(|word| system_of(&model).matches(word).count());
    thread.run(Agent::input("hi")).await.unwrap();
    assert_eq!(counts(), [2, 2, 0, 0]);

    for (name, word) in [("a", "NEW"), ("c", "ADDED")] {
        files.write(format!("/{name}.md"), word).await.unwrap();
        files.write(format!("/s/{name}/SKILL.md"), &skill(word)).await.unwrap();
    }
    files.delete("/b.md").await.unwrap();
    files.delete("/s/b").await.unwrap();
    thread.run(Agent::input("again")).await.unwrap();
    assert_eq!(counts(), [0, 0, 2, 2]);
}

#[tokio::test]
async fn a_file_that_is_not_utf8_is_reported_and_the_rest_load() {
    let (model, (backend, files)) = (saying("ok"), backend_with(&[("/b.md", "TWO")]).await);
    files.upload("/a.md", *b"\xc4\xe3\xba\xc3").await.unwrap();
    let agent =
        Agent::builder(model.clone()).middleware(MemoryFiles::new().with_files(backend, ["/a.md", "/b.md"]));
    let (seen, _) = events::<MemoryEvent>(agent.build().unwrap().run(Agent::input("hi"))).await;
    assert!(
        matches!(&seen[..], [MemoryEvent::Skipped { path, reason, .. }] if path == "/a.md" && reason.contains("UTF-8"))
    );
    assert!(system_of(&model).contains("TWO"));
}

#[tokio::test]
async fn edit_memory_changes_only_the_files_that_it_is_given() {
    let (backend, files) =
        backend_with(&[("/own.md", "likes tea\r\nuses vim"), ("/AGENTS.md", "rule")]).await;
    let memory = MemoryFiles::new()
        .with_source(MemorySource::new(backend.clone(), "/own.md").shown_as("~/own.md").with_edit_tool())
        .with_files(backend, ["/AGENTS.md"]);
    let calls = [
        json!({ "file_path": "~/own.md", "old_string": "tea", "new_string": "臊子面" }),
        json!({ "file_path": "~/own.md", "new_string": "has a cat" }),
        json!({ "file_path": "/AGENTS.md", "new_string": "x" }),
    ];
    let results = results_of(memory, "edit_memory", &calls).await;
    assert_eq!(
        Vec::from_iter(results.iter().map(Message::error_code)),
        [None, None, Some("INVALID_ARGUMENTS")]
    );
    assert_eq!(files.read_text("/own.md", 99).await.unwrap(), "likes 臊子面\r\nuses vim\r\nhas a cat\r\n");
    assert_eq!(files.read_text("/AGENTS.md", 99).await.unwrap(), "rule");
}

#[cfg(feature = "disk")]
#[tokio::test]
async fn the_users_own_file_is_created_on_disk_and_read_by_the_next_run() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".deepagents/AGENTS.md");
    let memory = MemoryFiles::new().with_source(MemorySource::on_disk(&file).unwrap());
    results_of(memory.clone(), "edit_memory", &[json!({ "file_path": file, "new_string": "likes tea" })])
        .await;
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "likes tea\n");

    let model = saying("ok");
    Agent::builder(model.clone()).middleware(memory).build().unwrap().run(Agent::input("hi")).await.unwrap();
    assert!(system_of(&model).ends_with("tool=\"edit_memory\">\nlikes tea\n</memory>"));
}

#[cfg(feature = "disk")]
#[tokio::test]
async fn runs_that_each_add_the_first_entry_lose_none() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("AGENTS.md");
    let memory = MemoryFiles::new().with_source(MemorySource::on_disk(&file).unwrap());
    let entries = ["a", "b", "c", "d"];
    let calls = entries.map(|entry| [json!({ "file_path": file, "new_string": entry })]);
    futures::future::join_all(calls.iter().map(|call| results_of(memory.clone(), "edit_memory", call))).await;
    let saved = std::fs::read_to_string(&file).unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(saved.lines()), entries.into());
}

#[cfg(all(unix, feature = "disk"))]
#[tokio::test]
async fn a_file_on_disk_is_the_one_that_the_system_would_open() {
    use std::os::unix::ffi::OsStrExt;
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(home.path().join("real/project")).unwrap();
    std::os::unix::fs::symlink("real/project", home.path().join("link")).unwrap();
    let file = home.path().join("link/../new/AGENTS.md");
    let memory = MemoryFiles::new().with_source(MemorySource::on_disk(&file).unwrap());
    results_of(memory, "edit_memory", &[json!({ "file_path": file, "new_string": "likes tea" })]).await;
    assert_eq!(std::fs::read_to_string(home.path().join("real/new/AGENTS.md")).unwrap(), "likes tea\n");

    let error = MemorySource::on_disk(home.path().join(std::ffi::OsStr::from_bytes(b"\xff.md"))).unwrap_err();
    assert!(error.to_string().contains("UTF-8"), "{error}");
}

#[tokio::test]
async fn unchanged_files_are_not_written_to_the_state_again() {
    use graph_core::reducer::KeepLast;
    let channel = graph_core::Channel::<KeepLast<graph_core::Text>>::new("memory");
    let (backend, _) = backend_with(&[("/a.md", "ONE")]).await;
    let agent = Agent::builder(saying("ok")).middleware(MemoryFiles::new().with_files(backend, ["/a.md"]));
    let thread = agent.checkpointer(graph_checkpoint::Memory::new()).build().unwrap().thread("t");
    for expected in [1, 0] {
        let (mut stream, mut writes) = (thread.run(Agent::input("hi")).stream(Modes::UPDATES), 0);
        while let Some(event) = stream.next().await {
            writes += usize::from(
                matches!(event.kind, EventKind::Update(_, written) if written.get(&channel).is_some()),
            );
        }
        stream.outcome().await.unwrap();
        assert_eq!(writes, expected);
    }
}
