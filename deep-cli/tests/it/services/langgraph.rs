//! An import from LangGraph's tables in Postgres, into ours.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use graph_checkpoint::Postgres;
use graph_core::{Archive, Store, ThreadId};

use super::service;
use crate::langgraph::{assert_states, expected, fixture};
use crate::support::*;

fn psql(url: &str, script: &[u8]) {
    let mut psql = Command::new(Path::new(&service("POSTGRES_BIN")).join("psql"));
    let psql = psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", url]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut psql = psql.spawn().unwrap();
    psql.stdin.take().unwrap().write_all(script).unwrap();
    assert!(psql.wait().unwrap().success());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn langgraphs_tables_give_the_states_that_it_reads() {
    let (server, name) =
        (service("POSTGRES"), format!("old_{}", ThreadId::generate().as_str().replace('-', "")));
    let url = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
    psql(&server, format!("CREATE DATABASE {name}").as_bytes());
    psql(&url, &fixture("fixtures/langgraph/postgres.sql.gz"));

    let user = User::new([say("Deleted.")]);
    let import = ["import", "--langgraph", &url, "--db", &url];
    let report = user.json(&import);
    assert!(report["threads"] == 18 && report["items"] == 3, "{report}");
    assert_eq!(report["problems"], serde_json::json!([]));
    let postgres = Postgres::connect(&url).await.unwrap();
    assert_states(
        &Archive::new(postgres.clone()),
        &expected("fixtures/langgraph/expected.json.gz")["postgres"],
    )
    .await;
    assert_eq!(postgres.get(&["memories", "ada"], "tea").await.unwrap().unwrap().value["name"], "Zürich");
    postgres.close().await.unwrap();

    let resume = ["resume", "--db", &url, "--thread", "approval", "--decisions", r#"[{"type": "approve"}]"#];
    assert_eq!(user.exits(0, &resume).stdout, "Deleted.\n");
    assert_eq!(user.json(&import)["unchanged_threads"], 18);
    let elsewhere = format!("{url}?schema=other");
    user.exits(2, &["import", "--langgraph", &elsewhere])
        .complains(&["none of LangGraph's tables", "schema="]);
}
