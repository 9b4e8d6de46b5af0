use graph_core::storage::Damage;

use super::*;

async fn findings(archive: &Archive) -> Vec<String> {
    archive.check().await.unwrap().damage.iter().map(Damage::to_string).collect()
}

fn rewritten(entry: Entry, from: &str, to: &str) -> Option<Entry> {
    assert!(entry.body.contains(from), "{}", entry.body);
    Some(Entry::new(entry.seq, entry.kind, entry.body.replace(from, to)))
}

#[tokio::test]
async fn each_kind_of_damage_is_named_with_its_entry() -> Result<()> {
    type Harm = fn(Entry) -> Option<Entry>;
    let cases: [(u64, Harm, &str); 9] = [
        (2, |old| Some(Entry::stored(2, old.kind, old.body + " ", old.checksum)), "entry 2: its checksum"),
        (
            2,
            |old| Some(Entry::new(2, EntryKind::Checkpoint { parent: None }, old.body)),
            "entry 2: it has neither",
        ),
        (1, |_| None, "entry 2: its parent, 1, is missing"),
        (2, |old| rewritten(old, "\"step\"", "\"stop\""), "entry 2: it cannot be read"),
        (
            2,
            |old| rewritten(old, r#"{"append":["before"]}"#, r#"{"delete":0}"#),
            "does not fit channel `log`",
        ),
        (2, |old| rewritten(old, r#""depth":2"#, r#""depth":1"#), "entry 2: its depth"),
        (0, |old| rewritten(old, r#""shape":""#, r#""shape":"0"#), "entry 0: the shape"),
        (2, |_| None, "entry 2.0:sub/0: the step that ran its graph is missing"),
        (1, |_| None, "the bookmark `one` stands for checkpoint 1"),
    ];
    for (seq, harm, expected) in cases {
        let (thread, archive, memory) = after_a_run(around(interview())).await?;
        thread.bookmark("one", &id("1")).await?;
        assert_eq!(findings(&archive).await, [""; 0]);
        tamper(&memory, seq, harm).await;
        let found = findings(&archive).await;
        assert!(
            found.iter().any(|one| one.starts_with("thread `t`") && one.contains(expected)),
            "{expected}: {found:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_rests_on_damage_is_counted_and_not_listed() -> Result<()> {
    let (_, archive, memory) = after_a_run(counter(20)).await?;
    tamper(&memory, 5, |old| Some(Entry::stored(5, old.kind, old.body, 0))).await;
    let found = findings(&archive).await;
    assert!(found.len() == 2 && found[1].ends_with("as a result: 16"), "{found:?}");
    Ok(())
}

#[tokio::test]
async fn a_lost_checkpoint_is_not_replaced_by_an_earlier_one() -> Result<()> {
    let (thread, archive, memory) = after_a_run(around(interview())).await?;
    tamper(&memory, 2, |_| None).await;
    fails(thread.state().await, ErrorKind::Damaged, &["missing"]);
    fails(archive.state_at(&t(), &id("2.0:sub/0")).await, ErrorKind::Damaged, &["missing"]);
    Ok(())
}

#[tokio::test]
async fn a_journal_that_would_unpack_to_far_more_than_its_entry_is_damage() -> Result<()> {
    for (references, is_sound) in [(60, true), (70, false)] {
        let (_, archive, memory) = after_a_run(counter(1)).await?;
        let pieces = [vec![json!("\"")], vec![json!([0, 1, 1000]); references], vec![json!("\"")]].concat();
        tamper(&memory, 2, |entry| {
            let mut body: serde_json::Value = serde_json::from_str(&entry.body).unwrap();
            body["changes"] = json!([{ "channel": "title", "op": { "set": "x".repeat(1000) } }]);
            body["journal"] =
                json!([{ "task": 0, "entries": [{ "key": "a:0", "result": pieces, "packed": true }] }]);
            Some(Entry::new(2, entry.kind, body.to_string()))
        })
        .await;
        assert_eq!(archive.check().await?.is_sound(), is_sound);
    }
    Ok(())
}

#[tokio::test]
async fn a_result_that_repeats_its_write_very_often_is_stored_soundly() -> Result<()> {
    const LINE: &str = "a line that is long enough to be worth a reference";
    let repeats = Node::new("n", |_, context: Context| async move {
        let text = context.record("text", |_| async { Ok(LINE.repeat(500)) }).await?;
        Ok(Doc::update().title(format!("{LINE} {}", text.len())))
    });
    let (thread, archive, _) = after_a_run(only(repeats)).await?;
    assert_eq!(archive.check().await?.damage, []);
    thread.replay().assert_same().await;
    Ok(())
}

#[tokio::test]
async fn graphs_nested_deeper_than_any_run_can_are_damage() -> Result<()> {
    let (_, archive, memory) = after_a_run(counter(1)).await?;
    let (first, mut batch) =
        (entries(&memory, "t").await.into_iter().find(|(_, entry)| entry.seq == 0), Batch::default());
    let (mut namespace, entry) = (String::new(), first.unwrap().1);
    for _ in 0..25 {
        namespace += if namespace.is_empty() { "0.0:n" } else { "/0.0:n" };
        batch.entries.push((namespace.clone().into(), entry.clone()));
    }
    memory.claim(&t(), false).await?.commit(batch).await?;
    let damage = archive.check().await?.damage;
    assert!(damage[0].to_string().contains("nested too deeply"), "{damage:?}");
    Ok(())
}
