//! What ends when a user is removed, or their token expires.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use graph_server::{Caller, Denied};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message;

use super::{TOKEN, skip, socket, user, with_users};
use crate::support::{TestServer, free, gated, in_time, until, with};

#[tokio::test]
async fn streams_and_sockets_end_with_their_credentials_and_the_run_goes_on() {
    let has_expired = Arc::new(AtomicBool::new(false));
    let expired = has_expired.clone();
    let server = TestServer::with(|server| {
        server.authenticate(move |request| {
            let is_old = request.tokens().contains(&format!("{TOKEN}old"));
            let is_refused = is_old && expired.load(Ordering::SeqCst);
            ready(if is_refused { Err(Denied::missing()) } else { Ok(Caller::new("ada")) })
        })
    })
    .await;
    let (old, new) = (user(&server, "old"), user(&server, "new"));
    let thread = old.thread().await;
    let run = with(gated("a", 1), json!({ "on_disconnect": "cancel" }));
    let of_run = old.post(&format!("{thread}/runs/stream"), run).await;
    let run = of_run.header("content-location");
    let of_thread = old.post(&format!("{thread}/stream/events"), json!({ "channels": ["values"] })).await;
    let mut following = socket(&server, "old", &format!("{thread}/ws")).await.unwrap();
    let mut renewed = new.get(&format!("{run}/stream")).await;

    has_expired.store(true, Ordering::SeqCst);
    skip(61).await;
    for mut stream in [of_run, of_thread] {
        in_time(stream.events()).await;
        assert!(stream.is_broken);
    }
    let code = loop {
        if let Message::Close(frame) = in_time(following.next()).await.unwrap().unwrap() {
            break u16::from(frame.unwrap().code);
        }
    };
    assert_eq!(code, 1008);
    server.allow(1);
    assert!(format!("{:?}", renewed.events().await).contains("a1") && !renewed.is_broken);
    assert_eq!(new.join(&run).await["log"], json!(["a1"]));
}

#[tokio::test]
async fn the_server_starts_no_run_for_a_removed_user() {
    let (sender, mut asked) = mpsc::unbounded_channel();
    let server = TestServer::with(|server| {
        with_users(server).confirm_callers(move |saved| {
            let _ = sender.send(saved.id.clone());
            ready(if saved.id == "ada" { Ok(saved) } else { Err(Denied::forbidden("gone")) })
        })
    })
    .await;
    let [ada, bob, root] = ["ada", "bob", "root"].map(|name| user(&server, name));
    let (hers, his) = (ada.thread().await, bob.thread().await);
    let message = json!({ "input": "Hi", "assistant_id": "form" });
    bob.call(&format!("{his}/inbox"), message.clone()).await;
    assert_eq!(in_time(asked.recv()).await.unwrap(), "bob");
    // The owner stands in for an administrator who has gone.
    root.call(&format!("{hers}/inbox"), message).await;
    until(async || ada.read(&format!("{hers}/runs")).await != json!([])).await;

    let cron = with(free("b", 1), json!({ "schedule": "* * * * * *" }));
    let cron = bob.call(&format!("{his}/runs/crons"), cron).await;
    let cron = format!("/runs/crons/{}", cron["cron_id"].as_str().unwrap());
    until(async || bob.read(&cron).await["last_error"] == "gone").await;
    assert_eq!(bob.read(&format!("{his}/runs")).await, json!([]));
}
