//! An HTTP client that sends exactly what it is told to, and never waits for ever.

#![allow(dead_code, reason = "two test programs share it")]

use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{HeaderMap, Request};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

pub(crate) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it should have happened by now")
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[derive(Clone)]
pub(crate) struct Client {
    pub address: SocketAddr,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self {
            address,
            headers: vec![("host", address.to_string()), ("content-type", "application/json".into())],
        }
    }

    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| *other != name);
        client.headers.push((name, value.to_owned()));
        client
    }

    /// Gives the response as soon as its headers have come.
    pub(crate) async fn send(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Response {
        let io = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await.unwrap();
        tokio::spawn(connection);
        let request = Request::builder().method(method).uri(path);
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let response = in_time(sender.send_request(request.body(Full::new(body.into())).unwrap())).await;
        let (head, body) = response.unwrap().into_parts();
        Response {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            unread: Vec::new(),
            is_broken: false,
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Response {
        self.send("GET", path, "").await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Response {
        self.send("POST", path, body.to_string()).await
    }

    pub(crate) async fn read(&self, path: &str) -> Value {
        self.get(path).await.ok().await
    }

    pub(crate) async fn call(&self, path: &str, body: Value) -> Value {
        self.post(path, body).await.ok().await
    }

    /// Creates a thread, and gives its path.
    pub(crate) async fn thread(&self) -> String {
        format!("/threads/{}", self.call("/threads", json!({})).await["thread_id"].as_str().unwrap())
    }

    /// Creates a run, and gives its path.
    pub(crate) async fn start(&self, thread: &str, body: Value) -> String {
        let run = self.call(&format!("{thread}/runs"), body).await;
        format!("/threads/{}/runs/{}", run["thread_id"].as_str().unwrap(), run["run_id"].as_str().unwrap())
    }

    pub(crate) async fn join(&self, run: &str) -> Value {
        self.read(&format!("{run}/join")).await
    }

    pub(crate) async fn values(&self, thread: &str) -> Value {
        self.read(&format!("{thread}/state")).await["values"].take()
    }
}

pub(crate) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// Whether the connection ended before the body did.
    pub is_broken: bool,
    body: Incoming,
    unread: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Event {
    pub name: String,
    pub data: Value,
    pub id: Option<String>,
}

impl Response {
    pub(crate) fn header(&self, name: &str) -> String {
        self.headers.get(name).map(|value| value.to_str().unwrap().to_owned()).unwrap_or_default()
    }

    async fn read_more(&mut self) -> bool {
        match in_time(self.body.frame()).await {
            Some(Ok(frame)) => self.unread.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(_)) => self.is_broken = true,
            None => return false,
        }
        !self.is_broken
    }

    pub(crate) async fn text(mut self) -> String {
        while self.read_more().await {}
        String::from_utf8(self.unread).unwrap()
    }

    pub(crate) async fn ok(self) -> Value {
        let (status, text) = (self.status, self.text().await);
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// The status and the reason of a refusal.
    pub(crate) async fn refusal(self) -> (u16, String) {
        let (status, text) = (self.status, self.text().await);
        let body: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{status}: {text}"));
        (status, body["detail"].as_str().unwrap_or_else(|| panic!("{status}: {text}")).to_owned())
    }

    pub(crate) async fn event(&mut self) -> Option<Event> {
        loop {
            let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") else {
                self.read_more().await.then_some(())?;
                continue;
            };
            let text = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
            if let Some((name, data)) = field("event: ").zip(field("data: ")) {
                return Some(Event { name, data: serde_json::from_str(&data).unwrap(), id: field("id: ") });
            }
        }
    }

    pub(crate) async fn events(&mut self) -> Vec<Event> {
        assert_eq!(self.header("content-type"), "text/event-stream");
        let mut events = Vec::new();
        while let Some(event) = self.event().await {
            events.push(event);
        }
        events
    }
}

/// The data of the events that have this name.
pub(crate) fn named(events: &[Event], name: &str) -> Value {
    events.iter().filter(|event| event.name == name).map(|event| event.data.clone()).collect()
}

/// `base` with the fields of `more`.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
