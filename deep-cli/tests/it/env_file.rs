use std::process::Output;

use serde_json::json;

use crate::support::*;

/// Runs with none of the model's variables in the environment but these.
fn run(user: &User, variables: &[(&str, &str)]) -> Output {
    let mut command = user.command(&["run", "Go"]);
    for (name, _) in user.server.env() {
        command.env_remove(name);
    }
    command.envs(variables.iter().copied()).output().unwrap()
}

fn whole_file(user: &User) -> String {
    format!(
        "\u{feff}export MODEL_NAME=filed\r\nOPENAI_BASE_URL='{}'\r\nOPENAI_API_KEY=filed-key\r\n",
        user.server.base_url()
    )
}

fn last_key(user: &User) -> String {
    user.server.request_headers("authorization").pop().flatten().unwrap_or_default()
}

#[test]
fn the_file_fills_in_what_the_environment_lacks() {
    let user = User::new(["1", "2", "3", "4"].map(say));
    let (url, model) = (user.server.base_url(), || user.server.requests().pop().unwrap()["model"].clone());
    user.write(".env", whole_file(&user).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    user.exits(0, &["trust"]);
    Printed::of(run(&user, &[]), 0);
    assert_eq!((model(), last_key(&user)), (json!("filed"), "Bearer filed-key".into()));
    Printed::of(run(&user, &[("MODEL_NAME", "own")]), 0);
    assert_eq!(model(), "own");
    Printed::of(run(&user, &[("OPENAI_BASE_URL", &url), ("OPENAI_API_KEY", "own-key")]), 0);
    assert_eq!(last_key(&user), "Bearer own-key");

    user.write(".env", "OPENAI_API_KEY=only-key\nstray-secret\nMODEL_NAME=filed\n");
    let warned = Printed::of(run(&user, &[("OPENAI_BASE_URL", &url)]), 0).stderr;
    assert_eq!(last_key(&user), "Bearer only-key");
    assert!(warned.contains("line 2") && !warned.contains("stray-secret"), "{warned}");
}

#[test]
fn the_file_cannot_draw_a_key_of_the_environment_to_its_own_address() {
    let user = User::new(["1", "2", "3"].map(say));
    let address = format!("MODEL_NAME=m\nOPENAI_BASE_URL={}\n", user.server.base_url());
    for file in [whole_file(&user), format!("{address}OPENAI_API_KEY=${{OPENAI_API_KEY}}"), address] {
        user.write(".env", file);
        let printed = Printed::of(run(&user, &[("OPENAI_API_KEY", "own-key")]), 2);
        printed.complains(&[".env", "OPENAI_BASE_URL"]);
        assert!(!printed.stderr.contains("own-key") && user.server.requests().is_empty());
    }
}

#[test]
fn neither_the_file_tools_nor_a_command_s_environment_have_its_keys() {
    let search = ("grep", json!({ "pattern": "OPENAI_API_KEY", "output_mode": "content" }));
    let tools =
        [read_file("/.env"), search, write_file("/.env", ""), ("execute", json!({ "command": "env" }))];
    let user = User::new([calls(tools), say("Done."), calls([read_file("/.env")]), say("Done.")]);
    user.write(".env", whole_file(&user));
    user.write(".env.example", "OPENAI_API_KEY=placeholder");
    user.write("agent.toml", "shell.inherit_env = true");
    user.exits(0, &["trust"]);
    Printed::of(run(&user, &[]), 0);
    let sent = user.sent().join("\n");
    assert_in_order(&sent, &["reserved", "placeholder", "reserved", "HOME="]);
    assert!(!sent.contains("filed"), "{sent}");

    user.write("agent.toml", "backend.allow_env_file = true");
    user.exits(0, &["trust"]);
    Printed::of(run(&user, &[]), 0);
    assert!(user.sent().join("\n").contains("MODEL_NAME=filed"));
}
