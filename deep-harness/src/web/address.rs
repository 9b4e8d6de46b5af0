//! Keeps fetches on the public internet. Anyone can get a URL into search results, or redirect one.

use std::sync::Arc;

use deep_models::__http::literal_address;
use graph_core::address::is_public;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// Judges an address in a URL, and is the resolver for a name: the addresses that it judged are then the ones
/// connected to, so a name cannot change its answer in between.
#[derive(Clone)]
pub(super) struct Guard {
    private_hosts: Arc<[String]>,
}

impl Guard {
    pub(super) fn new(private_hosts: Vec<String>) -> Self {
        Self { private_hosts: private_hosts.into() }
    }

    pub(super) fn admits(&self, url: &Url) -> bool {
        literal_address(url).is_none_or(|address| is_public(address) || self.exempts(&address.to_string()))
    }

    fn exempts(&self, host: &str) -> bool {
        self.private_hosts
            .iter()
            .any(|given| given == "*" || given.trim_matches(['[', ']']).eq_ignore_ascii_case(host))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let is_exempt = self.exempts(name.as_str());
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|address| is_exempt || is_public(address.ip())).collect();
            if allowed.is_empty() {
                return Err("its address is not public".into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only judges: nothing is looked up or connected to.
    fn admits(allowed: &[&str], host: &str) -> bool {
        let guard = Guard::new(allowed.iter().map(ToString::to_string).collect());
        guard.admits(&format!("http://{host}/").parse().unwrap())
    }

    #[test]
    fn addresses_that_are_not_public_are_refused_in_every_spelling() {
        let hosts = "0.0.0.0 0 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 \
                     169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 \
                     255.255.255.255 user@10.0.0.1:81 [::] [::1] [::127.0.0.1] [::ffff:127.0.0.1] [::ffff:a9fe:1] \
                     [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2002:c0a8:101::] [2001::1] [2001:db8::1] [fc00::1] [fd00::1] \
                     [fe80::1] [fec0::1] [ff02::1] 168.63.129.16";
        for host in hosts.split(' ') {
            assert!(!admits(&[], host), "{host}");
        }
    }

    #[test]
    fn their_public_neighbours_are_admitted() {
        let hosts = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0 \
                     223.255.255.255 [::ffff:11.0.0.1] [64:ff9b::11.0.0.1] [2001:200::1] [2600::1]";
        for host in hosts.split(' ') {
            assert!(admits(&[], host), "{host}");
        }
    }

    #[test]
    fn an_exemption_covers_only_its_host() {
        assert!(
            admits(&["10.0.0.1"], "10.0.0.1:81")
                && admits(&["[fd00::1]"], "[fd00::1]")
                && admits(&["*"], "[::1]")
        );
        assert!(!admits(&["10.0.0.1"], "10.0.0.10"));
    }
}
