//! Any bytes as an export. One that is accepted must import, and pass the check.
#![no_main]

use deepgraph_fuzz::{block_on, export, recorded, seed};
use graph_checkpoint::Memory;
use graph_core::Archive;
use graph_core::housekeeping::ExportedThread;

libfuzzer_sys::fuzz_target!(init: block_on(write_seeds()), |bytes: &[u8]| block_on(import(bytes)));

async fn write_seeds() {
    let mut seeds = Vec::new();
    for memory in recorded().await {
        seeds.push(export(&memory, &"t".into()).await.unwrap());
    }
    seeds.push([0xff, 0xfe].into_iter().chain(seeds[0].iter().flat_map(|byte| [*byte, 0])).collect());
    seed("import", seeds);
}

async fn import(bytes: &[u8]) {
    let Ok(thread) = ExportedThread::read(bytes) else { return };
    let archive = Archive::new(Memory::new());
    archive.import(thread).await.unwrap();
    assert!(archive.check().await.unwrap().is_sound());
}
