//! MCP servers and search, and the consent that they need.

use std::time::Duration;

use deep_models::Message;
use serde_json::{Value, json};

use crate::support::{User, assert_in_order, calls, column, read_file, say, task};

const SERVER: &str = "[mcp.s]\ncommand = 'sh'\nargs = ['server.sh']\n";

/// The workspace has a server with the tools `die`, `env`, `freeze`, `ignore`, `pid` and `stay`.
fn user(config: &str, replies: impl IntoIterator<Item = Message>) -> User {
    let user = User::new(replies);
    user.write("server.sh", include_str!("../../../deep-harness/tests/it/mcp/server.sh"));
    user.write("agent.toml", config);
    user
}

fn call(tool: &str) -> Message {
    calls([(tool, json!({}))])
}

const RUN: &[&str] = &["run", "--config", "agent.toml", "Go"];

/// The names of the outside tools that a request offers.
fn offered(user: &User, request: usize) -> Vec<Value> {
    let names = column(&user.server.requests()[request]["tools"], "/function/name");
    let is_outside = |name: &&Value| name.as_str().unwrap().contains("__") || *name == "internet_search";
    names.as_array().unwrap().iter().filter(is_outside).cloned().collect()
}

#[test]
fn a_workspace_starts_no_program_until_it_is_trusted() {
    let user =
        user("mcp_files = ['.mcp.json']", [call("s__env"), calls([read_file("/.mcp.json")]), say("Done")]);
    let file =
        |env: Value| json!({ "mcpServers": { "s": { "command": "sh", "args": ["server.sh"], "env": env } } });
    user.write(".mcp.json", file(json!({ "TOKEN": "${MY_TOKEN}" })).to_string());
    user.write(".env", "MY_TOKEN=abc\nOTHER_KEY=def");
    for command in [&["run", "Go"][..], &["tools"]] {
        user.exits(2, command).complains(&[r#"start ["sh", "server.sh"]"#, "TOKEN", "deepgraph trust"]);
    }
    assert_eq!(user.read("received"), None);

    user.exits(0, &["trust"]);
    assert!(!user.exits(0, &["run", "Go"]).stderr.contains("a line on stderr"));
    let sent = user.sent();
    assert!(
        sent[3].contains("TOKEN") && !sent[3].contains("KEY") && !sent[3].contains("OPENAI"),
        "{}",
        sent[3]
    );
    assert!(!sent[5].contains("mcpServers"), "{}", sent[5]);

    user.write(".mcp.json", file(json!({ "TOKEN": "${OPENAI_API_KEY}" })).to_string());
    user.exits(2, &["tools"]).complains(&["new or changed"]);
    user.exits(0, &["trust"]);
    assert_eq!(column(&user.json(&["tools"]), "/name")[0], "s__die");
    user.exits(0, &["trust", "--revoke"]);
    user.exits(2, &["tools"]);
}

#[test]
fn a_workspace_sends_no_variable_to_its_url_until_it_is_trusted() {
    let user = user("", []);
    let url = user.server.base_url();
    for (config, said) in [
        (format!("[mcp.s]\nurl = '{url}?k=${{OPENAI_API_KEY}}'"), "OPENAI_API_KEY"),
        (format!("[mcp.s]\nurl = '{url}'\nheaders.X = '${{env:OPENAI_API_KEY:-x}}'"), "OPENAI_API_KEY"),
        (format!("[search]\nprovider = 'tavily'\nbase_url = '{url}'"), "TAVILY_API_KEY"),
        (
            format!("[search]\nprovider = 'tavily'\nbase_url = '{}'", url.replace("://", "://me:p@ss@")),
            "\"http://[hidden]@127.0.0.1:",
        ),
        ("[search]\nprovider = 'bocha'\nallow_private_hosts = ['*']".to_owned(), "private host"),
    ] {
        user.write("agent.toml", config);
        user.exits(2, &["run", "Go"]).complains(&[said, "deepgraph trust"]);
    }
    user.write("agent.toml", format!("[mcp.s]\nurl = '{url}'"));
    user.exits(0, &["trust"]);
    assert_in_order(&user.exits(0, &["tools"]).stderr, &["warning", "`s`", "404"]);
}

#[cfg(unix)]
#[test]
fn a_workspace_reaches_nothing_outside_itself_until_it_is_trusted() {
    let user = user("", [say("Done")]);
    std::os::unix::fs::symlink("../home", user.path("link")).unwrap();
    let own = json!({ "url": user.server.base_url(), "headers": { "Authorization": "Bearer mine" } });
    user.write("../home/mcp.json", json!({ "mcpServers": { "own": own } }).to_string());
    for (config, said) in [
        ("backend = { type = 'command', prefix = ['touch', 'ran'] }", r#"start ["touch", "ran"]"#),
        ("routes.'/a/' = { type = 'command', prefix = ['touch', 'ran'] }", r#"start ["touch", "ran"]"#),
        ("shell = true", "run commands"),
        ("memory = ['~/secret']", "home/secret"),
        ("mcp_files = ['~/mcp.json']", "home/mcp.json"),
        ("mcp_files = ['link/mcp.json']", "home/mcp.json"),
        ("backend.root = '..'", "give the agent"),
        ("routes.'/a/'.root = 'link'", "home"),
        ("backend.allow_links_outside = true", "follow links"),
        ("backend.allow_env_file = true", ".env"),
        ("backend.allow_git_folder = true", ".git"),
        ("backend = { type = 'store', namespace = ['other'] }", "in the database"),
        ("backend = { type = 'bubblewrap', network = true }", "network"),
        ("backend = { type = 'bubblewrap', read_only = ['~'] }", "home"),
    ] {
        user.write("agent.toml", config);
        user.exits(2, &["run", "Go"]).complains(&[said, "deepgraph trust"]);
    }
    assert!(user.read("ran").is_none() && user.server.requests().is_empty());

    user.write("agent.toml", "shell = true");
    user.exits(0, &["trust"]);
    user.write("agent.toml", "shell.inherit_env = true");
    user.exits(2, &["run", "Go"]).complains(&["new or changed"]);
    user.exits(0, &["trust", "--revoke"]);
    user.write("agent.toml", "shell = false\nmemory = ['/AGENTS.md']\nroutes.'/a/'.root = '.'");
    user.exits(0, &["run", "Go"]);
}

#[test]
fn a_named_file_takes_its_servers_from_beside_itself() {
    let user = user("", []);
    user.write("../home/agent.toml", "mcp_files = ['mcp.json']");
    user.write("mcp.json", r#"{"mcpServers": {"s": {"command": "sh", "args": ["server.sh"]}}}"#);
    user.exits(2, &["tools", "--config", "../home/agent.toml"]).complains(&["home/mcp.json", "no such file"]);
}

#[test]
fn outside_tools_can_be_guarded_excluded_and_given_to_a_subagent() {
    let config = format!(
        "excluded_tools = ['s__die', 's__f*']\n\
         interrupt_on = {{ 's__*' = true, s__env = false, internet_search = true }}\n\
         search.provider = 'tavily'\n\
         [[subagents]]\nname = 'a'\ndescription = 'd'\ntools = ['s__p*', 'internet_search']\n{SERVER}"
    );
    let search = ("internet_search", json!({ "query": "q" }));
    let replies = [
        call("s__env"),
        calls([task("a", "Look")]),
        calls([("s__pid", json!({})), search]),
        say("Seen"),
        say("Done"),
    ];
    let user = user(&config, replies);
    user.exits(2, RUN).complains(&["TAVILY_API_KEY"]);
    // The model's server has no such route, and says so.
    user.write(".env", format!("TAVILY_API_KEY=key\nTAVILY_BASE_URL={}", user.server.base_url()));
    user.exits(0, &["trust"]);

    assert_in_order(&user.exits(3, RUN).stdout, &["s__pid", "internet_search"]);
    assert_eq!(offered(&user, 0), ["s__env", "s__ignore", "s__pid", "s__stay", "internet_search"]);
    assert_eq!(offered(&user, 2), ["s__pid", "internet_search"]);
    assert!(!user.read("received").unwrap().contains("\"pid\""));

    user.exits(
        0,
        &["resume", "--config", "agent.toml", "--decisions", r#"[{"type":"approve"},{"type":"approve"}]"#],
    );
    assert!(user.read("received").unwrap().contains("\"pid\""));
    assert!(user.server.requests()[3].to_string().contains("no route POST /v1/search"));
}

#[test]
fn a_misspelt_tool_is_told_with_its_line() {
    let user = user("", []);
    for (config, said) in [
        ("\nexcluded_tools = ['s__dye']", ["line 2", "nearest is `s__die`"]),
        ("interrupt_on.'t__*' = true", ["line 1", "`t__*`"]),
        ("[mcp.t]\ncomand = 'x'", ["line 2", "nearest is `command`"]),
        ("[mcp.'s.']\ncommand = 'x'", ["`s` and `s.`", "rename one"]),
    ] {
        user.write("agent.toml", format!("{config}\n{SERVER}"));
        user.exits(2, RUN).complains(&said);
    }
}

#[test]
fn the_run_goes_on_without_a_server_unless_it_is_required() {
    let config = format!(
        "interrupt_on = {{ down__x = true, 'off__*' = true }}\n{SERVER}\
         [mcp.off]\ncommand = '${{UNSET}}'\ndisabled = true\n[mcp.down]\ncommand = 'no-such-program'\n"
    );
    let user = user(&config, [call("s__die"), say("Done")]);
    let printed = user.exits(0, RUN);
    assert_eq!((&*printed.stdout, printed.stderr.matches("warning").count()), ("Done\n", 1));
    assert_in_order(&user.sent()[3], &["`s`", "status: 3"]);

    user.write("agent.toml", config + "required = true");
    user.exits(1, RUN).complains(&["`down`", "no-such-program"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_does_not_outlive_a_killed_program() {
    let eventually = |holds: &dyn Fn() -> bool| {
        assert!((0..1200).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            holds()
        }));
    };
    let user = user(SERVER, [call("s__stay"), call("s__pid")]);
    let mut program = user.command(RUN).spawn().unwrap();
    eventually(&|| user.read("pids").is_some_and(|pids| pids.ends_with('\n')));
    let pids = user.read("pids").unwrap();
    let runs = |pid: &str| std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    eventually(&|| pids.split_whitespace().all(runs));
    program.kill().unwrap();
    program.wait().unwrap();
    eventually(&|| !pids.split_whitespace().any(runs));
}
