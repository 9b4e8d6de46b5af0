//! Paths, pages and edits, apart from any backend.

use deep_harness::backend::{BackendErrorKind, Edit, Grep, Position, Search, VirtualPath, Window};

#[test]
fn a_path_is_normalised_or_clearly_refused() {
    for (given, normal) in [("", "/"), ("a/./b//", "/a/b"), ("/a..b/...", "/a..b/..."), ("/~$x", "/~$x")] {
        assert_eq!(VirtualPath::new(given).unwrap().as_str(), normal);
    }
    let long = "你".repeat(2000);
    for (given, why) in [
        ("/a/../b", "`..`"),
        ("~/a", "`~`"),
        (r"C:\proj\a.txt", "drive letter"),
        ("c:/a", "drive letter"),
        (r"a\b", "backslash"),
        ("/a\0", "control"),
        (&long, "too long"),
    ] {
        let error = VirtualPath::new(given).unwrap_err().to_string();
        assert!(error.contains(why) && error.len() < 400, "{error}");
    }
    assert!(serde_json::from_str::<VirtualPath>(r#""/..""#).is_err());
}

#[test]
fn an_edit_takes_the_line_endings_that_it_finds() {
    for (before, old, new, after) in [
        ("a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n"),
        ("a\r\nb", "b", "b\nx", "a\r\nb\r\nx"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\r\nb\nc\r\n", "b", "b\nx", "a\r\nb\nx\nc\r\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "A\nB\nC", "A\r\nB\nC\r\n"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("a\nb\n", "a\r\nb", "x", "x\n"),
        ("a\r\r\n你\r\n", "你\n", "好\n", "a\r\r\n好\r\n"),
        ("x\r\nx\nx", "x", "1\n2", "1\r\n2\r\n1\n2\n1\n2"),
    ] {
        let (edited, _) = Edit::new(old, new).replace_all(true).apply(before.as_bytes()).unwrap();
        assert_eq!(edited, after.as_bytes(), "{before:?}: {old:?}");
    }
}

#[test]
fn an_edit_cannot_grow_without_bound() {
    let edit = Edit::new("a", "b".repeat(1 << 20)).replace_all(true);
    assert_eq!(edit.apply(&[b'a'; 1 << 20]).unwrap_err().kind(), BackendErrorKind::TooLarge);
}

#[test]
fn pages_of_any_size_add_up_to_the_file() {
    let content = "\u{feff}ab\r\n\n你好🚧 and more\r\n\r\nexactly\nend";
    for (max_lines, max_bytes) in (1..4).flat_map(|lines| (0..60).map(move |bytes| (lines, bytes))) {
        let (mut seen, mut start) = (String::new(), Some(Position::default()));
        while let Some(at) = start {
            let window = Window::lines(0, max_lines).starting_at(at).with_max_bytes(max_bytes);
            let page = window.read(content.as_bytes()).unwrap();
            assert!(page.next != start && page.total_lines == Some(6), "{window:?}: {page:?}");
            start = page.next;
            seen += &page.lines.join("\n");
            seen += if start.is_some_and(|next| next.byte == 0) { "\n" } else { "" };
        }
        assert_eq!(seen, "ab\n\n你好🚧 and more\n\nexactly\nend", "{max_lines} lines, {max_bytes} bytes");
    }
    for byte in [1, 4, 99] {
        let window = Window::lines(0, 1).starting_at(Position::new(0, byte));
        assert_eq!(window.read("你\nab".as_bytes()).unwrap_err().kind(), BackendErrorKind::InvalidArgument);
    }
}

#[test]
fn a_long_matching_line_is_cut_around_the_match() {
    let line = format!("{0}needle{0}", "你".repeat(1000));
    let grep = Grep::literal("needle").unwrap().with_max_line_bytes(20);
    assert_eq!(grep.match_line(1, line.as_bytes()).unwrap().text, "…你你needle你你…");
}

#[test]
fn a_bad_pattern_is_an_error() {
    let nested = "{a,".repeat(255) + &"}".repeat(255);
    for glob in ["", "../*", "[a", "{a", &nested] {
        assert!(Search::under(VirtualPath::root()).matching(glob).is_err(), "{glob}");
    }
    for regex in ["", "(", "a\nb", "(a{1000}){1000}"] {
        assert!(Grep::regex(regex).is_err(), "{regex}");
    }
}
