//! Any entries, with valid checksums, through all that reads a thread.
//!
//! A line is `NAMESPACE NUMBER PARENT BODY`, where the parent of a note is `n`. Any other line is a shape.
#![no_main]

use std::collections::BTreeSet;

use deepgraph_fuzz::{Notes, block_on, export, recorded, seed, thread};
use graph_checkpoint::Memory;
use graph_core::housekeeping::ExportedThread;
use graph_core::storage::{Batch, Entry, EntryKind, Scan, Shape};
use graph_core::*;

libfuzzer_sys::fuzz_target!(init: block_on(write_seeds()), |bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        block_on(read(text));
    }
});

async fn write_seeds() {
    let (id, mut seeds) = ("t".into(), Vec::new());
    for memory in recorded().await {
        let (mut text, mut digests) = (String::new(), BTreeSet::new());
        for namespace in memory.namespaces(&id).await.unwrap() {
            for entry in memory.entries(&id, Scan::new(&namespace)).await.unwrap().iter().rev() {
                let parent = match entry.kind {
                    EntryKind::Checkpoint { parent } => {
                        parent.map_or("-".into(), |parent| parent.to_string())
                    }
                    EntryKind::Note => "n".into(),
                };
                text += &format!("{} {} {parent} {}\n", namespace.as_str(), entry.seq, entry.body);
                digests.extend(entry.shapes().unwrap());
            }
        }
        seeds.push(text.clone());
        for digest in digests {
            text += &format!("{}\n", memory.shape(&digest).await.unwrap().unwrap().body);
        }
        seeds.push(text);
    }
    seed("stored", seeds);
}

fn entry(line: &str) -> Option<(Namespace, Entry)> {
    let [namespace, number, parent, body] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
    let kind =
        if parent == "n" { EntryKind::Note } else { EntryKind::Checkpoint { parent: parent.parse().ok() } };
    Some((namespace.to_owned().into(), Entry::new(number.parse().ok()?, kind, body.into())))
}

async fn read(text: &str) {
    let (memory, id, mut batch) = (Memory::new(), ThreadId::from("t"), Batch::default());
    for line in text.lines() {
        match entry(line) {
            Some(entry) => batch.entries.push(entry),
            None => batch.shapes.push(Shape::new(line)),
        }
    }
    let mut record = ThreadRecord::new(&id, "graph");
    (record.status, record.runs) = (Status::Done, 2);
    batch.thread = Some(record);
    batch.runs = vec![
        RunRecord::new(1, RunStart::Input("0".parse().unwrap())),
        RunRecord::new(2, RunStart::Resume(Vec::new())),
    ];
    if memory.claim(&id, false).await.unwrap().commit(batch).await.is_err() {
        return;
    }

    // Errors are what is expected. A panic, a hang or a huge allocation is a finding.
    let (archive, thread) = (Archive::new(memory.clone()), thread(&memory));
    let _ = (archive.state(&id).await, thread.state().await);
    if let Ok(exported) = export(&memory, &id).await {
        let _ = ExportedThread::read(&exported[..]);
    }
    let mut newest = Vec::new();
    for namespace in memory.namespaces(&id).await.unwrap().iter().take(2) {
        newest.extend(archive.history(&id, namespace).limit(2).await.unwrap_or_default());
    }
    if let [first, .., last] = &newest[..] {
        let _ = thread.diff(&newest[1].id, &first.id).await;
        let _ = archive.fork(&id, &last.id, "fork", []).await;
    }
    let _ = thread.replay().await;
    let _ = thread.answer("yes").recursion_limit(5).await;
    let _ = thread.resume().recursion_limit(5).await;
    let _ = thread.update(Notes::update().title("edited")).await;
}
