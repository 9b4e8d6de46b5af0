//! Tool names that every provider takes: a letter, then up to 63 ASCII letters, digits, `_` and `-`.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

const MAX_NAME: usize = 64;
const MAX_SERVER: usize = 24;

/// What the names of a server's tools start with.
///
/// ```
/// assert_eq!(deep_harness::mcp::tool_prefix("github"), "github__");
/// assert_eq!(deep_harness::mcp::tool_prefix("1 Password"), "mcp_1_Password__");
/// ```
pub fn tool_prefix(server: &str) -> String {
    // With no `__` inside or `_` at the end, no prefix starts with another.
    let mut name = plain(server).split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name = format!("mcp_{name}").trim_end_matches('_').to_owned();
    }
    if name.len() > MAX_SERVER || !server.is_ascii() {
        name = hashed(&name, server, MAX_SERVER);
    }
    name + "__"
}

/// Names each tool, and drops one that is listed twice. The order of the list changes nothing.
pub(super) fn assign<T>(
    server: &str,
    mut tools: Vec<T>,
    name_of: impl Fn(&T) -> &str,
) -> BTreeMap<String, T> {
    // A name that needs no change has the first claim to itself.
    tools.sort_by_cached_key(|tool| (plain(name_of(tool)) != name_of(tool), name_of(tool).to_owned()));
    tools.dedup_by(|a, b| name_of(a) == name_of(b));
    let (prefix, mut named) = (tool_prefix(server), BTreeMap::new());
    for tool in tools {
        let own = name_of(&tool);
        let mut name = format!("{prefix}{}", plain(own));
        if name.len() > MAX_NAME || !own.is_ascii() || named.contains_key(&name) {
            name = prefix.clone() + &hashed(&plain(own), own, MAX_NAME - prefix.len());
        }
        named.entry(name).or_insert(tool);
    }
    named
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The start of `name` and a hash of `original`, within `limit`.
fn hashed(name: &str, original: &str, limit: usize) -> String {
    let hash = format!("_{:08x}", xxh3_64(original.as_bytes()) >> 32);
    let start = name[..name.len().min(limit - hash.len())].trim_end_matches('_');
    format!("{start}{hash}").trim_start_matches('_').to_owned()
}
