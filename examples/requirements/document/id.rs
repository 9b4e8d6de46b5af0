//! The ways in which people number requirements.

/// These need no hyphen before their number.
const USUAL_PREFIXES: [&str; 8] = ["REQ", "R", "FR", "NFR", "BR", "US", "UC", "需求"];
/// `AES-256 must be used` has no id.
const STANDARDS: [&str; 10] = ["AES", "RSA", "SHA", "TLS", "UTF", "ISO", "RFC", "SOC", "GPT", "COVID"];

/// Parts a leading id, such as `REQ-001:`, `[FR-2.1]` or `需求3`, from the rest.
pub(super) fn split_id(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(['[', '(', '【', '（']);
    let is_part = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let rest = text.strip_prefix("需求").unwrap_or(text).trim_start_matches(is_part);
    let id = text[..text.len() - rest.len()].trim_end_matches(['.', '-']);

    let prefix = &id[..id.find(|c: char| c.is_ascii_digit())?];
    let word = prefix.trim_end_matches(['-', '_']);
    let is_usual = USUAL_PREFIXES.iter().any(|usual| usual.eq_ignore_ascii_case(word));
    let is_code = word.len() < prefix.len()
        && word.starts_with(|c: char| c.is_ascii_uppercase())
        && !word.contains(char::is_lowercase)
        && !STANDARDS.contains(&word);
    let is_separator = |c: char| c.is_whitespace() || "])】）:：、-–—|".contains(c);
    (is_usual || is_code).then(|| (id, rest.trim_start_matches(is_separator)))
}

/// The text after a list marker that Markdown does not know, such as `•`, `(1)`, `1.2` or `一、`.
pub(super) fn strip_marker(line: &str) -> Option<&str> {
    if let Some(rest) = line.strip_prefix(['•', '·', '●', '▪', '–']) {
        return Some(rest.trim_start());
    }
    let is_digit = |c: char| c.is_ascii_digit() || "一二三四五六七八九十".contains(c);
    let number = line.trim_start_matches(['(', '（']).strip_prefix(is_digit)?.trim_start_matches(is_digit);
    let rest = number.strip_prefix(['、', ')', '）', '．', '.'])?;
    if !number.starts_with('.') || !rest.starts_with(is_digit) {
        return Some(rest.trim_start());
    }
    // `1.2 Export` is numbered, and `99.9% uptime` and `2.5 seconds` are not.
    let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').strip_prefix(' ')?;
    (!rest.starts_with(char::is_lowercase)).then_some(rest)
}
