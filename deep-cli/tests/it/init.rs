use crate::support::*;

/// The file with the settings of the chosen paragraphs turned on.
fn turned_on(file: &str, is_chosen: impl Fn(usize) -> bool) -> String {
    let lines = file.split("\n\n").enumerate().flat_map(|(index, paragraph)| {
        let is_on = is_chosen(index);
        let setting = move |line: &'_ str| {
            line.strip_prefix('#').filter(|rest| is_on && !rest.starts_with(' ')).map(str::to_owned)
        };
        paragraph.lines().map(move |line| setting(line).unwrap_or_else(|| line.to_owned()) + "\n")
    });
    lines.collect()
}

#[test]
fn the_file_loads_as_it_is_and_with_each_setting_turned_on() {
    let user = User::new([]);
    user.exits(0, &["init"]);
    let file = user.read("agent.toml").unwrap();
    let mut variants: Vec<_> =
        (0..file.split("\n\n").count()).map(|only| turned_on(&file, |index| index == only)).collect();
    variants.push(turned_on(&file, |_| true));
    assert!(variants.last().unwrap().contains("\n[[subagents]]\nname = "));
    for variant in variants {
        user.write("agent.toml", &variant);
        user.exits(0, &["trust"]);
        // A chat builds the whole agent before it reads a line. The MCP server's absence is only a warning.
        let output = user.command(&["chat"]).env("TAVILY_API_KEY", "unused").output().unwrap();
        assert!(output.status.success(), "{}\n{variant}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn the_file_makes_changes_wait_and_is_never_overwritten() {
    let user = User::new([calls([write_file("/a", "x")])]);
    user.exits(0, &["init"]);
    user.exits(3, &["run", "Go"]);
    user.write("agent.toml", "# mine");
    user.exits(2, &["init"]).complains(&["agent.toml exists already"]);
    assert_eq!(user.read("agent.toml").unwrap(), "# mine");
    user.exits(2, &["init", "--workspace", "nowhere"]).complains(&["nowhere"]);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let user = User::new([]);
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = user.exits(0, &["completions", shell]).stdout;
        assert!(["resume", "decisions", "no-history"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
