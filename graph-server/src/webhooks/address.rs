//! Keeps webhooks on the public internet, since any client can name one.

use std::net::Ipv6Addr;
use std::sync::Arc;

use graph_core::address::is_public;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::{Error, Result};

/// Judges an address in a URL, and is the resolver for a name. The addresses that it has judged are then the ones
/// connected to, so a name cannot change its answer in between.
#[derive(Clone)]
pub(super) struct Destinations {
    /// These need not be public. They are spelled as in a parsed URL.
    allowed: Arc<[String]>,
}

impl Destinations {
    pub(super) fn new(allowed: &[String]) -> Result<Self> {
        let host = |given: &String| {
            let bracketed = given.parse::<Ipv6Addr>().map_or_else(|_| given.clone(), |ip| format!("[{ip}]"));
            // With a port of our own, so that one in `given` fails.
            let url = Url::parse(&format!("http://{bracketed}:1")).ok();
            let url = url.filter(|url| url.port() == Some(1) && !given.contains(['*', '@', '/']));
            url.as_ref().and_then(Url::host_str).map(str::to_owned).ok_or_else(|| {
                Error::settings(format!("`{given}` is not a host without a port, such as `hooks.internal`"))
            })
        };
        Ok(Self { allowed: allowed.iter().map(host).collect::<Result<_>>()? })
    }

    /// Most names pass here, and are judged when they are resolved.
    pub(super) fn admits(&self, url: &Url) -> bool {
        let Some(host) = url.host_str() else { return false };
        // Parsing the URL has made forms such as `0x7f.1` plain.
        let address = host.trim_matches(['[', ']']).parse();
        self.is_allowed(host) || address.map_or(host != "localhost", is_public)
    }

    fn is_allowed(&self, host: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == host)
    }
}

impl Resolve for Destinations {
    fn resolve(&self, name: Name) -> Resolving {
        let is_allowed = self.is_allowed(name.as_str());
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let usable: Vec<_> = found.filter(|address| is_allowed || is_public(address.ip())).collect();
            if usable.is_empty() {
                return Err("its address is not public".into());
            }
            Ok(Box::new(usable.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only judges: nothing is looked up or connected to.
    fn admits(allowed: &[&str], host: &str) -> bool {
        let allowed: Vec<_> = allowed.iter().map(ToString::to_string).collect();
        Destinations::new(&allowed).unwrap().admits(&format!("http://{host}/").parse().unwrap())
    }

    #[test]
    fn only_public_addresses_and_allowed_hosts_are_admitted() {
        let private = "0 10.0.0.1 100.64.0.0 127.1 2130706433 0x7f.1 0177.0.0.1 169.254.0.1 172.31.255.255 192.0.0.8 \
                       192.168.1.1 198.18.0.1 224.0.0.1 user@10.0.0.1:81 LOCALHOST [::] [::1] [::127.0.0.1] \
                       [::ffff:127.0.0.1] [64:ff9b::10.0.0.1] [2002:c0a8:101::] [2001::1] [fd00::1] [fe80::1]";
        private.split(' ').for_each(|host| assert!(!admits(&[], host), "{host}"));
        let public =
            "11.0.0.0 100.128.0.0 172.32.0.0 223.255.255.255 [::ffff:11.0.0.1] [2600::1] hooks.example";
        public.split(' ').for_each(|host| assert!(admits(&[], host), "{host}"));

        let allowed = ["10.0.0.1", "0:0::1", "LocalHost"];
        assert!(["10.0.0.1:81", "[::1]", "localhost"].iter().all(|host| admits(&allowed, host)));
        assert!(!admits(&allowed, "10.0.0.2"));
        for wrong in ["", "*", "a:81", "http://a", "a?b"] {
            assert!(Destinations::new(&[wrong.into()]).is_err(), "{wrong}");
        }
    }

    #[tokio::test]
    async fn a_name_resolves_to_a_private_address_only_if_it_is_allowed() {
        for (allowed, resolves) in [(vec![], false), (vec!["localhost".to_owned()], true)] {
            let found = Destinations::new(&allowed).unwrap().resolve("localhost".parse().ok().unwrap()).await;
            assert_eq!(found.is_ok(), resolves);
        }
    }
}
