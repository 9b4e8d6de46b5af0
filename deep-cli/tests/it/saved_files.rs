//! Files as people save them: each gives what the clean file gives, or a message that names the cause.

use serde_json::{Value, json};

use crate::support::{Printed, User, assert_in_order, calls, say};

/// Every test's files are in this folder.
const FOLDER: &str = "工作 é";
const RUN: &[&str] = &["run", "Go"];
const SKILL: &str = "---\nname: 茶\ndescription: Brews thé.\n---\nSteep it.\n";
const SKILL_FILE: &str = "技能/茶/SKILL.md";
const KNOWLEDGE: &str = "skills = ['/技能']\nmemory = ['/记忆/AGENTS.md']\n";

/// As it is, with a byte order mark, with CRLF, and with blank lines.
fn in_utf8(text: &str) -> [Vec<u8>; 4] {
    let spaced = format!("\n{}", text.replace('\n', "\n\n"));
    [text.to_owned(), format!("\u{feff}{text}"), text.replace('\n', "\r\n"), spaced].map(String::into_bytes)
}

/// In both byte orders, as Windows writes it.
fn in_utf16(text: &str) -> [Vec<u8>; 2] {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [u16::to_le_bytes, u16::to_be_bytes].map(|unit| text.encode_utf16().flat_map(unit).collect())
}

fn in_every_form(text: &str) -> impl Iterator<Item = Vec<u8>> {
    in_utf8(text).into_iter().chain(in_utf16(text))
}

/// The model answers once.
fn user(files: &[(&str, &[u8])]) -> User {
    with_files(User::new([say("Done.")]), files)
}

fn with_files(user: User, files: &[(&str, &[u8])]) -> User {
    std::fs::create_dir(user.path(FOLDER)).unwrap();
    files.iter().for_each(|(name, content)| user.write(&format!("{FOLDER}/{name}"), content));
    user
}

/// Only a `.env` names the model's key.
#[track_caller]
fn exits(user: &User, code: i32, args: &[&str]) -> Printed {
    let mut command = user.command(args);
    if user.path(FOLDER).join(".env").exists() {
        command.env_remove("OPENAI_API_KEY");
    }
    Printed::of(command.current_dir(user.path(FOLDER)).output().unwrap(), code)
}

#[test]
fn agent_toml_is_the_same_in_every_form() {
    for form in in_every_form("base_prompt = 'Sois brève.'\nsystem_prompt = '你好'\n") {
        let user = user(&[("agent.toml", &form)]);
        exits(&user, 0, RUN);
        assert!(user.sent()[0].starts_with("Sois brève.\n\n你好\n"), "{form:?}");
    }
}

#[test]
fn a_prompt_on_stdin_is_the_same_in_every_form() {
    for form in in_every_form("你好, thé") {
        let user = user(&[("task.txt", &form)]);
        let task = std::fs::File::open(user.path(FOLDER).join("task.txt")).unwrap();
        Printed::of(user.command(&["run"]).stdin(task).output().unwrap(), 0);
        assert_eq!(user.sent()[1].trim(), "你好, thé");
    }
}

#[test]
fn agent_toml_names_another_encoding_and_a_key_in_another_case() {
    exits(&user(&[("agent.toml", b"base_prompt = 'br\xe8ve'")]), 2, RUN)
        .complains(&["agent.toml", "save it as UTF-8"]);
    let unmarked = &in_utf16("base_prompt = 'a'")[0][2..];
    exits(&user(&[("agent.toml", unmarked)]), 2, RUN).complains(&["agent.toml", "line 1"]);
    exits(&user(&[("agent.toml", b"System_Prompt = 'a'")]), 2, RUN)
        .complains(&["line 1", "the nearest is `system_prompt`"]);
}

#[test]
fn env_is_the_same_in_every_form() {
    for form in in_every_form("OPENAI_API_KEY=filed-key\n# clé\n") {
        let user = user(&[(".env", &form)]);
        assert!(!exits(&user, 0, RUN).stderr.contains("warning"), "{form:?}");
        assert_eq!(user.server.request_headers("authorization"), [Some("Bearer filed-key".into())]);
    }
}

#[test]
fn env_warns_once_of_a_name_in_another_case() {
    let warned = exits(&user(&[(".env", b"openai_api_key=filed-key\nothers=1")]), 0, RUN).stderr;
    assert_in_order(&warned, &[".env", "openai_api_key", "OPENAI_API_KEY"]);
    assert!(warned.matches("warning").count() == 1 && !warned.contains("filed-key"), "{warned}");
}

