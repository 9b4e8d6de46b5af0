//! A scripted HTTP server on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Clone, Default)]
pub(crate) struct Request {
    pub method: String,
    pub path: String,
    /// The header lines, in lower case.
    pub headers: String,
    pub body: Value,
}

pub(crate) enum Reply {
    /// A status, a header line, and a body.
    Whole(u16, String, Vec<u8>),
    /// Nothing, until the client hangs up.
    Stall,
    /// Text without end.
    Endless,
}

impl Reply {
    pub(crate) fn typed(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::Whole(200, format!("Content-Type: {content_type}"), body.into())
    }

    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self::Whole(status, "Content-Type: application/json".into(), body.to_string().into())
    }

    pub(crate) fn redirect(to: &str) -> Self {
        Self::Whole(307, format!("Location: {to}"), Vec::new())
    }
}

pub(crate) struct Site {
    pub address: SocketAddr,
    /// One for each connection, even if nothing readable came over it.
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Site {
    pub(crate) fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1:0", script).unwrap()
    }

    pub(crate) fn at(
        address: &str,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let site = Self { address: listener.local_addr()?, requests: Arc::default() };
        let (script, requests) = (Arc::new(script), site.requests.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (script, requests) = (script.clone(), requests.clone());
                std::thread::spawn(move || {
                    let request = read(&socket).unwrap_or_default();
                    requests.lock().unwrap().push(request.clone());
                    send(&socket, script(&request))
                });
            }
        });
        Ok(site)
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(socket: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(socket);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ').map(str::to_owned);
    let headers = head[1..].join("\n").to_lowercase();
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    Some(Request { method: words.next()?, path: words.next()?, headers, body })
}

fn send(mut socket: &TcpStream, reply: Reply) -> io::Result<()> {
    match reply {
        Reply::Whole(status, header, body) => {
            let length = body.len();
            write!(
                socket,
                "HTTP/1.1 {status} Scripted\r\n{header}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            )?;
            socket.write_all(&body)
        }
        Reply::Stall => io::copy(&mut socket, &mut io::sink()).map(drop),
        Reply::Endless => {
            socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n")?;
            io::copy(&mut io::repeat(b'x'), &mut socket).map(drop)
        }
    }
}

/// Waits for something that another process or thread does.
pub(crate) async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("it never happened that {what}");
}

/// The result that a model gets from one call.
pub(crate) async fn call(tools: &[deep_harness::Tool], name: &str, arguments: Value) -> deep_models::Message {
    let agent =
        deep_harness::Agent::builder(crate::stage::one_turn([(name, arguments)])).tools(tools.to_vec());
    let outcome = agent.build().unwrap().run(deep_harness::Agent::input("go")).await.unwrap();
    crate::stage::results(&outcome.state).remove(0)
}

#[track_caller]
pub(crate) fn assert_fails(result: &deep_models::Message, code: &str, parts: &[&str]) {
    let text = result.text();
    assert_eq!(result.error_code(), Some(code), "{text}");
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}
