//! Any bytes as a `SKILL.md`. The run must go on, and the skill takes at most one line of the prompt.
#![no_main]

use std::sync::{LazyLock, Mutex, OnceLock};

use deep_harness::Agent;
use deep_harness::backend::{Files, MemoryBackend};
use deep_harness::middleware::Skills;
use deep_models::{Message, ScriptedModel};
use deepgraph_fuzz::{block_on, seed};

const SEEDS: [&str; 3] = [
    "---\nname: tea\ndescription: >-\n  Steeps\n  leaves\nkeywords: [hot, 茶]\n---\nBoil water.",
    "\u{feff}---\r\nname: 'tea'\r\ndescription: Use when: asked\r\nkeywords:\r\n- 1\r\n---\r\n",
    "---\ndescription: &a \"x\\n\"\nmetadata:\n  keywords: *a\n  <<: {b: !!str c}\n# no\n---\n",
];

libfuzzer_sys::fuzz_target!(init: seed("front_matter", SEEDS), |file: &[u8]| {
    static USUAL_LINES: OnceLock<usize> = OnceLock::new();
    let usual = *USUAL_LINES.get_or_init(|| block_on(lines_of_prompt(SEEDS[0].as_bytes())));
    assert!(block_on(lines_of_prompt(file)) <= usual);
});

async fn lines_of_prompt(file: &[u8]) -> usize {
    static LINES: Mutex<usize> = Mutex::new(0);
    static BACKEND: LazyLock<MemoryBackend> = LazyLock::new(MemoryBackend::new);
    static AGENT: LazyLock<Agent> = LazyLock::new(|| {
        let model = ScriptedModel::from_fn(|request| {
            *LINES.lock().unwrap() = request.system.as_deref().map_or(0, |system| system.lines().count());
            Ok(Message::assistant("done"))
        });
        let skills = Skills::new().with_folders(BACKEND.clone(), ["/skills"]);
        Agent::builder(model.without_recording()).middleware(skills).build().unwrap()
    });
    Files::outside_run(BACKEND.clone()).upload("/skills/tea/SKILL.md", file).await.unwrap();
    AGENT.run(Agent::input("hi")).await.unwrap();
    *LINES.lock().unwrap()
}
