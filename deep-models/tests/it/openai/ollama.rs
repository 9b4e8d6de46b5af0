//! Ollama cuts a long request and answers all the same. The first two cases are from version 0.24.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use deep_models::{Model, ModelErrorKind};

use super::*;

/// Asks with about `sent` tokens. The server says that it has read `read`, and tells its `window` if it has one.
async fn ask(sent: usize, read: u64, window: Option<u64>) -> Result<Message, ModelError> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut socket = BufReader::new(socket.unwrap());
            let head: Vec<_> =
                (&mut socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            socket.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let choice =
                json!({ "message": { "role": "assistant", "content": "Hi" }, "finish_reason": "stop" });
            let other = json!({ "name": "other:latest", "context_length": 1024 });
            let (status, body) = match (head[0].starts_with("GET /api/ps "), window) {
                (false, _) => (
                    200,
                    json!({ "choices": [choice], "usage": { "prompt_tokens": read, "completion_tokens": 1 } }),
                ),
                (true, Some(window)) => {
                    (200, json!({ "models": [other, { "name": "Smol:latest", "context_length": window }] }))
                }
                (true, None) => (404, json!({})),
            };
            let head = "content-type: application/json\r\nconnection: close";
            write!(socket.get_mut(), "HTTP/1.1 {status} \r\n{head}\r\n\r\n{body}").unwrap();
        }
    });
    let model = Model::builder().model("ollama:smol").base_url(url).build().unwrap();
    model.complete(&ChatRequest::new([Message::user("fox ".repeat(sent))])).await
}

#[tokio::test]
async fn the_reply_to_a_request_that_was_cut_is_an_overflow_that_states_the_window() {
    for (sent, read) in [(3250, 2048), (2600, 1417), (1500, 2048)] {
        let error = ask(sent, read, Some(2048)).await.unwrap_err();
        assert_eq!((error.kind(), error.context_window()), (ModelErrorKind::ContextOverflow, Some(2048)));
        assert!(error.to_string().contains("OLLAMA_CONTEXT_LENGTH"), "{error}");
    }
}

#[tokio::test]
async fn a_low_count_alone_is_no_failure() {
    for (sent, read, window) in [(2000, 12, Some(2048)), (3250, 2048, None), (3250, 2800, Some(4096))] {
        assert_eq!(ask(sent, read, window).await.unwrap().text(), "Hi");
    }
}
