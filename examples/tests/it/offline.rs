use crate::support::{Desk, assert_has, report_on, run};

#[test]
fn the_sample_is_reviewed_saved_and_forked() {
    let desk = Desk::new();
    let ran = run(&mut desk.on_sample()).succeeded();
    assert_eq!(ran.stderr, "");
    assert_has(&ran.stdout, &["runs offline", "write_todos", "task [REQ-002]", "REQ-001 › security: "]);
    assert_has(&ran.stdout, &["write_file /analysis/3.md", "read_file /analysis/3.md", "no terminal"]);

    let (before, after) = ran.stdout.split_once("Forking from").unwrap();
    assert_eq!(before.matches("› triage").count(), 3);
    assert!(!after.contains('›'), "{after}");
    assert_has(after, &["analyses run: 3 (", "analyses run: 0 (0 tasks)", "report-fork.md"]);

    let report = desk.report();
    assert_has(&report, &["| REQ-002 Asynchronous export of orders | high |", "### Open questions"]);
    assert_has(&report, &["A login code that never expires", "exhaust memory", "append-only", "“fast”"]);
    assert!(!report.contains("no retention period"), "REQ-003 has one");
    assert_eq!(desk.read("report-fork.md"), Some(report));
}

#[test]
fn a_second_run_on_another_file_writes_another_report() {
    let desk = Desk::new();
    run(&mut desk.on_sample()).succeeded();
    run(&mut desk.on("Customers can request a refund to their credit card.")).succeeded();
    assert_has(&desk.report(), &["idempotency key", "PCI DSS", "**Actors:** customer"]);
    assert!(!desk.report().contains("REQ-001"));
}

#[test]
fn the_chinese_sample_has_the_same_risks_in_chinese() {
    let english = report_on(include_str!("../../requirements/samples/requirements.md"));
    let chinese = report_on(include_str!("../../requirements/samples/requirements.zh.md"));
    assert_has(&chinese, &["| REQ-002 订单异步导出 | 高 |", "登录二维码没有有效期", "**角色：** 员工"]);
    assert_eq!(chinese.matches("建议：").count(), english.matches("Remedy:").count());
}

#[test]
fn a_risk_goes_once_the_text_deals_with_it() {
    let has_risk = |text| report_on(text).contains("stored safely");
    assert!(has_risk("Users must set a password."));
    assert!(has_risk("Users must set a password. It is not hashed."));
    assert!(!has_risk("Users must set a password. It is hashed with Argon2."));
}

#[test]
fn facts_are_found_without_the_word_must() {
    let report = report_on("As a receptionist, I want alerts. The system sends one within 5 minutes.");
    assert_has(
        &report,
        &["receptionist; system", "alerts; The system sends one", "**Constraints:** within 5 minutes"],
    );
}

#[test]
fn questions_are_looked_up_and_small_talk_is_not_analysed() {
    let report =
        report_on("Hello, how are you?\n\nWhat is the policy on passwords?\n\n你好！\n\n密码有什么要求？");
    assert_has(&report, &["This is small talk", "salted, slow hashes", "这是寒暄", "加盐慢哈希"]);
    assert!(!report.contains("**Impact:**"), "{report}");
    assert_has(&report_on("Hi, users must be able to say thanks."), &["**Impact:**"]);
}

#[test]
fn the_flags_decide_the_approval_and_the_folder() {
    let desk = Desk::new();
    let rejected = run(desk.on_sample().args(["--approval", "reject"])).succeeded();
    assert_has(&rejected.stdout, &["Rejected as --approval says", "No report was written"]);
    assert_eq!(desk.read("report.md"), None);

    let approved = run(desk.on_sample().args(["--approval", "approve", "--out", "a/b"])).succeeded();
    assert_has(&approved.stdout, &["Approved as --approval says"]);
    assert!(
        ["report.md", "report-fork.md", "runs.db"].iter().all(|name| desk.path("a/b").join(name).is_file())
    );
}

#[test]
fn text_from_the_file_stays_text() {
    let desk = Desk::new();
    let ran =
        run(&mut desk.on("REQ-1: Users \x1b[2Jmust\x1b]0;x\x07 see \u{9b}a | b &#27;[1m <script> tag."))
            .succeeded();
    assert_has(&desk.report(), &[r"Users must see a \| b", r"\<script>"]);
    assert!(!(ran.stdout + &desk.report()).contains(['\x1b', '\x07', '\u{9b}']));
}
