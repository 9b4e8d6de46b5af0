//! The settings that shape what is sent and kept: PII rules, the response format, the tool selector and context editing.

use serde_json::json;

use crate::support::*;

const COUNT: &str =
    "schema = { type = 'object', properties = { n = { type = 'integer', minimum = 1 } }, required = ['n'] }";

#[test]
fn personal_data_reaches_no_request_output_or_file() {
    let user = User::new([calls([read_file("/people.txt")]), say("Try cy@leak.example or E-123.")]);
    user.write("../kept/empty", "");
    user.write("people.txt", "bo@leak.example\n");
    user.write(
        "agent.toml",
        "[[pii]]\nkind = 'email'\napply_to_output = true\napply_to_tool_results = true\n\
         [[pii]]\nkind = 'staff'\npattern = 'E-\\d+'\napply_to_output = true\n",
    );
    let printed = user.exits(0, &["run", "--db", "../kept/runs.db", "Ask ann@leak.example"]);
    assert_eq!(printed.stdout, "Try [REDACTED_EMAIL] or [REDACTED_STAFF].\n");

    let files = std::fs::read_dir(user.path("../kept")).unwrap();
    let kept: Vec<_> =
        files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default()).collect();
    for text in [String::from_utf8_lossy(&kept).into_owned(), json!(user.server.requests()).to_string()] {
        assert!(text.contains("[REDACTED_EMAIL]") && !text.contains("leak.example"));
    }
}

#[test]
fn a_hash_takes_its_key_from_the_environment() {
    let user = User::new([say("a"), say("b")]);
    user.write("agent.toml", "pii_hash_key_env = 'PII_KEY'\npii = [{ kind = 'ip', strategy = 'hash' }]");
    user.exits(2, &["run", "192.0.2.1"]).complains(&["PII_KEY", "not set"]);
    for key in ["one", "two"] {
        Printed::of(user.command(&["run", "192.0.2.1"]).env("PII_KEY", key).output().unwrap(), 0);
    }
    let prompts = column(&json!(user.server.requests()), "/messages/1/content");
    assert!(prompts[0].as_str().unwrap().starts_with("<ip_hash:") && prompts[0] != prompts[1]);
}

#[test]
fn an_answer_is_held_to_its_schema_and_printed_as_json() {
    let answer = |n| calls([("final_answer", json!({ "n": n }))]);
    let user = User::new([calls([task("counter", "Count")]), say("No."), answer(0), answer(2)]);
    let counter = "[[subagents]]\nname = 'counter'\ndescription = 'Counts.'\n[subagents.response_format]";
    let own = r#"schema = '{"type": "integer"}'"#;
    user.write(
        "agent.toml",
        format!("[response_format]\n{COUNT}\n{counter}\n{own}\nmax_tries = 1\nfallback = 41"),
    );
    assert_eq!(user.exits(0, &["run", "Go"]).stdout, "{\"n\":2}\n");
    assert_in_order(&user.server.requests()[3]["messages"].to_string(), &["\"41\"", "/n: ", "minimum"]);
}

#[test]
fn tools_are_selected_and_old_results_cleared() {
    let read = || calls([read_file("/a.txt")]);
    let user = User::new([
        calls([("select_tools", json!({ "tools": ["read_file", "glob"] }))]),
        read(),
        read(),
        say("Done"),
    ]);
    user.write("a.txt", "A text that is longer than its placeholder.\n");
    user.write(
        "agent.toml",
        "tool_selector = { model = 'small', max_tools = 1, always_include = ['ls'] }\n\
         context_editing = { trigger = 1, keep = 1, placeholder = '[gone]' }",
    );
    user.exits(0, &["run", "Go"]);
    let requests = user.server.requests();
    assert_eq!(requests[0]["model"], "small");
    assert_eq!(column(&requests[3]["tools"], "/function/name"), json!(["ls", "read_file"]));
    assert_in_order(&requests[3]["messages"].to_string(), &["[gone]", "A text"]);
}

#[test]
fn mistakes_are_told_before_anything_runs() {
    let user = User::new([]);
    for (config, parts) in [
        ("[[pii]]\nkind = 'mail'".to_owned(), &["`mail`", "email, credit_card"][..]),
        ("[[pii]]\nkind = 'ip'\nstrategy = 'redakt'".into(), &["line 3", "nearest is `redact`"]),
        ("[[pii]]\nkind = 'key'\npattern = '('".into(), &["`key`", "unclosed group"]),
        ("response_format.schema.type = 'text'".into(), &["schema is not valid"]),
        ("response_format.schema = 'schema.json'".into(), &["a string of JSON"]),
        (format!("[response_format]\n{COUNT}\nfallback = {{ n = 0 }}"), &["`fallback`", "minimum"]),
        ("tool_selector.max_tools = 0".into(), &["at least one"]),
        ("context_editing.exclude_tools = ['tsak']".into(), &["`tsak`"]),
    ] {
        user.write("../agent.toml", config);
        user.exits(2, &["run", "--config", "../agent.toml", "Go"]).complains(parts);
    }
    assert!(user.server.requests().is_empty());
}
