//! Checks of writing, reading, editing and deleting.

use futures::future::try_join_all;
use graph_core::NodeResult;

use super::{fails, fill, same, text};
use crate::backend::BackendErrorKind::*;
use crate::backend::{Edit, Files, Position, Version, Window};

checks![
    a_write_creates_folders_and_replaces,
    any_name_and_any_bytes_come_back,
    files_and_folders_do_not_take_each_others_place,
    a_whole_read_has_a_cap,
    a_page_is_a_window_of_lines,
    pages_go_on_inside_a_long_line,
    only_text_is_read_or_edited_as_text,
    an_edit_needs_exactly_one_match,
    an_edit_keeps_all_other_bytes,
    a_version_changes_with_the_content,
    concurrent_edits_all_apply,
    a_delete_takes_a_file_or_a_folder_and_no_more,
];

async fn a_write_creates_folders_and_replaces(files: &Files) -> NodeResult<()> {
    same((files.exists("/").await?, files.exists("/a").await?), (true, false))?;
    fill(files, &[("/a/b/c.txt", "a much longer text"), ("/a/b/c.txt", "short")]).await?;
    same(text(files, "/a/b/c.txt").await?, "short")?;
    for (path, there) in [("/a", true), ("/a/b/c.txt", true), ("/a/b/c", false), ("/a/b/c.txt/d", false)] {
        same((path, files.exists(path).await?), (path, there))?;
    }
    same(files.resolve("/a/new/d").await?.as_str(), "/a/new/d")
}

async fn any_name_and_any_bytes_come_back(files: &Files) -> NodeResult<()> {
    let bytes: Vec<u8> = (0..=255).collect();
    for path in ["/报告/总结 🚧.md", "/[...slug].tsx", "/-rf", "/it's \"$HOME\" `a`;*", "/.hidden"] {
        files.upload(path, bytes.clone()).await?;
        same(&files.download(path, 256).await?, &bytes)?;
    }
    files.write("/empty", "").await?;
    same(files.download("/empty", 0).await?.len(), 0)
}

async fn files_and_folders_do_not_take_each_others_place(files: &Files) -> NodeResult<()> {
    files.write("/a/b", "b").await?;
    fails(files.write("/a", "x").await, IsDirectory)?;
    fails(files.write("/", "x").await, IsDirectory)?;
    fails(files.write("/a/b/c/d", "x").await, NotDirectory)?;
    fails(text(files, "/a").await, IsDirectory)?;
    fails(files.read("/a", Window::lines(0, 1)).await, IsDirectory)?;
    let missing = text(files, "/a/missing").await.err();
    same(missing.as_ref().and_then(|error| error.path()).map(|path| path.as_str()), Some("/a/missing"))?;
    same(missing.map(|error| error.kind()), Some(NotFound))?;
    same(text(files, "/a/b").await?, "b")
}

async fn a_whole_read_has_a_cap(files: &Files) -> NodeResult<()> {
    files.write("/a", "12345").await?;
    same(files.read_text("/a", 5).await?, "12345")?;
    fails(files.read_text("/a", 4).await, TooLarge)?;
    fails(files.download("/a", 4).await, TooLarge)
}

async fn a_page_is_a_window_of_lines(files: &Files) -> NodeResult<()> {
    fill(files, &[("/a", "\u{feff}one\r\ntwo\n\nfour"), ("/empty", "")]).await?;
    let page = files.read("/a", Window::lines(0, 2)).await?;
    same(page.lines, ["one", "two"])?;
    same((page.next, page.total_lines), (Some(Position { line: 2, byte: 0 }), Some(4)))?;
    let page = files.read("/a", Window::lines(2, 2)).await?;
    same(page.lines, ["", "four"])?;
    same((page.next, page.total_lines), (None, Some(4)))?;
    fails(files.read("/a", Window::lines(4, 1)).await, InvalidArgument)?;
    let page = files.read("/empty", Window::lines(0, 1)).await?;
    same((page.lines.len(), page.next), (0, None))
}

