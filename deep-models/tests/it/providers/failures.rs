//! Every way to fail, for each of the three.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use deep_models::ModelErrorKind::{self, *};
use tracing::instrument::WithSubscriber;
use tracing::{Event, Metadata, Subscriber, span};

use super::bedrock::frames;
use super::*;

const ANTHROPIC: &str = "anthropic:m";
const GEMINI: &str = "gemini:m";
const BEDROCK: &str = "bedrock:m";
const ALL: [&str; 3] = [ANTHROPIC, GEMINI, BEDROCK];

/// The start of a stream.
fn half(model: &str) -> Vec<u8> {
    match model {
        ANTHROPIC => sse([anthropic::start(0, json!({"type": "text", "text": "Half"}))]).into(),
        GEMINI => sse([gemini::chunk(json!([{"text": "Half"}]), None)]).into(),
        _ => frames([bedrock::delta(0, json!({"text": "Half"}))]),
    }
}

fn anthropic_error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn gemini_error(code: u16, message: &str) -> Value {
    json!({"error": {"code": code, "message": message, "status": "SOME_STATUS"}})
}

async fn fail(model: &str, reply: Reply, configure: impl FnOnce(ModelBuilder) -> ModelBuilder) -> ModelError {
    let server = TestServer::with_replies([reply]).unwrap();
    configure(client(model, &server)).build().unwrap().complete(&hello()).await.unwrap_err()
}

#[track_caller]
fn assert_kind(error: &ModelError, kind: ModelErrorKind) {
    assert_eq!(error.kind(), kind, "{error}");
}

#[tokio::test]
async fn refusals_have_kinds_streamed_or_not() {
    let invalid = |message| anthropic_error("invalid_request_error", message);
    let aws = |message| json!({"message": message});
    let too_long = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    for (model, status, body, kind) in [
        (ANTHROPIC, 400, invalid("prompt is too long: 210000 tokens > 200000 maximum"), ContextOverflow),
        (
            ANTHROPIC,
            400,
            invalid("input length and `max_tokens` exceed context limit: 9 + 9 > 9"),
            ContextOverflow,
        ),
        (ANTHROPIC, 413, anthropic_error("request_too_large", "too big"), ContextOverflow),
        (ANTHROPIC, 400, invalid("Your credit balance is too low to access the Anthropic API."), Quota),
        (ANTHROPIC, 400, invalid("tools.0: bad"), BadRequest),
        (ANTHROPIC, 401, anthropic_error("authentication_error", "invalid x-api-key"), Auth),
        (ANTHROPIC, 404, anthropic_error("not_found_error", "model: m"), Config),
        (ANTHROPIC, 529, anthropic_error("overloaded_error", "Overloaded"), Server),
        (GEMINI, 400, gemini_error(400, too_long), ContextOverflow),
        (GEMINI, 400, gemini_error(400, "API key not valid. Please pass a valid API key."), Auth),
        (GEMINI, 503, gemini_error(503, "The model is overloaded."), Server),
        (BEDROCK, 400, aws("Input is too long for requested model."), ContextOverflow),
        (BEDROCK, 400, aws("Too many input tokens. Max input tokens: 8"), ContextOverflow),
        (BEDROCK, 429, aws("Too many tokens, please wait before trying again."), RateLimit),
        (BEDROCK, 403, json!({"Message": "Authentication failed"}), Auth),
        (BEDROCK, 424, aws("The model failed."), Server),
    ] {
        for streaming in [true, false] {
            let error =
                fail(model, Reply::status(status, body.to_string()), |client| client.streaming(streaming))
                    .await;
            assert_eq!((error.kind(), error.status()), (kind, Some(status)), "{error}");
            assert!(!error.to_string().contains('{'), "{error}");
        }
    }
}

#[tokio::test]
async fn the_wait_comes_from_the_header_or_from_googles_body() {
    let mut google = gemini_error(429, "Quota exceeded");
    google["error"]["details"] =
        json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"}]);
    let headed = ALL.map(|model| (model, Reply::error(429, "busy").with_header("retry-after", "2")));
    for (model, reply) in headed.into_iter().chain([(GEMINI, Reply::status(429, google.to_string()))]) {
        let error = fail(model, reply, |client| client).await;
        assert_eq!((error.kind(), error.retry_after()), (RateLimit, Some(Duration::from_secs(2))));
    }
}

