//! What a call would do, for the person who decides on it. Hidden characters are spelled out, never dropped.

use deep_harness::backend::Edit;
use diffy::Line;
use serde_json::{Map, Value};

use crate::terminal::{Style, exact_json, visible};

/// Comparing texts with more changed lines than this takes seconds.
const MOST_COMPARED: usize = 5_000;

#[derive(Default)]
pub(super) struct Preview {
    pub rows: Vec<(Style, String)>,
    /// The file's text after the call.
    pub outcome: Option<String>,
    /// Whether it is a diff, of which a screenful will do at first. A command is always shown whole.
    pub is_diff: bool,
}

/// The file that a call changes, if it is one that has a diff.
pub(super) fn changed_file<'a>(tool: &str, arguments: &'a Value) -> Option<&'a str> {
    arguments.get("file_path").filter(|_| matches!(tool, "write_file" | "edit_file"))?.as_str()
}

/// The argument that holds a call's substance.
pub(super) fn main_argument(tool: &str) -> Option<&'static str> {
    match tool {
        "execute" => Some("command"),
        "write_file" => Some("content"),
        "edit_file" => Some("new_string"),
        _ => None,
    }
}

impl Preview {
    /// `before` is the text of the [`changed_file`], or why that cannot be read.
    pub(super) fn new(tool: &str, arguments: &Value, before: Option<Result<Option<String>, String>>) -> Self {
        let mut preview = Self::default();
        let text = |key| arguments.get(key).and_then(Value::as_str);
        let shown: &[&str] = match (tool, main_argument(tool).and_then(text), before, text("old_string")) {
            ("execute", Some(command), ..) => {
                let marks = ["$ "].into_iter().chain(std::iter::repeat("  "));
                marks.zip(command.split('\n')).for_each(|(mark, line)| preview.row(Style::Cyan, mark, line));
                &["command"]
            }
            ("write_file", Some(content), Some(before), _) => {
                preview.write(before, content);
                &["file_path", "content"]
            }
            ("edit_file", Some(new), Some(before), Some(old)) => {
                preview.edit(before, old, new, arguments.get("replace_all") == Some(&Value::Bool(true)));
                &["file_path", "old_string", "new_string"]
            }
            _ => &[],
        };
        let others = arguments
            .as_object()
            .into_iter()
            .flat_map(Map::iter)
            .filter(|(key, _)| !shown.contains(&key.as_str()));
        for (key, value) in others {
            preview.row(Style::Plain, "", &format!("{}: {}", key.escape_debug(), exact_json(value)));
        }
        preview
    }

    fn write(&mut self, before: Result<Option<String>, String>, content: &str) {
        match &before {
            Ok(Some(_)) => {}
            Ok(None) => self.row(Style::Dim, "", "A new file."),
            Err(why) => {
                self.row(Style::Yellow, "", &format!("It replaces a file that cannot be shown: {why}"))
            }
        }
        let old = before.as_ref().ok().and_then(Option::as_deref);
        if old == Some(content) {
            self.row(Style::Dim, "", "The file has this text already.");
        }
        self.diff(old.unwrap_or_default(), content);
        self.outcome = Some(content.to_owned());
    }

    fn edit(&mut self, before: Result<Option<String>, String>, old: &str, new: &str, is_all: bool) {
        let edited = before.and_then(|text| {
            let text = text.ok_or("there is no such file")?;
            let edited = Edit::new(old, new).replace_all(is_all).apply(text.as_bytes());
            let (after, _) = edited.map_err(|error| error.to_string())?;
            Ok((String::from_utf8_lossy(&after).into_owned(), text))
        });
        match edited {
            Ok((after, before)) => {
                self.diff(&before, &after);
                self.outcome = Some(after);
            }
            Err(why) => {
                self.row(Style::Yellow, "", &format!("The edit cannot be shown in its file: {why}"));
                self.replacement(old, new);
            }
        }
    }

    fn diff(&mut self, old: &str, new: &str) {
        self.is_diff = true;
        let (old_lines, new_lines) = (old.lines().count(), new.lines().count());
        let same_start = old.lines().zip(new.lines()).take_while(|(a, b)| a == b).count();
        let same_end = old.lines().rev().zip(new.lines().rev()).take_while(|(a, b)| a == b).count();
        if old_lines.max(new_lines).saturating_sub(same_start + same_end) > MOST_COMPARED {
            return self.replacement(old, new);
        }
        // Line endings are noise unless they change.
        let hides_cr = old.contains("\r\n") && new.contains("\r\n");
        for hunk in diffy::create_patch(old, new).hunks() {
            if !old.is_empty() {
                self.row(Style::Dim, "", &format!("@@ -{} +{} @@", hunk.old_range(), hunk.new_range()));
            }
            for line in hunk.lines() {
                let (style, mark, text) = match *line {
                    Line::Context(text) => (Style::Dim, " ", text),
                    Line::Delete(text) => (Style::Red, "-", text),
                    Line::Insert(text) => (Style::Green, "+", text),
                };
                let bare = text.strip_suffix("\r\n").filter(|_| hides_cr).or_else(|| text.strip_suffix('\n'));
                self.row(style, mark, bare.unwrap_or(text));
                if bare.is_none() && !old.is_empty() && old.ends_with('\n') != new.ends_with('\n') {
                    self.row(Style::Dim, "\\ ", "No newline at the end");
                }
            }
        }
    }

    /// All of the new text, before all of the old.
    fn replacement(&mut self, old: &str, new: &str) {
        new.split_terminator('\n').for_each(|line| self.row(Style::Green, "+", line));
        old.split_terminator('\n').for_each(|line| self.row(Style::Red, "-", line));
    }

    fn row(&mut self, style: Style, mark: &str, text: &str) {
        self.rows.push((style, format!("{mark}{}", visible(text).replace('\n', "\\n"))));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rows(tool: &str, arguments: Value, before: &str) -> Vec<String> {
        let preview = Preview::new(tool, &arguments, Some(Ok(Some(before.to_owned()))));
        preview.rows.into_iter().map(|(_, row)| row).collect()
    }

    #[test]
    fn line_endings_show_only_when_they_change() {
        let edit = json!({ "file_path": "/a", "old_string": "b\n", "new_string": "c\n" });
        assert_eq!(rows("edit_file", edit, "a\r\nb\r\n"), ["@@ -1,2 +1,2 @@", " a", "-b", "+c"]);
        let write = |content| json!({ "file_path": "/a", "content": content });
        assert_eq!(rows("write_file", write("a\n"), "a\r\n")[1..], ["-a\\r", "+a"]);
        assert_eq!(rows("write_file", write("a"), "a\n")[1..], ["-a", "+a", "\\ No newline at the end"]);
    }

    #[test]
    fn an_edit_that_does_not_apply_says_so() {
        let shown =
            rows("edit_file", json!({ "file_path": "/a", "old_string": "x", "new_string": "y" }), "a");
        assert!(shown[0].starts_with("The edit cannot be shown"));
        assert_eq!(shown[1..], ["+y", "-x"]);
    }

    #[test]
    fn no_argument_goes_unseen() {
        let command = json!({ "command": "ls\nrm x\r\x1b[Kls", "timeout": 5 });
        assert_eq!(rows("execute", command, ""), ["$ ls", "  rm x\\r\\u{1b}[Kls", "timeout: 5"]);
        assert_eq!(rows("write_file", json!({ "content": 1 }), ""), ["content: 1"]);
    }
}