async fn pages_go_on_inside_a_long_line(files: &Files) -> NodeResult<()> {
    let content = format!("short\n{}\nlast\n", "你".repeat(100));
    files.write("/a", &content).await?;
    let (mut seen, mut start) = (String::new(), Some(Position::default()));
    for _ in 0..10 {
        let Some(at) = start else { break };
        let page = files.read("/a", Window::lines(0, 10).starting_at(at).with_max_bytes(100)).await?;
        same((page.lines.concat().len() <= 100, page.total_lines), (true, Some(3)))?;
        start = page.next;
        seen.extend([
            page.lines.join("\n").as_str(),
            if start.is_some_and(|next| next.byte > 0) { "" } else { "\n" },
        ]);
    }
    same((seen, start), (content, None))
}

async fn only_text_is_read_or_edited_as_text(files: &Files) -> NodeResult<()> {
    let (gbk, binary) = (&b"a \xC4\xE3\xBA\xC3\n"[..], &b"a\0b\n"[..]);
    for bytes in [gbk, binary] {
        files.upload("/a", bytes).await?;
        fails(files.read("/a", Window::lines(0, 10)).await, NotText)?;
        fails(text(files, "/a").await, NotText)?;
        fails(files.edit("/a", &Edit::new("a", "b")).await, NotText)?;
        same(files.download("/a", 100).await?, bytes)?;
    }
    Ok(())
}

async fn an_edit_needs_exactly_one_match(files: &Files) -> NodeResult<()> {
    files.write("/a", "cat cat cat ooo").await?;
    for (old, kind) in [("cat", Ambiguous), ("oo", Ambiguous), ("bird", NoMatch), ("", InvalidArgument)] {
        fails(files.edit("/a", &Edit::new(old, "dog")).await, kind)?;
    }
    fails(files.edit("/b", &Edit::new("cat", "dog")).await, NotFound)?;
    same(files.edit("/a", &Edit::new("cat", "dog").replace_all(true)).await?, 3)?;
    same(text(files, "/a").await?, "dog dog dog ooo")
}

async fn an_edit_keeps_all_other_bytes(files: &Files) -> NodeResult<()> {
    files.write("/a", "\u{feff}a\r\nb\r\nc\nd").await?;
    same(files.edit("/a", &Edit::new("a\nb", "A\nB\nB")).await?, 1)?;
    same(files.download("/a", 100).await?, "\u{feff}A\r\nB\r\nB\r\nc\nd".as_bytes())
}

async fn a_version_changes_with_the_content(files: &Files) -> NodeResult<()> {
    same(files.version("/d/a").await?, Version::Absent)?;
    files.write_if("/d/a", "one", &Version::Absent).await?;
    fails(files.write_if("/d/a", "two", &Version::Absent).await, Conflict)?;
    let (file, folder) = (files.version("/d/a").await?, files.version("/d").await?);
    same((matches!(file, Version::File(_)), matches!(folder, Version::Folder(_))), (true, true))?;
    same(&files.version("/d").await?, &folder)?;
    files.write_if("/d/a", "three", &file).await?;
    fails(files.write_if("/d/a", "four", &file).await, Conflict)?;
    same(files.version("/d").await? == folder, false)?;
    same(text(files, "/d/a").await?, "three")
}

async fn concurrent_edits_all_apply(files: &Files) -> NodeResult<()> {
    let all = |mark: &str| (0..16).map(|n| format!("<{mark}{n}>")).collect::<Vec<_>>();
    files.write("/a", &all("old").concat()).await?;
    let edits: Vec<_> =
        all("old").into_iter().zip(all("new")).map(|(old, new)| Edit::new(old, new)).collect();
    try_join_all(edits.iter().map(|edit| files.edit("/a", edit)).collect::<Vec<_>>()).await?;
    same(text(files, "/a").await?, all("new").concat())
}

async fn a_delete_takes_a_file_or_a_folder_and_no_more(files: &Files) -> NodeResult<()> {
    fill(files, &[("/foo/a", ""), ("/foo/.b/c", ""), ("/foobar/a", ""), ("/foo.txt", ""), ("/x", "")])
        .await?;
    files.delete("/foo").await?;
    files.delete("/x").await?;
    fails(files.delete("/x").await, NotFound)?;
    fails(files.delete("/").await, Denied)?;
    for (path, there) in [("/foo", false), ("/x", false), ("/foobar/a", true), ("/foo.txt", true)] {
        same((path, files.exists(path).await?), (path, there))?;
    }
    Ok(())
}
