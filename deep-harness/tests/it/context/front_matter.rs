use deep_harness::middleware::{SkillEvent, Skills};

use super::*;

/// The catalogue with this file as `/s/tea/SKILL.md`, beside a good skill, and what was reported of it.
async fn load(file: impl Into<Vec<u8>>) -> (Option<String>, Vec<SkillEvent>) {
    let (backend, files) = backend_with(&[("/s/a/SKILL.md", "---\nname: a\ndescription: Good\n---\n")]).await;
    files.upload("/s/tea/SKILL.md", file).await.unwrap();
    let (model, skills) = (saying("ok"), Skills::new().with_folders(backend, ["s/"]));
    let agent = Agent::builder(model.clone()).middleware(skills).build().unwrap();
    let (seen, _) = events(agent.run(Agent::input("hi"))).await;
    let system = system_of(&model);
    assert!(system.contains("- a: Good (/s/a/SKILL.md)"), "{system}");
    (system.lines().find_map(|line| line.strip_suffix(" (/s/tea/SKILL.md)")).map(str::to_owned), seen)
}

#[tokio::test]
async fn every_way_to_write_the_front_matter_loads() {
    let cases = [
        ("description: 'It''s: hot'", "It's: hot"),
        ("description: Steeps\n  leaves # slowly", "Steeps leaves"),
        (r#"description: "Say \"hi\"\n\u4f60""#, "Say \"hi\" 你"),
        ("description: >-\n  Steeps\n  leaves", "Steeps leaves"),
        ("description: |\n  Steeps\n\n  ---\n  leaves", "Steeps --- leaves"),
        ("description: 泡一杯茶", "泡一杯茶"),
        ("description: 1.10", "1.10"),
        ("description: Use when: asked\n  or told", "Use when: asked or told"),
        ("description: [beta] Steeps", "[beta] Steeps"),
        ("description: \"Hot\" tea", "\"Hot\" tea"),
        ("description: 'It''s'\nargument-hint: [a] [b]", "It's"),
        ("description: Tea\nargument-hint: '[x]'\nmetadata:\n  a:\n    b: [1]", "Tea"),
        ("description: Tea\nallowed-tools:\n- Read\n- Bash", "Tea"),
        ("description: Tea\nallowed-tools: Read, Bash", "Tea"),
        ("description: Tea\nallowed-tools: Read Bash(gh pr:*)", "Tea"),
        ("description: Tea\nkeywords: [hot, 茶]", "Tea [hot, 茶]"),
        ("description: A: b\nkeywords:\n- hot\n- 茶", "A: b [hot, 茶]"),
        ("description: Tea\nmetadata:\n  keywords: hot，茶", "Tea [hot, 茶]"),
    ];
    for (yaml, listed) in cases {
        let plain = format!("---\nname: tea\n{yaml}\n---");
        let windows = format!("\u{feff}{plain}\nbody\n").replace('\n', "\r\n");
        for file in [format!("{plain}\nbody\n---\ndescription: no\n---\n"), windows, plain] {
            assert_eq!(load(&*file).await, (Some(format!("- tea: {listed}")), vec![]), "{file:?}");
        }
    }
}

#[tokio::test]
async fn a_fault_in_the_name_or_length_warns_and_loads() {
    let long = "你".repeat(1024);
    for (yaml, listed, why) in [
        ("name: chai\ndescription: Tea".to_owned(), "- chai: Tea".to_owned(), "differs"),
        ("name: Green Tea\ndescription: Tea".to_owned(), "- Green Tea: Tea".to_owned(), "lowercase"),
        ("description: Tea".to_owned(), "- tea: Tea".to_owned(), "no `name`"),
        (format!("name: tea\ndescription: {long}好"), format!("- tea: {long}…"), "1,024"),
    ] {
        let (line, seen) = load(format!("---\n{yaml}\n---\n")).await;
        assert_eq!(line, Some(listed));
        assert!(
            matches!(&seen[..], [SkillEvent::Warning { reason, .. }] if reason.contains(why)),
            "{seen:?}"
        );
    }
}

#[tokio::test]
async fn a_skill_that_cannot_be_used_is_skipped_with_its_reason() {
    let cases: [(&[u8], _); 7] = [
        (b"# Tea\n---\ndescription: Tea\n---\n", "no front matter"),
        (b"", "no front matter"),
        (b"---\nname: tea\ndescription: Tea\n", "never closed"),
        (b"---\nname: tea\ndescription: \xc4\xe3\xba\xc3\n---\n", "UTF-8"),
        (b"---\nname: tea\n---\n", "no `description`"),
        (b"---\nname: tea\ndescription:\n---\n", "no `description`"),
        (b"---\nname: [unclosed\ndescription: Tea\n---\n", "`name`"),
    ];
    for (file, why) in cases {
        let (line, seen) = load(file).await;
        let [SkillEvent::Skipped { path, reason, .. }] = &seen[..] else { panic!("{why}: {seen:?}") };
        assert!(line.is_none() && path == "/s/tea/SKILL.md" && reason.contains(why), "{reason}");
    }
}