#[tokio::test]
async fn an_error_after_http_200_is_never_an_answer() {
    let event = |event| Vec::from(sse([event]));
    let exception = |kind, message| frames([(kind, json!({"message": message}))]);
    for (model, rest, kind) in [
        (ANTHROPIC, event(anthropic_error("overloaded_error", "Overloaded")), Server),
        (ANTHROPIC, event(anthropic_error("rate_limit_error", "Slow down")), RateLimit),
        (ANTHROPIC, b"event: content_block_delta\ndata: <html>\n\n".into(), Decode),
        (GEMINI, event(gemini_error(429, "Slow down")), RateLimit),
        (GEMINI, event(gemini::chunk(json!([]), Some("MALFORMED_FUNCTION_CALL"))), Server),
        (GEMINI, event(gemini::chunk(json!(7), None)), Decode),
        (BEDROCK, exception("throttlingException", "Too many tokens"), RateLimit),
        (BEDROCK, exception("validationException", "prompt is too long"), ContextOverflow),
        (BEDROCK, exception("modelStreamErrorException", "Failed"), Server),
        (
            BEDROCK,
            half(BEDROCK).into_iter().map(|byte| if byte == b'H' { b'h' } else { byte }).collect(),
            Decode,
        ),
    ] {
        assert_kind(&fail(model, Reply::raw([half(model), rest].concat()), |client| client).await, kind);
    }
}

#[tokio::test]
async fn a_reply_that_ends_anywhere_before_its_finish_is_never_an_answer() {
    for model in ALL {
        let half = half(model);
        for end in (0..half.len()).step_by(7).chain([half.len()]) {
            for reply in [Reply::raw(&half[..end]), Reply::raw(&half[..end]).then_disconnect()] {
                assert_kind(&fail(model, reply, |client| client).await, IncompleteStream);
            }
        }
        assert_kind(&receive_whole(model, json!({"hello": 1})).await.unwrap_err(), Decode);
    }
}

#[tokio::test]
async fn time_and_size_are_bounded() {
    let impatient = |client: ModelBuilder| client.idle_timeout(Duration::from_millis(50));
    for model in ALL {
        let late = || Reply::raw("").with_delay(Duration::from_secs(600));
        assert_kind(&fail(model, Reply::raw(half(model)).then_stall(), impatient).await, Timeout);
        assert_kind(&fail(model, late(), impatient).await, Timeout);
        assert_kind(&fail(model, late(), |client| impatient(client).streaming(false)).await, Timeout);
        assert_kind(
            &fail(model, Reply::raw(half(model).repeat(9)), |client| client.max_reply_bytes(300)).await,
            Decode,
        );
    }
}

#[tokio::test]
async fn a_closed_port_and_a_redirect_are_named() {
    // Bound but not listening, so that no other test gets the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap();
    for model in ALL {
        for streaming in [true, false] {
            let elsewhere =
                |client: ModelBuilder| client.base_url(format!("http://{closed}")).streaming(streaming);
            assert_kind(&fail(model, Reply::raw(""), elsewhere).await, Connection);
        }
        let redirect = Reply::status(307, "").with_header("Location", "/v1/messages");
        assert!(fail(model, redirect, |client| client).await.to_string().contains("redirects"));
    }
}

#[tokio::test]
async fn a_handshake_that_never_ends_meets_the_connect_timeout() {
    let deaf = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", deaf.local_addr().unwrap());
    for model in ALL.into_iter().chain(["openai:m"]) {
        let hasty = |client: ModelBuilder| {
            client
                .base_url(&url)
                .connect_timeout(Duration::from_millis(50))
                .idle_timeout(Duration::from_secs(8))
        };
        assert_kind(&fail(model, Reply::raw(""), hasty).await, Connection);
    }
}

/// Keeps the text of every event, at any level.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl Subscriber for Log {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn event(&self, event: &Event<'_>) {
        self.0.lock().unwrap().push_str(&format!("{event:?}"));
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[tokio::test]
async fn a_key_that_the_server_echoes_is_in_no_error_and_no_log() {
    let (log, echo) = (Log::default(), format!("bad key {KEY}"));
    let calls = async {
        tracing::trace!("the log works");
        let events = [
            Vec::from(sse([anthropic_error("api_error", &echo)])),
            sse([gemini_error(500, &echo)]).into(),
            frames([("internalServerException", json!({"message": echo}))]),
        ];
        for (model, event) in ALL.into_iter().zip(events) {
            let (refusal, page) = (Reply::error(401, &echo), Reply::status(200, echo.clone()));
            for (reply, streaming) in
                [(refusal.clone(), true), (refusal, false), (page, false), (Reply::raw(event), true)]
            {
                let said = format!("{:?}", fail(model, reply, |client| client.streaming(streaming)).await);
                assert!(said.contains("bad key [hidden]") && !said.contains(KEY), "{said}");
            }
        }
    };
    calls.with_subscriber(log.clone()).await;
    let log = log.0.lock().unwrap();
    assert!(log.contains("the log works") && !log.contains(KEY), "{log}");
}
