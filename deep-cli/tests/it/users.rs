//! `[users]`, through the real program.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use serde_json::{Value, json};

use crate::serve::{Client, PATIENCE, Serving, asking};
use crate::support::{User, calls, column, read_file, say, texts, write_file};

const ADA: &str = "the-long-key-of-ada";
const SECRET: &str = "a secret that is long enough for HS256";
/// Bob's key is `abc`.
const USERS: &str = r#"
[[users.keys]]
id = "../Ada"
key_env = "ADA_API_KEY"

[[users.keys]]
id = "bob"
sha256 = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD"
"#;

fn start(user: &User, command: &str) -> Serving {
    let mut command = user.command(&[command, "--port", "0", "--config", "agent.toml"]);
    Serving::spawn(command.env("ADA_API_KEY", ADA).env("JWT_SECRET", SECRET))
}

fn client(serving: &Serving, key: &'static str) -> Client {
    Client { address: serving.address.clone(), key }
}

#[test]
fn each_user_has_their_own_files_and_memory() {
    let written = [write_file("/a.txt", "classified"), write_file("/memories/AGENTS.md", "classified")];
    let reads = || {
        let search = ("grep", json!({ "pattern": "classif" }));
        calls([read_file("/a.txt"), read_file("/scratch/b.txt"), read_file("/team/rules.txt"), search])
    };
    let writes = calls(written.into_iter().chain([write_file("/scratch/b.txt", "classified")]));
    let user = User::new([writes, say("Done."), reads(), say("Done."), reads(), say("Done.")]);
    let routes = r#"memory = ["/memories/AGENTS.md"]
        routes."/memories/" = { type = "store" }
        routes."/scratch/" = { type = "memory" }
        routes."/team/" = { type = "disk", root = "team", shared = true }"#;
    user.write("agent.toml", format!("{routes}\n{USERS}"));
    user.write("team/rules.txt", "Be kind.");
    let serving = start(&user, "serve");
    let (ada, bob) = (client(&serving, ADA), client(&serving, "abc"));
    let thread = ada.thread();
    ada.ask(&thread, "Write");
    assert_eq!(user.read("deepgraph_users/%2e%2e%2f%41da/a.txt").as_deref(), Some("classified"));

    bob.ask(&bob.thread(), "Read");
    let sent = user.sent().concat();
    assert!(sent.contains("Be kind.") && !sent.contains("classified"), "{sent}");
    let read = texts(&ada.ask(&ada.thread(), "Read")["messages"]);
    assert!([&read[2], &read[3], &user.sent()[0]].iter().all(|text| text.contains("classified")), "{read:?}");
    assert_eq!(client(&serving, "wrong").send("GET /info", &Value::Null).0, 401);
    drop(serving);

    let inspecting = start(&user, "inspect");
    for (key, status) in [(ADA, 200), ("abc", 404), ("", 401)] {
        let request = format!("GET /inspector/api/thread?thread={thread}");
        assert_eq!(client(&inspecting, key).send(&request, &Value::Null).0, status);
    }
}

#[test]
fn a_tokens_user_is_held_to_the_budget_across_a_kill() {
    let user = User::new([say("One."), say("Two.")]);
    let settings = r#"[users]
        budget = { calls = 1, per = "1000years" }
        jwt = { secret_env = "JWT_SECRET", id_claim = "email" }"#;
    user.write("agent.toml", format!("{settings}\n{USERS}"));
    let parts = [json!({ "alg": "HS256" }), json!({ "email": "cy@example.com", "exp": 4_102_444_800_u64 })];
    let message = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), message.as_bytes());
    let token: &'static str = format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)).leak();
    let ask = |serving: &Serving, key| client(serving, key).ok("POST /runs/wait", asking("Go"));

    assert_eq!(texts(&ask(&start(&user, "serve"), token)["messages"])[1], "One.");
    let serving = start(&user, "serve");
    assert_eq!(ask(&serving, token)["__error__"]["error"], "BUDGET_CALLS");
    assert_eq!(texts(&ask(&serving, ADA)["messages"])[1], "Two.");
}

