use deep_harness::middleware::{Pii, PiiKind, PiiRule, PiiStrategy};
use deep_harness::{Agent, Origin, Scrubber};
use deep_models::ScriptedModel;

use super::{all_kinds, scrub};

/// A kind, a value and its mask.
pub(super) const VALUES: &[(PiiKind, &str, &str)] = &[
    (PiiKind::Email, "Ann.Lee+x@mail.example.com", "Ann.Lee+x@****.com"),
    (PiiKind::Email, "ann＠example．com", "ann@****.com"),
    (PiiKind::Email, "o'brien@example.ie", "o'brien@****.ie"),
    (PiiKind::Email, "D’Arcy@example.com", "D’Arcy@****.com"),
    (PiiKind::Email, "josé@example.es", "josé@****.es"),
    (PiiKind::Email, "Zoe\u{308}.Müller@bücher.de", "Zoe\u{308}.Müller@****.de"),
    (PiiKind::Email, "иван@пример.рф", "иван@****.рф"),
    (PiiKind::CreditCard, "4111 1111 1111 1111", "**** **** **** 1111"),
    (PiiKind::CreditCard, "3782-822463-10005", "****-******-*0005"),
    (PiiKind::CreditCard, "6200000000000005", "************0005"),
    (PiiKind::Ip, "192.0.2.44", "***.*.*.44"),
    (PiiKind::Ip, "2001:db8::8a2e:7334", "****:***::****:7334"),
    (PiiKind::Ip, "::ffff:192.0.2.44", "::****:***.*.*.44"),
    (PiiKind::MacAddress, "00:1A:2b:3C:4d:5E", "**:**:**:**:**:5E"),
    (PiiKind::MacAddress, "001a.2b3c.4d5e", "****.****.**5e"),
    (PiiKind::Url, "https://example.com/a_(b)?c=1", "[MASKED_URL]"),
    (PiiKind::Url, "www.example.com", "[MASKED_URL]"),
    (PiiKind::Phone, "13812345678", "*******5678"),
    (PiiKind::Phone, "１３８１２３４５６７８", "*******5678"),
    (PiiKind::Phone, "+86 138 1234 5678", "+** *** **** 5678"),
    (PiiKind::Phone, "+44 (0) 20 7946 0958", "+** (*) ** **** 0958"),
    (PiiKind::Phone, "(415) 555-0132", "(***) ***-0132"),
    (PiiKind::ChineseId, "11010519491231002X", "**************002X"),
    (PiiKind::ChineseId, "440524188001010014", "**************0014"),
    (PiiKind::UsSsn, "078-05-1120", "***-**-1120"),
];

