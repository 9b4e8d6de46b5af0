//! Entries, and how they are selected.

use std::ops::RangeInclusive;

use graph_core::Namespace;
use graph_core::storage::{Entry, EntryKind, Scan};

use super::support::{Subject, Verdict, appending, everything, note, notes, same, thread};

checks![
    entries_come_back_unchanged,
    large_bodies_come_back_unchanged,
    the_highest_number_comes_first,
    a_long_log_comes_back_whole,
    ranges_include_both_ends,
    limits_apply_after_filters,
    logs_do_not_mix,
    namespaces_are_in_order_of_first_entry,
];

const MAX: u64 = Entry::MAX_SEQ;

async fn round_trip(subject: Subject, highest_first: Vec<Entry>) -> Verdict {
    subject.create(&thread()).await?.commit(appending("", highest_first.clone())).await?;
    same("entries", subject.entries(&thread(), everything()).await?, highest_first)
}

async fn entries_come_back_unchanged(subject: Subject) -> Verdict {
    let checkpoint = |seq, parent| Entry::new(seq, EntryKind::Checkpoint { parent }, "{}".into());
    let entries = vec![
        checkpoint(MAX, Some(MAX - 1)),
        // The checksum covers the very bytes, so not even equivalent JSON will do.
        Entry::new(6, EntryKind::Note, "{ \"b\": 1.0,\n\"a\": \"\\u0000\\u00e9\", \"b\": 1e400 }".into()),
        note(5, "'\"\\ 你好 🦀"),
        // A wrong checksum is for the engine to find.
        Entry::stored(4, EntryKind::Note, "{}".into(), u32::MAX),
        Entry::stored(3, EntryKind::Note, "{}".into(), 0),
        checkpoint(1, Some(0)),
        checkpoint(0, None),
    ];
    round_trip(subject, entries).await
}

async fn large_bodies_come_back_unchanged(subject: Subject) -> Verdict {
    let large = Entry::new(1, EntryKind::Note, format!(r#"{{"text":"{}"}}"#, "0123456é".repeat(1 << 20)));
    round_trip(subject, vec![note(2, "after"), large, note(0, "before")]).await
}

async fn a_long_log_comes_back_whole(subject: Subject) -> Verdict {
    round_trip(subject, (0..2500).rev().map(|seq| note(seq, "")).collect()).await
}

async fn the_highest_number_comes_first(subject: Subject) -> Verdict {
    let claim = subject.create(&thread()).await?;
    claim.commit(notes([10, 2, 1 << 31])).await?;
    claim.commit(notes([9, 300, 0])).await?;
    same("numbers", subject.numbers(&thread(), everything()).await?, [1 << 31, 300, 10, 9, 2, 0])
}

async fn ranges_include_both_ends(subject: Subject) -> Verdict {
    subject.create(&thread()).await?.commit(notes([0, 2, 4, 6, MAX])).await?;
    let cases: [(u64, u64, &[u64]); 9] = [
        (2, 6, &[6, 4, 2]),
        (1, 5, &[4, 2]),
        (0, 0, &[0]),
        (3, 3, &[]),
        (6, 2, &[]),
        (MAX, MAX, &[MAX]),
        (5, MAX + 1, &[MAX, 6]),
        (MAX + 1, u64::MAX, &[]),
        (u64::MAX, u64::MAX, &[]),
    ];
    for (first, last, expected) in cases {
        let found = subject.numbers(&thread(), everything().range(RangeInclusive::new(first, last))).await?;
        same(&format!("numbers in {first}..={last}"), found, expected)?;
    }
    Ok(())
}

async fn limits_apply_after_filters(subject: Subject) -> Verdict {
    let entry = |seq: u64| match seq % 3 {
        0 => Entry::new(seq, EntryKind::Checkpoint { parent: seq.checked_sub(3) }, "{}".into()),
        _ => note(seq, ""),
    };
    subject.create(&thread()).await?.commit(appending("", (0..12).map(entry))).await?;
    let cases: [(Scan, &[u64]); 6] = [
        (everything().limit(0), &[]),
        (everything().limit(2), &[11, 10]),
        (everything().range(0..=1).limit(5), &[1, 0]),
        (everything().checkpoints(), &[9, 6, 3, 0]),
        (everything().checkpoints().limit(1), &[9]),
        (everything().checkpoints().range(0..=8).limit(2), &[6, 3]),
    ];
    for (scan, expected) in cases {
        same(&format!("{scan:?}"), subject.numbers(&thread(), scan).await?, expected)?;
    }
    Ok(())
}

async fn logs_do_not_mix(subject: Subject) -> Verdict {
    let (threads, namespaces) = (["a", "b"], ["", "1.0:g", "1.0:g/2.0:h"]);
    let log = |thread, namespace| [MAX, 0].map(|seq| note(seq, &format!("{thread} {namespace}")));
    for thread in threads {
        let claim = subject.create(&thread.into()).await?;
        for namespace in namespaces {
            claim.commit(appending(namespace, log(thread, namespace))).await?;
        }
    }
    for thread in threads {
        for namespace in namespaces {
            let found = subject.entries(&thread.into(), Scan::new(&namespace.into())).await?;
            same("entries", found, log(thread, namespace))?;
        }
    }
    same("an unknown namespace", subject.entries(&"a".into(), Scan::new(&"1.0".into())).await?, [])
}

async fn namespaces_are_in_order_of_first_entry(subject: Subject) -> Verdict {
    subject.create(&"other".into()).await?.commit(appending("1.0:a", [note(0, "")])).await?;
    let claim = subject.create(&thread()).await?;
    same("namespaces before any entry", subject.namespaces(&thread()).await?, [])?;
    let mut first = appending("9.0:z", [note(5, "")]);
    first.entries.push((Namespace::root(), note(1, "")));
    claim.commit(first).await?;
    claim.commit(appending("1.0:a", [note(0, "")])).await?;
    claim.commit(appending("9.0:z", [note(0, "")])).await?;
    same("namespaces", subject.namespaces(&thread()).await?, ["9.0:z", "", "1.0:a"].map(Namespace::from))
}