#[test]
fn a_skill_is_the_same_in_every_form_and_with_keys_in_any_case() {
    let capitals = SKILL.replace("name", "NAME").replace("description", "Description");
    for form in in_every_form(SKILL).chain([capitals.into_bytes()]) {
        let user = User::new([calls([("use_skill", json!({ "name": "茶" }))]), say("Done.")]);
        let user = with_files(user, &[("agent.toml", KNOWLEDGE.as_bytes()), (SKILL_FILE, &form)]);
        assert!(!exits(&user, 0, RUN).stderr.contains("* skill"), "{form:?}");
        let sent = user.sent();
        assert_in_order(&sent[0], &["- 茶: Brews thé. (/技能/茶/SKILL.md)"]);
        assert!(sent[3].ends_with("\n\nSteep it."), "{}", sent[3]);
    }
}

#[test]
fn memory_is_the_same_in_every_form() {
    for form in in_every_form("Thé, 不加糖.\n") {
        let user = user(&[("agent.toml", KNOWLEDGE.as_bytes()), ("记忆/AGENTS.md", &form)]);
        exits(&user, 0, RUN);
        assert_in_order(&user.sent()[0], &["\"/记忆/AGENTS.md\">\nThé, 不加糖.\n</memory>"]);
    }
}

#[test]
fn a_skill_or_memory_in_latin1_is_skipped_with_the_cause() {
    for file in [SKILL_FILE, "记忆/AGENTS.md"] {
        let user = user(&[("agent.toml", KNOWLEDGE.as_bytes()), (file, b"Th\xe9")]);
        assert_in_order(&exits(&user, 0, RUN).stderr, &["skipped", file, "not UTF-8"]);
    }
}

/// Elsewhere, the file system itself usually finds them.
#[cfg(target_os = "linux")]
#[test]
fn a_file_name_in_another_case_is_never_passed_over_in_silence() {
    exits(&user(&[("Agent.TOML", b"")]), 2, RUN).complains(&["Agent.TOML", "rename it to agent.toml"]);
    assert_in_order(&exits(&user(&[(".ENV", b"A=1")]), 0, RUN).stderr, &[".ENV", "rename it to .env"]);
    for (file, remedy) in [("技能/茶/skill.md", "SKILL.md"), ("记忆/Agents.md", "AGENTS.md")] {
        let user = user(&[("agent.toml", KNOWLEDGE.as_bytes()), (file, SKILL.as_bytes())]);
        assert_in_order(&exits(&user, 0, RUN).stderr, &["skipped", file, "rename it to ", remedy]);
    }
    let listed = user(&[("agent.toml", b"mcp_files = ['mcp.json']"), ("MCP.json", b"{}")]);
    exits(&listed, 2, RUN).complains(&["mcp.json", "no such file"]);
    exits(&listed, 2, &["import", "mcp.json"]).complains(&["mcp.json", "No such file"]);
}

#[cfg(unix)]
#[test]
fn the_mcp_file_is_the_same_in_every_form_and_with_keys_in_any_case() {
    let on = json!({ "command": "sh", "args": ["服务.sh"] });
    let off = json!({ "command": "sh", "args": ["服务.sh"], "disabled": true });
    let file = format!("{:#}", json!({ "mcpServers": { "on": on, "off": off } }));
    let keys = ["mcpServers", "command", "args", "disabled"];
    let capitals = keys.iter().fold(file.clone(), |file, key| file.replace(key, &key.to_uppercase()));
    for form in in_every_form(&file).chain([capitals.into_bytes()]) {
        let server = include_bytes!("../../../deep-harness/tests/it/mcp/server.sh");
        let settings = "mcp_files = ['服务.json']".as_bytes();
        let user = user(&[("agent.toml", settings), ("服务.json", &form), ("服务.sh", server)]);
        let listed = exits(&user, 0, &["tools", "--config", "agent.toml"]).stdout;
        assert!(listed.contains("on__pid") && !listed.contains("off__"), "{listed}");
    }
}

#[test]
fn an_export_is_the_same_in_every_form_and_refused_with_keys_in_another_case() {
    let author = user(&[]);
    exits(&author, 0, &["run", "--thread", "t", "你好"]);
    let export = exits(&author, 0, &["export", "--thread", "t"]).stdout;
    let shown = |user: &User| -> Value { exits(user, 0, &["show", "--thread", "t", "--json"]).json() };
    for form in in_every_form(&export) {
        let user = user(&[("导出.JSONL", &form)]);
        exits(&user, 0, &["import", "导出.JSONL"]);
        assert_eq!(shown(&user), shown(&author));
    }
    exits(&user(&[("t.jsonl", export.to_uppercase().as_bytes())]), 2, &["import", "t.jsonl"])
        .complains(&["t.jsonl", "not a Deepgraph export"]);
}
