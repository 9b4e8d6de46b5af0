use std::io::Read;

use super::*;

async fn sample() -> Result<String> {
    exported(&after_a_run(around(interview())).await?.1).await
}

#[tokio::test]
async fn an_export_is_ascii_and_comes_back_the_same_however_it_was_saved() -> Result<()> {
    let text = sample().await?;
    assert!(text.is_ascii() && text.contains(r"\ud83e\udd80"));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let forms = [
        text.trim_end().into(),
        format!("\n{}", text.replace('\n', " \n\n")).into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
    ];
    for bytes in forms {
        let memory = Memory::new();
        let archive = Archive::new(memory.clone());
        archive.import(ExportedThread::read(&bytes[..])?).await?;
        assert_eq!(exported(&archive).await?, text);
        let end = thread_in(&memory, around(interview())).answer("yes").await?.state;
        assert_eq!((end.title.as_str(), end.log.len()), ("naïve 你 🦀", 5));
    }
    Ok(())
}

#[tokio::test]
async fn no_cut_and_no_changed_byte_or_line_gets_through() -> Result<()> {
    let text = sample().await?;
    let bytes = text.trim_end().as_bytes();
    for at in (0..bytes.len()).step_by(7) {
        let mut changed = bytes.to_vec();
        changed[at] ^= 1;
        assert!(ExportedThread::read(&changed[..]).is_err(), "byte {at}");
        if at > 30 {
            fails(
                ExportedThread::read(&bytes[..at]),
                ErrorKind::Damaged,
                &["line", "export the thread again"],
            );
        }
    }
    let lines: Vec<_> = text.lines().collect();
    for at in 1..lines.len() {
        for changed in [[&lines[..at], &lines[at + 1..]], [&lines[..=at], &lines[at..]]] {
            fails(
                ExportedThread::read(changed.concat().join("\n").as_bytes()),
                ErrorKind::Damaged,
                &["line"],
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn other_input_is_refused_by_name() -> Result<()> {
    let text = sample().await?;
    let read = |text: &str| ExportedThread::read(text.as_bytes());
    fails(read(""), ErrorKind::Incompatible, &["empty"]);
    fails(read("{\"a\": 1}\n"), ErrorKind::Incompatible, &["not a Deepgraph export"]);
    fails(ExportedThread::read(std::io::repeat(b'x')), ErrorKind::Incompatible, &["not a Deepgraph export"]);
    fails(read(&text.replacen(":4}", ":5,\"new\":0}", 1)), ErrorKind::Incompatible, &["format 5", "upgrade"]);
    fails(read(&text.repeat(2)), ErrorKind::Damaged, &["one thread"]);
    let endless = b"{\"deepgraph_export\":1}\n".chain(std::io::repeat(b'x'));
    fails(ExportedThread::read(endless), ErrorKind::Damaged, &["line 2", "over 256 MiB"]);
    Ok(())
}

#[tokio::test]
async fn a_taken_id_is_refused_and_another_can_be_given() -> Result<()> {
    let (_, archive, memory) = after_a_run(interview()).await?;
    let (before, thread) =
        (stored(&memory).await, ExportedThread::read(exported(&archive).await?.as_bytes())?);
    fails(archive.import(thread.clone()).await, ErrorKind::ThreadExists, &["`t`"]);
    fails(archive.copy(&t(), &t()).await, ErrorKind::ThreadExists, &["`t`"]);
    let record = archive.import(thread.renamed("u")).await?;
    assert_eq!((&record.first_id, record.status), (&Some(t()), Status::Paused));
    assert_eq!(archive.runs(&record.id).await?, archive.runs(&t()).await?);
    assert_eq!(stored(&memory).await, before);
    Ok(())
}

#[tokio::test]
async fn an_export_fails_if_its_thread_is_damaged_or_pruned_meanwhile() -> Result<()> {
    let (_, archive, memory) = after_a_run(counter(500)).await?;
    let mut export = archive.export(&t()).await?;
    for _ in 0..10 {
        export.next_line().await?;
    }
    archive.prune(Keep::last(9)).await?;
    fails(export.write_to(Vec::new()).await, ErrorKind::Busy, &["pruned", "try again"]);
    tamper(&memory, 499, |_| None).await;
    fails(exported(&archive).await, ErrorKind::Damaged, &["entry 500", "parent"]);
    Ok(())
}
