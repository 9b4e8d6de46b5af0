//! One user's crons, webhooks and MCP calls beside another's.

use std::time::Duration;

use graph_checkpoint::Memory;
use graph_core::Store;
use graph_core::store::{RESERVED, Search};
use graph_server::Server;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{user, with_users};
use crate::support::{TestServer, free, in_time, until, with};

#[tokio::test]
async fn a_receiver_that_never_answers_holds_up_no_other_users_webhook() {
    // More than one reading of the agenda has.
    const STUCK: usize = 170;
    let signing = |server: Server| {
        with_users(server).webhook_secret("a secret of the tests").allow_webhook_host("127.0.0.1")
    };
    let database = Memory::new();
    let server = TestServer::on(database.clone(), signing).await;
    let listen = async || {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        (listener, with(free("a", 1), json!({ "webhook": url })))
    };
    let ((silent, adas), (prompt, bobs)) = (listen().await, listen().await);
    let mut held = Vec::new();
    let holding = async {
        while let Ok(connection) = silent.accept().await {
            held.push(connection);
        }
    };
    let sending = async {
        user(&server, "ada").call("/runs/batch", Value::Array(vec![adas; STUCK])).await;
        let saved = Search::within(&[RESERVED, "deliveries"]).offset(STUCK - 1);
        until(async || !database.search(saved.clone()).await.unwrap().is_empty()).await;
        user(&server, "bob").call("/runs", bobs).await;
        in_time(prompt.accept()).await.unwrap();
    };
    tokio::select! {
        () = holding => panic!("the receiver has failed"),
        () = sending => {}
    }
    assert!(held.len() < STUCK - 32, "it came after {} of the others", held.len());
}

#[tokio::test]
async fn the_runs_of_crons_and_mcp_calls_count_against_their_users_limit() {
    let ages = Duration::from_secs(1000 * 365 * 86_400);
    let database = Memory::new();
    let server = TestServer::on(database.clone(), |server| with_users(server).max_user_runs(1, ages)).await;
    let (ada, bob) = (user(&server, "ada"), user(&server, "bob"));
    let params = json!({ "name": "steps", "arguments": { "left": 1 } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    assert_eq!(bob.call("/mcp", call.clone()).await["result"]["isError"], false);
    assert!(bob.call("/mcp", call).await["result"]["content"].to_string().contains("limit of 1 runs"));

    let thread = ada.thread().await;
    let cron = with(free("a", 1), json!({ "schedule": "* * * * * *" }));
    ada.call(&format!("{thread}/runs/crons"), cron).await;
    let last_error = async || ada.call("/runs/crons/search", json!({})).await[0]["last_error"].to_string();
    until(async || last_error().await.contains("limit of 1 runs")).await;
    assert_eq!(ada.read(&format!("{thread}/runs")).await.as_array().unwrap().len(), 1);

    assert_eq!(ada.send("DELETE", &thread, "").await.status, 204);
    assert!(database.search(Search::under(&[RESERVED, "owned"])).await.unwrap().is_empty());
}
