//! Long texts that are stored as edits of each other.

use graph_core::housekeeping::{ExportedThread, Keep};
use graph_core::reducer::MapEdits;
use graph_core::storage::{Batch, Entry, EntryKind};

use super::super::support::*;

#[derive(Clone, Debug, Default, PartialEq, State)]
struct Shelf {
    #[reducer(merge)]
    files: Map<Text>,
    draft: Text,
    #[reducer(append)]
    log: List<Text>,
}

fn open(memory: &Memory) -> Graph<Shelf> {
    let idle = Node::new("n", |_: Arc<Shelf>, _: Context| async { Ok(Shelf::update()) });
    only(idle).compile().unwrap().with_checkpointer(memory.clone())
}

/// Of about 40 KB.
fn long_text(name: &str) -> Text {
    (0..1_300).map(|line| format!("{name} {line}: \"你好\", and so on\n")).collect::<String>().into()
}

fn edited(text: &str, random: &mut fastrand::Rng, mark: &str) -> Text {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    let end = text.floor_char_boundary(start + random.usize(..60));
    [&text[..start], mark, &text[end..]].concat().into()
}

async fn bodies(memory: &Memory) -> String {
    entries(memory, "t").await.into_iter().map(|(_, entry)| entry.body).collect()
}

#[tokio::test]
async fn any_history_of_edits_comes_back_after_any_housekeeping() -> Result<()> {
    for seed in 0..4 {
        let (memory, mut random) = (Memory::new(), fastrand::Rng::with_seed(seed));
        let (mut graph, archive) = (open(&memory), Archive::new(memory.clone()));
        let first =
            Shelf::update().files([("a", long_text("a")), ("b", long_text("b"))]).draft(long_text("draft"));
        let outcome = graph.thread("t").run(first).await?;
        let mut past = vec![(outcome.checkpoint.unwrap(), outcome.state)];
        for step in 0..16 {
            let (thread, (tip, now)) = (graph.thread("t"), past[past.len() - 1].clone());
            let (key, (at, then)) =
                (["a", "b", "c"][random.usize(..3)], past[random.usize(..past.len())].clone());
            let text = edited(now.files.get(key).unwrap_or(&now.draft), &mut random, &format!("<{step}>"));
            let run = match random.u8(..8) {
                0 => thread.run(Shelf::update().draft(edited(&now.draft, &mut random, "é"))),
                1 => thread.run(Shelf::update().files(MapEdits::<Text>::new().remove(key)).log([text])),
                2 => thread.run(Shelf::update().overwrite_files(then.files)),
                3 => thread.run_from(&at, Shelf::update().files([(key, text)])),
                4 => thread.run(Shelf::update().files([(key, text)])).save_only_at_exit(),
                _ => thread.run_from(&tip, Shelf::update().files([(key, text)])),
            };
            let outcome = run.await?;
            past.push((outcome.checkpoint.unwrap(), outcome.state));
            match random.u8(..8) {
                0 | 1 => graph = open(&memory),
                2 => {
                    archive.roll_back("t", thread.record().await?.unwrap().runs).await?;
                    past.pop();
                }
                3 => {
                    archive.prune(Keep::last(random.usize(4..12))).await?;
                    let history = thread.history().await?;
                    past.retain(|(id, _)| history.iter().any(|kept| kept.id == *id));
                }
                _ => {}
            }
        }
        let mut export = Vec::new();
        archive.export("t").await?.write_to(&mut export).await?;
        archive.import(ExportedThread::read(&export[..])?.renamed("copy")).await?;
        for (id, state) in &past {
            for name in ["t", "copy"] {
                assert!(
                    graph.thread(name).state_at(id).await?.state == *state,
                    "seed {seed}, {name} at {id}"
                );
            }
        }
        let size = bodies(&memory).await.len();
        assert!(size < 8 * long_text("draft").len(), "seed {seed}: {size} bytes");
    }
    Ok(())
}

#[tokio::test]
async fn a_prune_leaves_nothing_of_a_text_that_later_ones_were_edits_of() -> Result<()> {
    let memory = Memory::new();
    let thread = open(&memory).thread("t");
    for start in ["a secret", "one", "two", "three"] {
        thread.run(Shelf::update().draft(format!("{start}\n{}", long_text("draft")))).await?;
    }
    assert_eq!(bodies(&memory).await.matches("draft 7:").count(), 1);
    Archive::new(memory.clone()).prune(Keep::last(5)).await?;
    assert!(!bodies(&memory).await.contains("a secret"));
    assert!(thread.state().await?.state.draft.starts_with("three\ndraft 0:"));
    Ok(())
}

#[tokio::test]
async fn an_edit_that_rests_on_itself_or_does_not_fit_is_damage() -> Result<()> {
    for (is_circle, pieces) in [(true, json!([[0, 1]])), (false, json!([[0, u32::MAX]]))] {
        let (memory, id) = (Memory::new(), ThreadId::from("t"));
        let thread = open(&memory).thread("t");
        for start in ["one", "two"] {
            thread.run(Shelf::update().draft(format!("{start}\n{}", long_text("draft")))).await?;
        }
        let names = memory.namespaces(&id).await?;
        let (whole, edit) = (&names[1], &names[2]);
        let body = format!(
            r#"{{"edit":{}}}"#,
            json!({ "of": if is_circle { edit } else { whole }, "span": 1, "pieces": pieces })
        );
        let mut batch = Batch::default();
        batch.removed.push((edit.clone(), 0..=0));
        batch.entries.push((edit.clone(), Entry::new(0, EntryKind::Note, body)));
        memory.claim(&id, false).await?.commit(batch).await?;
        fails(thread.state().await, ErrorKind::Damaged, &[]);
        assert!(!Archive::new(memory).check_thread("t").await?.is_sound());
    }
    Ok(())
}
