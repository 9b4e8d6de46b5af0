//! Connection URLs.
//!
//! In a URL that is wrong, any part may be a piece of the password. So no error quotes one, and a URL that could be
//! read in two ways is refused.

use std::collections::HashMap;
use std::error::Error as _;
use std::fmt::Write as _;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::fault::Fault;

/// Stands for a URL that cannot be shown.
pub(super) const HIDDEN: &str = "postgres://…";

/// Parameters that the driver does not know, or not in all their values.
const OURS: [&str; 5] = ["schema", "sslmode", "sslrootcert", "sslcert", "sslkey"];
const DRIVERS: [&str; 18] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];
/// With these a server that has vanished is noticed within half a minute. The URL's own come later, and win.
const DEFAULTS: &str = "application_name=deepgraph&connect_timeout=10&tcp_user_timeout=25\
                        &keepalives_idle=10&keepalives_interval=5&keepalives_retries=3";

const FORM: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, \
                    with any of @ / ? & % inside a part as %40 %2F %3F %26 %25";

/// A URL that has been read. It has no `Debug`, as the driver's shows too much.
pub(super) struct Url {
    pub config: Config,
    ours: HashMap<&'static str, String>,
}

fn without_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once("://")?;
    ["postgres", "postgresql"].iter().any(|ours| scheme.eq_ignore_ascii_case(ours)).then_some(rest)
}

fn wrong(why: &str) -> Fault {
    Fault::storage(format!("the URL {why}"), FORM)
}

/// Whether a slip in the punctuation has put a `password` parameter inside another part.
fn hides_password(part: &str) -> bool {
    percent_decode_str(part).decode_utf8_lossy().to_ascii_lowercase().contains("password=")
}

impl Url {
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        let rest = without_scheme(text.trim()).ok_or_else(|| wrong("does not start with postgres://"))?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if tail.contains('@') {
            return Err(wrong("has an @ after a / or a ?"));
        }
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let user = credentials.split(':').next().unwrap_or_default();
        if [user, hosts, path].into_iter().any(hides_password) || user.to_ascii_lowercase().contains("%3a") {
            return Err(wrong("has its password in the wrong place"));
        }

        let credentials = match credentials {
            "" => String::new(),
            _ => format!("{}@", credentials.replace('@', "%40")),
        };
        let (mut plain, mut ours) =
            (format!("postgres://{credentials}{hosts}{path}?{DEFAULTS}"), HashMap::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) =
                parameter.split_once('=').ok_or_else(|| wrong("has a parameter with no value"))?;
            if name != "password" && hides_password(value) {
                return Err(wrong("has its password in the wrong place"));
            } else if let Some(name) = OURS.into_iter().find(|known| *known == name) {
                let value = percent_decode_str(value).decode_utf8().map_err(|_| wrong("is not UTF-8"))?;
                ours.insert(name, value.into_owned());
            } else if DRIVERS.contains(&name) {
                let _ = write!(plain, "&{parameter}");
            } else {
                let known = [&OURS[..], &DRIVERS].concat().join(", ");
                return Err(wrong(&format!("has a parameter that is none of {known}")));
            }
        }
        // For the names that got this far, the driver says which has a wrong value, but not the value.
        let config: Config = plain.parse().map_err(|error: tokio_postgres::Error| {
            wrong(&format!(
                "cannot be read ({})",
                error.source().map(ToString::to_string).unwrap_or_default()
            ))
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(wrong("names no host"));
        }
        Ok(Self { config, ours })
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.ours.get(name).map(String::as_str)
    }

    /// Who connects to what, without the password. `schema` is shown if there is one.
    pub(super) fn describe(&self, schema: Option<&str>) -> String {
        let config = &self.config;
        let mut hosts: Vec<_> = config.get_hosts().iter().map(host_name).collect();
        if hosts.is_empty() {
            hosts.extend(config.get_hostaddrs().iter().map(ToString::to_string));
        }
        hosts.iter_mut().zip(config.get_ports()).for_each(|(host, port)| *host = format!("{host}:{port}"));
        let user = config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let database = config.get_dbname().map(|name| format!("/{name}")).unwrap_or_default();
        let schema = schema.map(|name| format!("?schema={name}")).unwrap_or_default();
        format!("postgres://{user}{}{database}{schema}", hosts.join(","))
            .replace(char::is_control, "\u{fffd}")
    }
}

fn host_name(host: &Host) -> String {
    match host {
        Host::Tcp(name) if name.contains(':') => format!("[{name}]"),
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.to_string_lossy().replace('/', "%2F"),
    }
}
