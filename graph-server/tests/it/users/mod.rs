//! A server for many users.

mod limits;
mod owners;
mod private_channels;
mod removed;
mod scheduled;
mod tls;
mod tokens;
mod walk;

use std::time::Duration;

use graph_server::{Caller, Denied, Server};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Error;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::{WebSocketStream, client_async};

use crate::support::{Client, in_time};

/// The token of each user starts with this.
const TOKEN: &str = "t0ken-of-";
const KEY: &str = "the-servers-key";

/// `root` is an administrator.
fn with_users(server: Server) -> Server {
    server.api_key(KEY).authenticate(|request| async move {
        let user = request.tokens().iter().find_map(|token| token.strip_prefix(TOKEN).map(Caller::new));
        let user = user.ok_or_else(Denied::missing)?.with_role("member");
        Ok(if user.id == "root" { user.admin() } else { user })
    })
}

fn user(server: &Client, name: &str) -> Client {
    server.with("authorization", &format!("Bearer {TOKEN}{name}"))
}

async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

fn id(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Signs in as a browser does, and gives the status of a refusal.
async fn socket(server: &Client, name: &str, path: &str) -> Result<WebSocketStream<TcpStream>, u16> {
    let mut request = format!("ws://{}{path}", server.address).into_client_request().unwrap();
    let protocols = format!("deepgraph, key.{TOKEN}{name}");
    request.headers_mut().insert("sec-websocket-protocol", protocols.parse().unwrap());
    match in_time(client_async(request, TcpStream::connect(server.address).await.unwrap())).await {
        Ok((socket, _)) => Ok(socket),
        Err(Error::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}
