//! HTTPS.

use std::net::Ipv4Addr;
use std::sync::Arc;

use futures::StreamExt;
use graph_checkpoint::Memory;
use graph_server::{ErrorKind, Server};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::support::{TestServer, in_time};

const PEM: &str = include_str!("../../fixtures/localhost.pem");

#[tokio::test]
#[allow(deprecated, reason = "the server uses ring too")]
async fn with_a_certificate_requests_and_sockets_are_served_only_over_tls() {
    let server = TestServer::with(|server| server.tls(PEM, PEM)).await;
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(PEM.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    let connect = async || {
        let plain = TcpStream::connect(server.address).await.unwrap();
        in_time(connector.connect("localhost".try_into().unwrap(), plain)).await.unwrap()
    };
    let request = b"POST /threads HTTP/1.0\r\nhost: localhost\r\n\r\n";

    // A client that never finishes its handshake holds nobody up.
    let _silent = TcpStream::connect(server.address).await.unwrap();
    let (mut plain, mut answer) = (TcpStream::connect(server.address).await.unwrap(), Vec::new());
    plain.write_all(request).await.unwrap();
    let _ = in_time(plain.read_to_end(&mut answer)).await;
    assert!(!answer.starts_with(b"HTTP"));

    let (mut secure, mut answer) = (connect().await, String::new());
    secure.write_all(request).await.unwrap();
    secure.flush().await.unwrap();
    in_time(secure.read_to_string(&mut answer)).await.unwrap();
    let thread: serde_json::Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    let url = format!("wss://localhost/threads/{}/ws", thread["thread_id"].as_str().unwrap());
    let (mut socket, _) = in_time(tokio_tungstenite::client_async(url, connect().await)).await.unwrap();
    assert!(in_time(socket.next()).await.unwrap().unwrap().to_text().unwrap().contains("thread_id"));
}

#[tokio::test]
async fn a_certificate_that_cannot_be_used_is_refused_without_being_quoted() {
    let (certificate, key) = PEM.split_at(PEM.find("-----BEGIN PRIVATE").unwrap());
    for (certificate, key) in [(key, certificate), (certificate, ""), ("", key)] {
        let bound = Server::new(Memory::new()).tls(certificate, key).bind((Ipv4Addr::LOCALHOST, 0)).await;
        let error = bound.err().unwrap();
        assert!(error.kind() == ErrorKind::Settings && !error.to_string().contains("-----"), "{error}");
    }
    assert!(Server::new(Memory::new()).tls(PEM, PEM).start().await.is_err());
}
