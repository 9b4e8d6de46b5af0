//! Checks of listing and searching.

use std::time::Duration;

use graph_core::NodeResult;

use super::{fails, fill, same};
use crate::backend::BackendErrorKind::{NotFound, NotText};
use crate::backend::{BackendResult, EntryKind, Files, Grep, GrepMode, Partial, Search, VirtualPath};

checks![
    a_listing_is_one_sorted_level,
    a_glob_follows_its_pattern,
    a_grep_is_literal_unless_asked,
    a_grep_covers_only_what_is_selected,
    only_its_start_makes_a_file_binary,
    a_search_that_is_cut_short_says_so,
];

const PROJECT: &[(&str, &str)] = &[
    ("/src/lib.rs", "f(a.b)\r\nother\r\nf(a.b) again\r\n"),
    ("/src/deep/mod.rs", "faxb\n"),
    ("/src.rs", ""),
    ("/notes.md", "f(a.b)"),
    ("/.config/app.rs", "f(a.b)\n"),
];

fn under(path: &str) -> BackendResult<Search> {
    VirtualPath::new(path).map(Search::under)
}

/// As `path:count`, and then each line as `number=text`.
async fn matches(files: &Files, search: Search, grep: Grep) -> BackendResult<Vec<String>> {
    let found = files.grep(&search, &grep).await?;
    let rows = found.items.iter().flat_map(|file| {
        let lines = file.lines.iter().map(|line| format!("{}={}", line.number, line.text));
        [format!("{}:{}", file.path, file.count)].into_iter().chain(lines)
    });
    Ok(rows.collect())
}

async fn a_listing_is_one_sorted_level(files: &Files) -> NodeResult<()> {
    same(files.ls("/").await?.items.iter().any(|entry| entry.kind == EntryKind::File), false)?;
    fill(files, PROJECT).await?;
    for (path, wanted) in [
        ("/", "/.config/ /notes.md /src/ /src.rs"),
        ("/src", "/src/deep/ /src/lib.rs"),
        ("/notes.md", "/notes.md"),
    ] {
        let found = files.ls(path).await?;
        let slash = |kind| if kind == EntryKind::Directory { "/" } else { "" };
        let shown: Vec<_> =
            found.items.iter().map(|entry| format!("{}{}", entry.path, slash(entry.kind))).collect();
        same((shown.join(" ").as_str(), found.partial), (wanted, None))?;
    }
    fails(files.ls("/sr").await, NotFound)
}

async fn a_glob_follows_its_pattern(files: &Files) -> NodeResult<()> {
    fill(files, PROJECT).await?;
    for (root, pattern, wanted) in [
        ("/", "*.rs", "/src.rs /src/deep/mod.rs /src/lib.rs"),
        ("/", "**/*.rs", "/src.rs /src/deep/mod.rs /src/lib.rs"),
        ("/", "src/*.rs", "/src/lib.rs"),
        ("/", "./*.{md,rs}", "/notes.md /src.rs"),
        ("/", "{src/deep,.config}/[am]??.rs", "/.config/app.rs /src/deep/mod.rs"),
        ("/src", "*", "/src/deep/mod.rs /src/lib.rs"),
        ("/src", "/src/deep/*", "/src/deep/mod.rs"),
        ("/.config", "*.rs", "/.config/app.rs"),
        ("/", "*.txt", ""),
    ] {
        let found = files.glob(&under(root)?.matching(pattern)?).await?;
        let shown: Vec<_> = found.items.iter().map(VirtualPath::as_str).collect();
        same((pattern, shown.join(" ").as_str(), found.partial), (pattern, wanted, None))?;
    }
    fails(files.glob(&under("/missing")?).await, NotFound)
}

async fn a_grep_is_literal_unless_asked(files: &Files) -> NodeResult<()> {
    fill(files, PROJECT).await?;
    let literal = |mode| Grep::literal("f(a.b)").map(|grep| grep.with_mode(mode));
    let found = matches(files, under("/")?, literal(GrepMode::Files)?).await?;
    same(found, ["/.config/app.rs:1", "/notes.md:1", "/src/lib.rs:1"])?;
    same(matches(files, under("/src")?, literal(GrepMode::Count)?).await?, ["/src/lib.rs:2"])?;
    let found = matches(files, under("/src")?, literal(GrepMode::Lines)?).await?;
    same(found, ["/src/lib.rs:2", "1=f(a.b)", "3=f(a.b) again"])?;
    let found = matches(files, under("/")?, Grep::regex(r"^(f(a.b)|\w+r)$")?).await?;
    same(found, ["/src/deep/mod.rs:1", "1=faxb", "/src/lib.rs:1", "2=other"])
}

async fn a_grep_covers_only_what_is_selected(files: &Files) -> NodeResult<()> {
    fill(files, PROJECT).await?;
    files.upload("/binary", *b"\0f(a.b)\n").await?;
    let grep = Grep::literal("f(a.b)")?.with_mode(GrepMode::Files);
    same(matches(files, under("/notes.md")?, grep.clone()).await?, ["/notes.md:1"])?;
    same(matches(files, under("/")?.matching("*.rs")?, grep.clone()).await?, ["/src/lib.rs:1"])?;
    let filtered = under("/")?.only(|file| matches!(file.name(), "lib.rs" | "binary")).limit(1);
    same(files.grep(&filtered, &grep).await?.partial, None)?;
    same(matches(files, filtered, grep.clone()).await?, ["/src/lib.rs:1"])?;
    fails(files.grep(&under("/binary")?, &grep).await, NotText)
}

/// A crash can leave NULs in the middle of a log.
async fn only_its_start_makes_a_file_binary(files: &Files) -> NodeResult<()> {
    files.write("/log", &format!("error\n{}error\n\0\0\nerror\n", "fine\n".repeat(2000))).await?;
    for root in ["/", "/log"] {
        let found = matches(files, under(root)?, Grep::literal("error")?).await?;
        same(found, ["/log:3", "1=error", "2002=error", "2004=error"])?;
    }
    Ok(())
}

async fn a_search_that_is_cut_short_says_so(files: &Files) -> NodeResult<()> {
    fill(files, &[("/a", "x\nx\n"), ("/b/c", "x\nx\n")]).await?;
    for (limit, partial) in [(1, Some(Partial::Limit)), (2, None)] {
        let found = files.glob(&under("/")?.limit(limit)).await?;
        same((found.items.len(), found.partial), (limit, partial))?;
    }
    for (limit, partial) in [(3, Some(Partial::Limit)), (4, None)] {
        let found = files.grep(&under("/")?.limit(limit), &Grep::literal("x")?).await?;
        same(
            (found.items.iter().map(|file| file.lines.len()).sum::<usize>(), found.partial),
            (limit, partial),
        )?;
    }
    let late = under("/")?.within(Duration::ZERO);
    same(files.glob(&late).await?.partial, Some(Partial::Timeout))?;
    same(files.grep(&late, &Grep::literal("x")?).await?.partial, Some(Partial::Timeout))
}
