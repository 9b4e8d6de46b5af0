//! How files are split into requirements.

use crate::support::{Desk, assert_has, report_on, run};

#[track_caller]
fn assert_reads(file: &str, expected: &[&str]) {
    let report = report_on(file);
    assert_eq!(report.lines().filter_map(|line| line.strip_prefix("## ")).collect::<Vec<_>>(), expected);
}

#[test]
fn lists() {
    assert_reads(
        "# Shop\n\nOur plans.\n\n- Dark mode\n  - also in emails\n- Wish lists",
        &["#1 Dark mode", "#2 Wish lists"],
    );
    assert_reads("Wanted:\n\n1. **FR-1**: Dark mode\n2. Wish lists", &["FR-1 Dark mode", "#2 Wish lists"]);
    assert_reads(
        "一、支持深色模式\n二、支持收藏\n（3）支持分享",
        &["#1 支持深色模式", "#2 支持收藏", "#3 支持分享"],
    );
    assert_reads("An export must have:\n\n- names\n- dates", &["#1 An export must have:"]);
}

#[test]
fn tables() {
    let table = "| No | Need | Id |\n|--|--|--|\n| 1 | Dark mode | UI-7 |\n| 2 | Wish lists | |";
    assert_reads(table, &["UI-7 Dark mode", "#2 Wish lists"]);
}

#[test]
fn sections() {
    let file = "# Shop\n## Background\nWe sell hats.\n## Features\n### Search\nBy size.\n\nBy colour.\n### Wish lists";
    assert_reads(file, &["#1 Search", "#2 Wish lists"]);
    assert_reads(
        "# REQ-1 Search\nREQ-1 is new.\n## Tests\n- by size\n# REQ-2 Cart",
        &["REQ-1 Search", "REQ-2 Cart"],
    );
}

#[test]
fn plain_text() {
    assert_reads(
        "Users can pay\nby card.\n\nAES-256 protects it.",
        &["#1 Users can pay by card.", "#2 AES-256 protects it."],
    );
    assert_reads("Users can pay.\nAdmins can refund.", &["#1 Users can pay.", "#2 Admins can refund."]);
    assert_reads(
        "REQ-1 Search\nBy size.\nREQ-2: cart\n需求3：收藏",
        &["REQ-1 Search", "REQ-2 cart", "需求3 收藏"],
    );
}

#[test]
fn numbered_sections_in_plain_text() {
    let file = "1. Introduction\n\nIt will replace the phone.\n\n2. Functional requirements\n\n\
                2.1 Patients can book\n    online.\n2.2 Staff can cancel.";
    assert_reads(file, &["#1 Patients can book online.", "#2 Staff can cancel."]);
    assert_reads("1. Search\n\nBy size.\n\n2. Cart\n\nKept for a week.", &["#1 Search", "#2 Cart"]);
}

#[test]
fn only_a_section_named_as_background_is_left_out() {
    assert_reads("## 1. 背景\n公司需要商城。\n## Order history\nShows past orders.", &["#1 Order history"]);
}

#[test]
fn a_repeated_id_warns_and_loses_nothing() {
    let desk = Desk::new();
    let ran = run(&mut desk.on("- REQ-1 Search\n- REQ-1 Cart")).succeeded();
    assert_has(&ran.stderr, &["warning: the id REQ-1 is used again"]);
    assert_has(&desk.report(), &["## REQ-1 Search", "## REQ-1 (2) Cart"]);
}

#[test]
fn many_requirements_stay_in_order() {
    let titles: Vec<_> =
        (1..=120).map(|number| format!("REQ-{number} Users can open page {number}")).collect();
    assert_reads(&titles.join("\n"), &titles.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn byte_order_marks_and_line_endings_change_nothing() {
    let sample = include_str!("../../requirements/samples/requirements.zh.md");
    let windows = format!("\u{feff}{}", sample.lines().collect::<Vec<_>>().join("\r\n"));
    let expected = report_on(sample);
    assert_eq!(report_on(&windows), expected);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(report_on(windows.encode_utf16().flat_map(unit).collect::<Vec<_>>()), expected);
    }
}

#[test]
fn blank_lines_and_the_file_s_name_change_nothing() {
    let sample = include_str!("../../requirements/samples/requirements.md");
    let (desk, name) = (Desk::new(), "需求 É.MD");
    std::fs::write(desk.path(name), format!("\n\n{}\n\n", sample.replace("\n\n", "\n \n\n"))).unwrap();
    run(desk.on_sample().arg(name)).succeeded();
    assert_eq!(desk.report(), report_on(sample));
}

#[test]
fn an_id_may_be_in_any_case() {
    let titles = ["req-1 Users can log in", "Req-2 Users can log out"];
    assert_reads(&titles.join("\n"), &titles);
}
