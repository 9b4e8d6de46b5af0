//! A stand-in for Tavily on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

const KEY: &str = "test-search-key";

/// It finds one page for any query: `https://example.org/QUERY`, which says `All about QUERY.`
pub(crate) struct Search {
    url: String,
    queries: Receiver<String>,
}

impl Search {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (arrived, queries) = mpsc::channel();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let query = read_query(&socket);
                let page = json!({
                    "title": format!("On {query}"),
                    "url": format!("https://example.org/{query}"),
                    "content": format!("All about {query}."),
                });
                arrived.send(query).unwrap();
                write!(socket, "HTTP/1.0 200 OK\r\n\r\n{}", json!({ "results": [page] })).unwrap();
            }
        });
        Self { url, queries }
    }

    pub(crate) fn env(&self) -> [(&str, &str); 2] {
        [("TAVILY_API_KEY", KEY), ("TAVILY_BASE_URL", &self.url)]
    }

    /// In alphabetical order.
    pub(crate) fn queries(&self) -> Vec<String> {
        let mut queries: Vec<_> = self.queries.try_iter().collect();
        queries.sort();
        queries
    }
}

fn read_query(socket: &TcpStream) -> String {
    let mut request = BufReader::new(socket);
    let lines = request.by_ref().lines().map(|line| line.unwrap().to_lowercase());
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(head[0].starts_with("post /search ") && head.contains(&format!("authorization: bearer {KEY}")));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body: Value = serde_json::from_reader(request.take(length.parse().unwrap())).unwrap();
    body["query"].as_str().unwrap().to_owned()
}
