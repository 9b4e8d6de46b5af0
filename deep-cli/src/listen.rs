//! Putting a server on an address, until a signal stops it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use graph_server::{DEFAULT_ADDRESS, Server};

use crate::config::Callers;
use crate::env::API_KEY;
use crate::exit::{Exit, Failure, Result};
use crate::flags::Place;
use crate::signals::Signals;
use crate::{env, terminal, text_file};

#[derive(clap::Args)]
pub(crate) struct ListenFlags {
    /// The IP address to listen on. One that is not loopback needs a key in DEEPGRAPH_API_KEY, or users
    #[arg(long, value_name = "IP", default_value_t = DEFAULT_ADDRESS.ip(), value_parser = parse_host)]
    host: IpAddr,
    /// The port; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = DEFAULT_ADDRESS.port())]
    port: u16,
    /// A name that clients reach the server by; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// A site whose pages may call the server, such as http://localhost:3000; may be repeated
    #[arg(long, value_name = "URL")]
    allow_origin: Vec<String>,
    /// Serve HTTPS with this certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM. Keep it outside the agent's files
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn parse_host(text: &str) -> Result<IpAddr, &'static str> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| "give an IP address, such as 127.0.0.1 or 0.0.0.0")
}

impl ListenFlags {
    /// Reads the key. It comes first, so that a refusal has started and created nothing.
    pub(crate) fn check(self, place: &Place, callers: Option<Callers>) -> Result<Listen> {
        env::load(&place.workspace()?);
        let key = env::read(|var| var(API_KEY))?.filter(|key| !key.is_empty());
        if key.is_none() && callers.is_none() && !self.host.to_canonical().is_loopback() {
            return Err(Failure::usage(format!(
                "other machines can reach {}, so it needs a key; set {API_KEY} in the environment or in {}",
                self.host,
                env::FILE_NAME
            )));
        }
        let tls = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => Some((read_pem(certificate)?, read_pem(key)?)),
            None => None,
        };
        Ok(Listen { flags: self, key, callers, tls })
    }
}

fn read_pem(path: &Path) -> Result<String> {
    let text = std::fs::File::open(path).and_then(|file| text_file::read(file, 1));
    text.map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))
}

/// An address that may be listened on.
pub(crate) struct Listen {
    flags: ListenFlags,
    key: Option<String>,
    pub callers: Option<Callers>,
    /// The certificates and their key.
    tls: Option<(String, String)>,
}

impl Listen {
    /// The file of the private key, which the agent must not read.
    pub(crate) fn tls_key(&self) -> Option<&Path> {
        self.flags.tls_key.as_deref()
    }

    /// Serves until a signal comes, then drains. A second signal does not wait for anything.
    pub(crate) async fn serve(self, server: Server) -> Result<Exit> {
        let Self { flags, key, callers, tls } = self;
        let (has_key, has_users) = (key.is_some(), callers.is_some());
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server = callers.into_iter().fold(server, |server, callers| callers.admit_to(server));
        let server =
            tls.into_iter().fold(server, |server, (certificates, key)| server.tls(certificates, key));
        let server = key.into_iter().fold(server, Server::api_key);
        let server = flags.allow_host.into_iter().fold(server, Server::allow_host);
        let server = flags.allow_origin.into_iter().fold(server, Server::allow_origin);
        let signals = Signals::watch()?;
        let listening = server.bind(SocketAddr::new(flags.host, flags.port)).await?;

        let address = listening.address();
        let inspector = format!("{scheme}://{}/inspector", from_here(address));
        terminal::print(format_args!("Listening on {scheme}://{address}\nInspector: {inspector}"))?;
        if has_users {
            terminal::note("Clients need a user's key or token.");
        } else if has_key {
            terminal::note(format_args!("Clients need the key in {API_KEY}."));
        }

        signals.stop_gently(async |stop| listening.serve_until(stop).await).await?;
        Ok(Exit::Done)
    }
}

/// A browser cannot open `0.0.0.0`.
fn from_here(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_address_is_shown_as_loopback() {
        for (bound, shown) in
            [("0.0.0.0:7", "127.0.0.1:7"), ("[::]:7", "[::1]:7"), ("127.0.0.2:7", "127.0.0.2:7")]
        {
            assert_eq!(from_here(bound.parse().unwrap()).to_string(), shown);
        }
    }
}
