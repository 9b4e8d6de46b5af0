//! An import from LangGraph's tables in Postgres, into ours.

use graph_checkpoint::Postgres;
use graph_core::{Archive, Store};

use super::{empty_database, psql};
use crate::langgraph::{assert_states, expected, fixture};
use crate::support::*;

#[tokio::test]
#[ignore = "needs Postgres"]
async fn langgraphs_tables_give_the_states_that_it_reads() {
    let url = empty_database();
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
