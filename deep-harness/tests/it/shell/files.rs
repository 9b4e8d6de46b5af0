use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use deep_harness::backend::BackendErrorKind::*;
use deep_harness::backend::{Edit, EntryKind, Files, Grep, Partial, Search, VirtualPath, Window, suite};

use super::{Bench, Kind, on_each, run};

on_each!(
    the_public_suite_passes,
    names_and_patterns_stay_data,
    links_stay_inside,
    odd_files_are_errors_or_gaps,
    an_edit_keeps_other_bytes_and_permissions,
    a_huge_file_is_read_in_pages,
);

fn everything() -> Search {
    Search::under(VirtualPath::root())
}

async fn holding(files: &Files, grep: Grep) -> Vec<String> {
    let found = files.grep(&everything(), &grep).await.unwrap();
    found.items.iter().map(|file| file.path.to_string()).collect()
}

async fn the_public_suite_passes(kind: Kind) {
    let bench = Bench::new();
    let failures =
        suite::run(|| async { kind.backend(&tempfile::tempdir_in(&bench.workspace).unwrap().keep()).await });
    assert_eq!(failures.await, [""; 0]);
}

async fn names_and_patterns_stay_data(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    for name in
        ["$(touch made)", "`touch made`", "'; touch made; '", "\"", "-rf", "-", "*", "[a]", " %s ", "..a"]
    {
        let path = format!("/{name}/{name}");
        files.write(&path, "old").await.unwrap();
        files.edit(&path, &Edit::new("old", name)).await.unwrap();
        assert_eq!(fs::read_to_string(bench.path(&path[1..])).unwrap(), name);
        assert_eq!(files.read(&path, Window::lines(0, 1)).await.unwrap().lines, [name]);
        assert_eq!(holding(&files, Grep::literal(name).unwrap()).await, [&*path]);
        files.delete(format!("/{name}")).await.unwrap();
        assert_eq!(fs::read_dir(&bench.workspace).unwrap().count(), 0, "{name}");
    }
}

async fn links_stay_inside(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    fs::write(bench.outside.path().join("secret"), "text").unwrap();
    files.write("/real/a", "text").await.unwrap();
    for (link, target) in [("in", "real"), ("out", ".."), ("loop", "loop"), ("dangling", "../new")] {
        symlink(target, bench.path(link)).unwrap();
    }
    assert_eq!(files.resolve("/in/new/b").await.unwrap().as_str(), "/real/new/b");
    assert_eq!(files.read_text("/out/secret", 100).await.unwrap_err().kind(), Denied);
    assert_eq!(files.write("/dangling", "text").await.unwrap_err().kind(), Denied);
    assert_eq!(files.delete("/out/secret").await.unwrap_err().kind(), Denied);
    assert_eq!(files.read_text("/loop", 100).await.unwrap_err().kind(), Other);
    assert_eq!(holding(&files, Grep::regex("t.xt").unwrap()).await, ["/real/a"]);
    let links: Vec<_> =
        files.ls("/").await.unwrap().items.into_iter().filter(|entry| entry.is_link).collect();
    let kinds: Vec<_> = links.iter().map(|link| link.kind).collect();
    assert_eq!(kinds, [EntryKind::Other, EntryKind::Directory, EntryKind::Other, EntryKind::Other]);

    files.delete("/in").await.unwrap();
    assert!(bench.path("real/a").exists() && !bench.path("in").exists());
}

async fn odd_files_are_errors_or_gaps(kind: Kind) {
    let (_bench, files) = Bench::open(kind).await;
    run(&files, "mkfifo pipe; echo text | tee plain 'two\nlines' $(printf 'gbk\\304')").await;
    assert_eq!(files.read("/pipe", Window::lines(0, 1)).await.unwrap_err().kind(), SpecialFile);
    assert_eq!(files.write("/pipe", "text").await.unwrap_err().kind(), SpecialFile);
    let text = Grep::literal("text").unwrap();
    let pipe = Search::under(VirtualPath::new("/pipe").unwrap());
    assert_eq!(files.grep(&pipe, &text).await.unwrap_err().kind(), SpecialFile);
    let found = files.grep(&everything(), &text).await.unwrap();
    assert_eq!((found.items.len(), found.partial), (1, Some(Partial::Unreadable)));
}

async fn an_edit_keeps_other_bytes_and_permissions(kind: Kind) {
    let (bench, files) = Bench::open(kind).await;
    let mode = |name| fs::metadata(bench.path(name)).unwrap().permissions().mode() & 0o777;
    files.write("/a", "\u{feff}one\r\ntwo\n\r\n\n").await.unwrap();
    run(&files, "touch b c; chmod 444 c").await;
    assert_eq!(mode("a"), mode("b"));
    run(&files, "chmod 750 a").await;
    files.edit("/a", &Edit::new("two", "2")).await.unwrap();
    assert_eq!(fs::read_to_string(bench.path("a")).unwrap(), "\u{feff}one\r\n2\n\r\n\n");
    assert_eq!(mode("a"), 0o750);
    assert_eq!(files.write("/c", "text").await.unwrap_err().kind(), Denied);
}

async fn a_huge_file_is_read_in_pages(kind: Kind) {
    let (_bench, files) = Bench::open(kind).await;
    run(&files, "seq 1000000 >numbers; cp numbers huge; truncate -s 1G huge").await;
    let page = files.read("/huge", Window::lines(500, 2)).await.unwrap();
    assert_eq!((page.lines, page.total_lines), (vec!["501".to_owned(), "502".to_owned()], None));
    assert_eq!(page.next.unwrap().line, 502);
    assert_eq!(files.edit("/huge", &Edit::new("1", "2")).await.unwrap_err().kind(), TooLarge);

    let last = files.read("/numbers", Window::lines(999_999, 2)).await.unwrap();
    assert_eq!(
        (last.lines, last.next, last.total_lines),
        (vec!["1000000".to_owned()], None, Some(1_000_000))
    );
    assert_eq!(
        files.read("/numbers", Window::lines(1_000_000, 2)).await.unwrap_err().kind(),
        InvalidArgument
    );
}
