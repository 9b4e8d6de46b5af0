//! OpenAPI and metrics.

use std::collections::BTreeSet;

use graph_checkpoint::Memory;
use graph_server::Server;
use serde_json::json;

use crate::support::{Client, TestServer, free, gated, until};

/// Each method and path of the OpenAPI description.
pub(crate) async fn documented(client: &Client) -> BTreeSet<(String, String)> {
    let description = client.read("/openapi.json").await;
    let paths = description["paths"].as_object().unwrap().iter();
    paths
        .flat_map(|(path, item)| item.as_object().unwrap().keys().map(|it| (it.to_uppercase(), path.clone())))
        .collect()
}

#[tokio::test]
async fn the_description_and_the_router_name_the_same_routes() {
    // A router tells its paths only in its debug form, which also shows its fallback, at `/`.
    let router = format!("{:?}", Server::new(Memory::new()).start().await.unwrap().router());
    let paths: BTreeSet<_> = router.split('"').filter(|text| text.starts_with('/') && *text != "/").collect();
    let server = TestServer::new().await;
    let mut served = BTreeSet::new();
    for path in paths.iter().filter(|path| !path.starts_with("/inspector") && !path.contains("__private__")) {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let response = server.send(method, &path.replace(['{', '}'], ""), "").await;
            let (status, text) = (response.status, response.text().await);
            if status != 405 && !text.contains("does not support") {
                served.insert((method.to_owned(), (*path).to_owned()));
            }
        }
    }
    assert!(served.len() > 30, "{served:?}");
    assert_eq!(served, documented(&server).await);
}

#[tokio::test]
async fn every_reference_in_the_description_resolves() {
    let description = TestServer::new().await.read("/openapi.json").await;
    let text = description.to_string();
    let references: Vec<_> =
        text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(references.contains(&"/components/schemas/NewRun"));
    references.iter().for_each(|pointer| assert!(description.pointer(pointer).is_some(), "{pointer}"));
}

#[tokio::test]
async fn metrics_count_runs_and_requests() {
    let server = TestServer::new().await;
    server.call("/runs/wait", free("a", 1)).await;
    server.call("/runs/wait", free("fail", 1)).await;
    let thread = server.thread().await;
    let first = server.start(&thread, gated("a", 1)).await;
    server.start(&thread, gated("b", 1)).await;
    server.post("/runs/wait", json!({})).await;
    until(async || server.read(&first).await["status"] == "running").await;

    let text = server.get("/metrics").await.text().await;
    for line in [
        "deepgraph_runs_running 1",
        "deepgraph_runs_pending 1",
        r#"deepgraph_runs_total{status="success"} 1"#,
        r#"deepgraph_runs_total{status="error"} 1"#,
        r#"deepgraph_run_duration_seconds_bucket{le="1800.0"} 2"#,
        "deepgraph_run_duration_seconds_count 2",
        r#"deepgraph_http_requests_total{method="POST",route="/runs/wait",status="200"} 2"#,
        r#"deepgraph_http_requests_total{method="POST",route="/runs/wait",status="422"} 1"#,
    ] {
        assert!(text.lines().any(|found| found == line), "{line}\n{text}");
    }
}

#[tokio::test]
async fn a_wrong_method_is_refused_in_the_usual_form() {
    let (server, inspector) =
        (TestServer::new().await, TestServer::serve(Server::inspector(Memory::new())).await);
    for path in ["/ok", "/info", "/inspector", "/inspector/api/threads"] {
        for client in [&server, &inspector] {
            assert_eq!(client.post(path, json!({})).await.refusal().await.0, 405, "{path}");
        }
    }
    for method in ["PATCH", "DELETE"] {
        let (status, why) = server.send(method, "/assistants/steps", "").await.refusal().await;
        assert!(status == 422 && why.contains("own assistant"), "{status} {why}");
    }
}