#[test]
fn settings_that_would_let_one_user_reach_anothers_files_are_refused() {
    let user = User::new([]);
    let refusal = |settings: &str, flags: &[&str]| {
        user.write("agent.toml", settings);
        user.exits(2, &[&["serve", "--port", "0"], flags].concat())
    };
    let bob = &USERS[USERS.rfind("[[").unwrap()..];
    for (settings, why) in [
        ("shell = true", "a shell would let"),
        (r#"memory = ["~/AGENTS.md"]"#, "memory file"),
        (r#"backend = { type = "command", prefix = ["env"] }"#, "remote backend"),
        (r#"routes."/all/" = { type = "disk", shared = true }"#, "roots that are apart"),
        ("backend.allow_links_outside = true", "another's folder"),
        (bob, "the same key"),
        (USERS, "ADA_API_KEY is not set"),
        (r#"users.jwt = { jwks_url = "http://login.example/keys" }"#, "https"),
    ] {
        refusal(&format!("{settings}\n{bob}"), &["--config", "agent.toml"]).complains(&[why]);
    }
    refusal("[users]", &["--config", "agent.toml"]).complains(&["nobody could sign in"]);
    refusal(bob, &[]).complains(&["[users]", "deepgraph trust"]);
    refusal("", &["--tls-cert", "agent.toml", "--tls-key", "agent.toml"]).complains(&["TLS certificate"]);
}

#[test]
fn a_user_rewinds_their_own_files_and_no_earlier_owners() {
    let write = |text: &str| calls([write_file("/a.txt", text)]);
    let peek = calls([read_file("/deepgraph_users/bob/a.txt"), ("grep", json!({ "pattern": "classif" }))]);
    let user =
        User::new([write("classified"), say("Done."), write("hers"), say("Done."), peek, say("Done.")]);
    let skills = r#"routes."/team/" = { type = "disk", root = "team", shared = true }"#;
    user.write("agent.toml", format!("{skills}\n{USERS}"));
    user.write("team/rules.txt", "Be kind.");
    let mut command = user.command(&["serve", "--port", "0", "--config", "agent.toml"]);
    let serving = Serving::spawn(command.env("ADA_API_KEY", ADA).env("DEEPGRAPH_API_KEY", "the-key"));
    let [ada, bob, operator] = [ADA, "abc", "the-key"].map(|key| client(&serving, key));
    let (his, hers) = (bob.thread(), ada.thread());
    bob.ask(&his, "Write");
    ada.ask(&hers, "Write");
    operator.ask(&operator.thread(), "Read");
    assert!(!user.sent().concat().contains("classified"));

    let ends = |thread: &str| {
        let history = operator.ok(&format!("POST /threads/{thread}/history"), json!({ "limit": 100 }));
        let ids = column(&history, "/checkpoint/checkpoint_id");
        [ids.as_array().unwrap().last().unwrap(), &ids[0]].map(|id| id.as_str().unwrap().to_owned())
    };
    let [first, _] = ends(&hers);
    let done = ada.ok(&format!("POST /threads/{hers}/rewind"), json!({ "checkpoint_id": first }));
    assert_eq!(column(&done["changes"], "/path"), json!(["a.txt"]));
    assert_eq!(user.read("deepgraph_users/%2e%2e%2f%41da/a.txt"), None);

    let [first, last] = ends(&his);
    let diff = format!("GET /inspector/api/file-diff?thread={his}&from={first}&to={last}&path=a.txt");
    assert!(bob.ok(&diff, Value::Null).to_string().contains("classified"));
    operator.ok(&format!("PATCH /threads/{his}"), json!({ "metadata": { "deepgraph_owner": "../Ada" } }));
    assert_eq!(ada.send(&diff, &Value::Null).0, 404);
    assert_eq!(ada.send(&format!("POST /threads/{his}/rewind"), &json!({ "checkpoint_id": first })).0, 409);
    assert_eq!(user.read("deepgraph_users/bob/a.txt").as_deref(), Some("classified"));
}

#[test]
fn the_crons_of_a_user_who_is_removed_or_blocked_start_no_runs() {
    let user = User::new([]);
    user.write("agent.toml", USERS);
    let serving = start(&user, "serve");
    let mut body = asking("Go");
    (body["schedule"], body["enabled"]) = (json!("* * * * * *"), json!(false));
    let crons = [ADA, "abc"].map(|key| client(&serving, key).ok("POST /runs/crons", body.clone()));
    drop(serving);

    let bob = &USERS[USERS.rfind("[[").unwrap()..];
    user.write("agent.toml", format!("[users]\nblocked = [\"bob\"]\n{bob}"));
    let mut command = user.command(&["serve", "--port", "0", "--config", "agent.toml"]);
    let serving = Serving::spawn(command.env("DEEPGRAPH_API_KEY", "the-key"));
    assert_eq!(client(&serving, "abc").send("GET /info", &Value::Null).0, 403);
    let operator = client(&serving, "the-key");
    for (cron, why) in crons.iter().zip(["no key", "blocked"]) {
        let path = format!("/runs/crons/{}", cron["cron_id"].as_str().unwrap());
        operator.ok(&format!("PATCH {path}"), json!({ "enabled": true }));
        let refusal = (0..PATIENCE.as_millis() / 20).find_map(|_| {
            std::thread::sleep(Duration::from_millis(20));
            operator.ok(&format!("GET {path}"), Value::Null)["last_error"].as_str().map(str::to_owned)
        });
        assert!(refusal.unwrap().contains(why));
    }
}
