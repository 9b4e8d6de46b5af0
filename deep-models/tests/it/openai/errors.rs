//! Failures: each is typed, says what to do, and keeps secrets.

use std::time::Duration;

use deep_models::Model;
use deep_models::ModelErrorKind::{self, *};

use super::*;

#[track_caller]
fn assert_error(outcome: Result<Message, ModelError>, kind: ModelErrorKind, retryable: bool, says: &str) {
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (kind, retryable), "{error}");
    assert!(error.to_string().contains(says), "{error}");
}

fn partial() -> String {
    format!("data: {}\n\n", delta(json!({"content": "Half an ans"})))
}

#[tokio::test]
async fn statuses_have_kinds_and_remedies() {
    let coded =
        |status, code| Reply::status(status, json!({"error": {"message": "no", "code": code}}).to_string());
    let llama_cpp = include_bytes!("../../wire/llama-cpp-context-overflow.json");
    for (reply, kind, retryable, says) in [
        (Reply::error(401, "no"), Auth, false, "`api_key`"),
        (Reply::error(404, "no"), Config, false, "MODEL_NAME"),
        (Reply::error(429, "too many tokens for the context window"), RateLimit, true, "HTTP 429"),
        (coded(429, "insufficient_quota"), Quota, false, "credit"),
        (coded(400, "content_filter"), BadRequest, false, "(no)"),
        (coded(400, "context_length_exceeded"), ContextOverflow, false, "shorten"),
        (Reply::status(400, llama_cpp), ContextOverflow, false, "9021 tokens"),
        (Reply::status(400, r#"[{"error":{"message":"listed"}}]"#), BadRequest, false, "(listed)"),
        (Reply::status(502, "<h1>Bad\u{1b}Gateway</h1>"), Server, true, "Bad Gateway"),
        (Reply::status(503, "{").then_disconnect(), Server, true, "HTTP 503"),
        (Reply::status(307, "").with_header("Location", "/v1/chat/completions"), Config, false, "redirects"),
    ] {
        assert_error(receive(reply).await, kind, retryable, says);
    }
}

#[tokio::test]
async fn retry_after_is_read_in_each_form() {
    for (name, value, wait) in [
        ("Retry-After", "2", Some(2000)),
        ("Retry-After", "0.5", Some(500)),
        ("Retry-After", "Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
        ("retry-after-ms", "250", Some(250)),
        ("Retry-After", "-1", None),
        ("Retry-After", "1e300", None),
    ] {
        let error = receive(Reply::error(429, "busy").with_header(name, value)).await.unwrap_err();
        assert_eq!((error.retry_after(), error.status()), (wait.map(Duration::from_millis), Some(429)));
    }
}

#[tokio::test]
async fn an_error_after_http_200_is_never_an_answer() {
    let after_text = |event| Reply::events([delta(json!({"content": "Half"})), event]);
    for (reply, kind, retryable) in [
        (after_text(json!({"error": {"message": "overloaded"}})), Server, true),
        (after_text(json!({"error": {"message": "slow down", "code": 429}})), RateLimit, true),
        (after_text(json!({"error": {"message": "no", "type": "invalid_request_error"}})), BadRequest, false),
        (after_text(json!({"object": "error", "message": "maximum context length"})), ContextOverflow, false),
        (after_text(finish("error")), Server, true),
        (Reply::raw(partial() + "event: error\ndata: overloaded\n\n"), Server, true),
        (Reply::status(200, r#"{"error": "overloaded"}"#), Server, true),
    ] {
        assert_error(receive(reply).await, kind, retryable, "reported an error");
    }
}

#[tokio::test]
async fn a_reply_that_ends_early_is_never_an_answer() {
    let cut_character = [partial().as_bytes(), b"data: {\"choices\":\"\xe4\xbd"].concat();
    for reply in [
        Reply::raw(partial()),
        Reply::raw(partial()).then_disconnect(),
        Reply::raw(partial() + r#"data: {"choi"#),
        Reply::raw(cut_character),
        Reply::raw(""),
        Reply::events([]),
        Reply::status(200, r#"{"choices": [{"mess"#),
    ] {
        assert_error(receive(reply).await, IncompleteStream, true, "try again");
    }
}

#[tokio::test]
async fn a_silent_server_times_out() {
    for reply in [Reply::raw(partial()).then_stall(), Reply::raw("").with_delay(Duration::from_secs(3600))] {
        let outcome = receive_with(reply, |client| client.idle_timeout(Duration::from_millis(100))).await;
        assert_error(outcome, Timeout, true, "idle timeout");
    }
}

#[tokio::test]
async fn a_decoding_failure_names_the_field_and_shows_the_body() {
    for (reply, field, shown) in [
        (Reply::events([delta(json!({"content": 42}))]), "choices[0].delta.content", "42"),
        (Reply::events([delta(json!({"tool_calls": "ls"}))]), "choices[0].delta.tool_calls", r#""ls""#),
        (Reply::events([json!({"choices": "none"})]), "`choices`", "none"),
        (Reply::raw("data: {oops}\n\n"), "not JSON", "{oops}"),
        (Reply::status(200, "<html>Sign in</html>"), "not JSON", "Sign in"),
        (Reply::status(200, r#"{"status": "up"}"#), "choices[0].message", "up"),
    ] {
        let outcome = receive(reply).await;
        assert_error(outcome.clone(), Decode, false, field);
        assert_error(outcome, Decode, false, shown);
    }
}

#[tokio::test]
async fn a_reply_is_bounded() {
    let endless_line = Reply::raw("data: ".to_owned() + &"x".repeat(5000)).then_stall();
    for reply in [endless_line, Reply::raw(partial().repeat(100)), Reply::status(200, "{".repeat(5000))] {
        assert_error(
            receive_with(reply, |client| client.max_reply_bytes(1000)).await,
            Decode,
            false,
            "1000 bytes",
        );
    }
}

#[tokio::test]
async fn an_unreachable_server_is_named_without_its_credentials() {
    // Bound but not listening: the port is this test's own, and it refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://me:secret1@{address}/v1?key=secret2");
    let model = Model::builder().base_url(url).api_key("secret3").model("m").build().unwrap();
    let outcome = model.complete(&hello()).await;
    assert!(!format!("{model:?}{outcome:?}").contains("secret"));
    assert_error(outcome.clone(), Connection, true, &format!("http://{address}/v1"));
    assert_error(outcome, Connection, true, "OPENAI_BASE_URL");
}

#[tokio::test]
async fn a_key_that_the_server_echoes_is_hidden() {
    let key = "sk-SECRET/0123456789";
    for reply in [
        Reply::error(401, &format!("Incorrect API key provided: {key}")),
        Reply::status(500, "x".repeat(388) + key),
        Reply::status(500, format!(r#"{{"cut": "{}"#, key.replace('/', "\\/"))),
        Reply::events([json!({"error": {"echo": key}})]),
        Reply::raw(format!("data: {key}\n\n")),
    ] {
        let error = receive_with(reply, |client| client.api_key(key)).await.unwrap_err();
        assert!(
            error.to_string().contains("[hidden]") && !format!("{error:?}").contains("SECRET"),
            "{error}"
        );
    }
    let outcome = receive_with(Reply::error(401, "key x has expired"), |client| client.api_key("x")).await;
    assert_error(outcome, Auth, false, "key [hidden] has expired");
}
