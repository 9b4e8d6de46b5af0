//! The form of `.env`. The usual crates replace `${NAME}` with the process's variables, which would let a file
//! put a key into a URL; here `$` is an ordinary character.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Variables {
    pub values: BTreeMap<String, String>,
    /// These never quote the file, which holds keys.
    pub faults: Vec<String>,
}

pub(super) fn read(path: &Path) -> Variables {
    // A folder of this name is usually a Python environment.
    if !path.is_file() {
        return Variables::default();
    }
    let mut bytes = Vec::new();
    let fault = match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= MAX_BYTES => return parse(&decode(&bytes)),
        Ok(_) => "it is larger than 1 MiB, and is ignored".to_owned(),
        Err(error) => format!("it is ignored: {error}"),
    };
    Variables { faults: vec![fault], ..Variables::default() }
}

/// A byte order mark is honoured, since Windows PowerShell writes UTF-16.
fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

fn parse(text: &str) -> Variables {
    let (mut values, mut bad_lines, mut rest, mut number) = (BTreeMap::new(), Vec::new(), text, 1);
    while !rest.is_empty() {
        let (line, mut after) = rest.split_once('\n').unwrap_or((rest, ""));
        if !is_blank(line) {
            match assignment(rest, line) {
                Some((name, value, following)) => {
                    values.insert(name.to_owned(), value);
                    after = following;
                }
                None => bad_lines.push(number),
            }
        }
        number += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    // An empty value is a template's placeholder.
    values.retain(|_, value: &mut String| !value.is_empty());
    let fault = bad_lines.first().map(|first| match bad_lines.len() - 1 {
        0 => format!("line {first} is not NAME=value, and is ignored"),
        more => format!("line {first} and {more} more are not NAME=value, and are ignored"),
    });
    Variables { values, faults: fault.into_iter().collect() }
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// The name and value that `text` starts with, and the lines after them. `line` is its first line.
fn assignment<'a>(text: &'a str, line: &'a str) -> Option<(&'a str, String, &'a str)> {
    let (name, raw) = line.split_once('=')?;
    let name = match name.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        return None;
    }
    let from_value = &text[line.len() - raw.trim_start().len()..];
    let Some(quote) = from_value.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let comment = raw.match_indices('#').find(|(at, _)| raw[..*at].ends_with(char::is_whitespace));
        let value = comment.map_or(raw, |(at, _)| &raw[..at]).trim();
        return Some((name, value.to_owned(), text.get(line.len() + 1..).unwrap_or_default()));
    };
    let (mut value, mut chars) = (String::new(), from_value[1..].chars());
    loop {
        match chars.next()? {
            c if c == quote => break,
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                c @ ('"' | '\\' | '$') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
    let (tail, after) = chars.as_str().split_once('\n').unwrap_or((chars.as_str(), ""));
    is_blank(tail).then_some((name, value, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<String> {
        parse(text).values.iter().map(|(name, value)| format!("{name}={value}")).collect()
    }

    #[test]
    fn values_are_read_as_the_usual_tools_read_them() {
        let text = "# note\n\n export A = 1 # note\nB=x#y=z\nC='a \\n # b' # c\nD=\"a\\n\\\"\nb\"\nE=\nF= # none\n\
                    G=old\nG=${HOME}";
        assert_eq!(pairs(text), ["A=1", "B=x#y=z", "C=a \\n # b", "D=a\n\"\nb", "G=${HOME}"]);
        assert!(parse(text).faults.is_empty());
    }

    #[test]
    fn a_bad_line_costs_only_itself_and_is_not_quoted() {
        let text = "A='1\n2'\nsk-secret\nB=\"open\nC=3\n";
        assert_eq!(pairs(text), ["A=1\n2", "C=3"]);
        assert_eq!(parse(text).faults, ["line 3 and 1 more are not NAME=value, and are ignored"]);
    }

    #[test]
    fn any_editor_may_have_saved_it() {
        let text = "\u{feff}A=你\r\nB=2\r";
        let utf16 =
            |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in [text.into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
            assert_eq!(pairs(&decode(&bytes)), ["A=你", "B=2"]);
        }
    }
}