#[test]
fn each_kind_is_found_in_prose_next_to_chinese_and_in_json() {
    let settings = [
        ("", ""),
        ("It is ", ". Next"),
        ("号码是", "谢谢"),
        ("（", "），"),
        ("[a](", ")"),
        (r#"{"a":"\n"#, r#"\n"}"#),
        (r"\u4e2d", r"\u4e2d"),
        ("id: ", ", 12"),
        ("to '", "'"),
        ("‘", "’"),
    ];
    for (kind, value, _) in VALUES {
        for (before, after) in settings {
            let expected = format!("{before}[REDACTED_{}]{after}", kind.name().to_uppercase());
            assert_eq!(scrub(&Pii::new([*kind]), &format!("{before}{value}{after}")), expected, "{value}");
        }
    }
}

#[test]
fn a_mask_keeps_a_part_and_no_replacement_is_scrubbed_again() {
    for (kind, value, masked) in VALUES {
        assert_eq!(scrub(&Pii::new([PiiRule::new(*kind).with_strategy(PiiStrategy::Mask)]), value), *masked);
        for pii in [PiiStrategy::Redact, PiiStrategy::Mask, PiiStrategy::Hash].map(all_kinds) {
            let once = scrub(&pii, value);
            assert_eq!(scrub(&pii, &once), once);
        }
    }
}

#[test]
fn a_wide_pattern_does_not_match_its_own_labels() {
    for strategy in [PiiStrategy::Redact, PiiStrategy::Hash] {
        let pii = Pii::new([PiiRule::regex("code", "[A-Za-z0-9]{4,}").with_strategy(strategy)]);
        let once = scrub(&pii, "[ABCD] 和 <code_hash:secret>");
        assert!(!once.contains("ABCD") && !once.contains("secret"), "{once}");
        assert_eq!(scrub(&pii, &once), once);
    }
}

#[test]
fn lookalikes_stay() {
    let texts = [
        "1234 5678 9012 3456 and 4111 1111 1111 1112",
        "0.4111111111111111",
        "256.1.1.1, 1.2.3.4.5 and v1.2.3",
        "std::fs::read, Face::add, f64::E, a[::2], a[1::2] at 12:30:45",
        "110105194912310021 and 11010519491331002X",
        "12812345678, 138123456789, 1766675812000 and ab13812345678cd",
        "000-12-3456, 900-12-3456, 123-00-4567 and 2026-12-25T15:16:52+08:00",
        "lodash@4.17.21 and @scope/name",
    ];
    texts.into_iter().for_each(|text| assert_eq!(scrub(&all_kinds(PiiStrategy::Redact), text), text));
}

#[test]
fn a_value_is_found_among_other_digits() {
    let cases = [
        ("2026 4111 1111 1111 1111 123", "2026 [REDACTED_CREDIT_CARD] 123"),
        ("13812345678 13912345678", "[REDACTED_PHONE] [REDACTED_PHONE]"),
        ("1.13812345678", "1.[REDACTED_PHONE]"),
        ("ip:192.0.2.44:8080 [2001:db8::1]:80", "ip:[REDACTED_IP]:8080 [[REDACTED_IP]]:80"),
        ("from:2001:db8::1: refused", "from:[REDACTED_IP]: refused"),
    ];
    cases
        .into_iter()
        .for_each(|(text, clean)| assert_eq!(scrub(&all_kinds(PiiStrategy::Redact), text), clean));
}

#[test]
fn a_mask_never_shows_what_another_rule_hides() {
    let email = PiiRule::new(PiiKind::Email).with_strategy(PiiStrategy::Mask);
    assert_eq!(scrub(&Pii::new([email]).with_rule(PiiKind::Phone), "13812345678@qq.com"), "[REDACTED_EMAIL]");
    assert_eq!(scrub(&all_kinds(PiiStrategy::Mask), "13812345678@qq.com"), "[REDACTED_EMAIL]");
}

#[test]
fn a_hash_is_of_the_value_and_the_key() {
    let pii = Pii::new([PiiRule::regex("word", "ab[cd]").with_strategy(PiiStrategy::Hash)]);
    // The start of the well-known SHA-256 of "abc".
    assert_eq!(scrub(&pii, "abc abc"), "<word_hash:ba7816bf> <word_hash:ba7816bf>");
    assert_ne!(scrub(&pii, "abd"), scrub(&pii, "abc"));
    assert_ne!(scrub(&pii.clone().with_hash_key("k"), "abc"), scrub(&pii, "abc"));
}

#[test]
fn custom_rules_work_and_bad_ones_are_errors() {
    let name = PiiRule::function("name", |text| {
        text.match_indices("张三").map(|(at, it)| at..at + it.len()).collect()
    });
    let key = PiiRule::regex("key", "(sk-[a-z]+)?").with_strategy(PiiStrategy::Mask);
    assert_eq!(scrub(&Pii::new([name, key]), "我是张三 sk-abcdefgh"), "我是[REDACTED_NAME] *******efgh");

    let astray = Pii::new([PiiRule::function("astray", |text| vec![1..text.len(), 0..0])]);
    assert!(astray.scrub("张", Origin::Input).unwrap_err().to_string().contains("inside a character"));
    let nowhere =
        PiiRule::new(PiiKind::Ip).apply_to_input(false).apply_to_output(false).apply_to_tool_results(false);
    let bad = Pii::new([PiiRule::regex("open", "("), nowhere]);
    let error = Agent::builder(ScriptedModel::new([])).middleware(bad).build().unwrap_err();
    assert!(
        error.mistakes()[0].contains("unclosed group") && error.mistakes()[1].contains("applies to nothing")
    );
}
