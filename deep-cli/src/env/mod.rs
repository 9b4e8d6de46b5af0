//! Variables: those of the process, then those of the workspace's `.env`. The file's are never set in the
//! process, so no command or server that it starts gets them.

mod file;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::exit::{Failure, Result};
use crate::letter_case::misnamed;
use crate::trust::{Item, Record, listed, shown_url};
use crate::{database, terminal};

pub(crate) const FILE_NAME: &str = ".env";
/// A server's own key. A name with `_API_KEY` in it is kept from commands even when they inherit the environment.
pub(crate) const API_KEY: &str = "DEEPGRAPH_API_KEY";

static FROM_FILE: OnceLock<BTreeMap<String, String>> = OnceLock::new();
/// The variables that need consent and do not have it.
static UNTRUSTED: OnceLock<BTreeMap<&str, Item>> = OnceLock::new();

/// Reads the workspace's file, once. It is often another program's too, so its faults are only warnings.
pub(crate) fn load(workspace: &Path) {
    FROM_FILE.get_or_init(|| {
        let path = workspace.join(FILE_NAME);
        if let Some(remedy) = misnamed(&path) {
            terminal::note(format_args!("warning: {remedy}"));
        }
        let file = file::read(&path);
        for fault in file.faults {
            terminal::note(format_args!("warning: {}: {fault}", path.display()));
        }
        for name in [database::VARIABLE, database::KEY_VARIABLE]
            .into_iter()
            .filter(|it| file.values.contains_key(*it))
        {
            let path = path.display();
            terminal::note(format_args!("warning: {path}: {name} is ignored; set it in the environment"));
        }
        file.values
    });
    UNTRUSTED.get_or_init(|| {
        let record = Record::of(workspace);
        requests_by_name().filter(|(_, request)| !record.allows(request)).collect()
    });
}

/// What consent to the file covers. Most of it may be another program's, so only a variable that is read needs it.
pub(crate) fn requests() -> impl Iterator<Item = Item> {
    requests_by_name().map(|(_, request)| request)
}

fn requests_by_name() -> impl Iterator<Item = (&'static str, Item)> {
    FROM_FILE.get().into_iter().flatten().filter_map(|(name, value)| {
        let summary = if value.contains("://") || has_word(name, ADDRESS_WORDS) && !is_secret(name) {
            format!("use {name}={:?} from {FILE_NAME}", shown_url(value))
        } else if HARMLESS.contains(&name.as_str()) {
            return None;
        } else {
            format!("use the value of {name} from {FILE_NAME}")
        };
        Some((name.as_str(), Item::new(summary, value)))
    })
}

/// A variable whose value goes to no server and chooses none, so that it needs no consent.
pub(crate) fn unsent(name: &str) -> Option<String> {
    from_process(name).or_else(|| from_file(name))
}

/// No setting can have the database's keys sent to a server or given to a program.
fn from_process(name: &str) -> Option<String> {
    let is_database_key = name.to_ascii_uppercase().starts_with(database::KEY_VARIABLE);
    std::env::var(name).ok().filter(|value| !value.is_empty() && !is_database_key)
}

fn from_file(name: &str) -> Option<String> {
    let value = FROM_FILE.get().and_then(|values| values.get(name)).cloned();
    if value.is_none() && from_process(name).is_none() {
        warn_of_other_case(name);
    }
    value
}

/// Lends a lookup to `configure`, which reads the variables of one server: a model's, say.
///
/// The file may have come with someone else's project. So this fails if the file gave an address and the process a
/// secret, since the file would choose where the user's key is sent. It also fails if the file gave, without consent,
/// an address or a key: whoever owns a key can read what is sent with it, in the provider's logs.
pub(crate) fn read<T>(configure: impl FnOnce(&dyn Fn(&str) -> Option<String>) -> T) -> Result<T> {
    let (address, secret) = (RefCell::new(None), RefCell::new(None));
    let (untrusted, is_own_server) = (RefCell::new(BTreeSet::new()), Cell::new(false));
    let configured = configure(&|name| {
        let filed = from_file(name);
        let Some(own) = from_process(name) else {
            if filed.as_ref().is_some_and(|value| is_address(name, value)) {
                address.replace(Some(name.to_owned()));
            }
            if UNTRUSTED.get().is_some_and(|all| all.contains_key(name)) {
                untrusted.borrow_mut().insert(name.to_owned());
            }
            return filed;
        };
        is_own_server
            .set(is_own_server.get() || has_word(name, ADDRESS_WORDS) && !SHARED_ADDRESSES.contains(&name));
        if is_secret(name) && filed.as_ref() != Some(&own) {
            secret.replace(Some(name.to_owned()));
        }
        Some(own)
    });
    // A key for a server that the user's own environment names changes nothing about who receives the requests.
    let needs_consent =
        !untrusted.borrow().is_empty() && (address.borrow().is_some() || !is_own_server.get());
    match address.into_inner().zip(secret.into_inner()) {
        Some((address, secret)) => Err(Failure::usage(format!(
            "{FILE_NAME} sets {address}, but {secret} comes from your environment, and a file may not choose \
             where that is sent. If you trust the address, export {address} too; or unset {secret} and put it \
             in {FILE_NAME}"
        ))),
        None if needs_consent => Err(Failure::usage(format!(
            "{FILE_NAME} sets {}, which needs your consent, since the file may have come with someone else's \
             project. It would let the workspace:{}\nIf you trust it, run `deepgraph trust` in that folder.",
            Vec::from_iter(untrusted.take()).join(" and "),
            listed(UNTRUSTED.get().into_iter().flat_map(BTreeMap::values)),
        ))),
        None => Ok(configured),
    }
}

/// For a variable that is wanted and unset. The file's other names may be another program's.
fn warn_of_other_case(name: &str) {
    static WARNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut filed = FROM_FILE.get().into_iter().flat_map(BTreeMap::keys);
    if let Some(other) = filed.find(|other| other.eq_ignore_ascii_case(name))
        && WARNED.lock().insert(other)
    {
        terminal::note(format_args!(
            "warning: {FILE_NAME}: {other} is not read, since letter case counts; write {name}"
        ));
    }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split('_').any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

const ADDRESS_WORDS: &[&str] = &["URL", "URI", "BASE", "HOST", "PORT", "ENDPOINT", "PROXY", "ADDRESS"];
const SECRET_WORDS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSWORD", "HEADERS"];
const PLAIN_WORDS: &[&str] = &["MODEL", "REGION", "NAME"];
/// Unless one is a URL, these choose only among the providers for which the user has a key.
const HARMLESS: &[&str] = &["MODEL_NAME", "AWS_REGION", "AWS_DEFAULT_REGION", "CLOUD_ML_REGION", LOCATION];
/// A region by another name.
const LOCATION: &str = "GOOGLE_CLOUD_LOCATION";
/// Any account's key works at these addresses, so a file's key would choose who receives the requests.
const SHARED_ADDRESSES: &[&str] = &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "LANGSMITH_ENDPOINT"];
/// These choose an account, so a file's need consent. The user's own are no secrets.
const ACCOUNTS: &[&str] = &[
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "AWS_PROFILE",
    "AZURE_CLIENT_ID",
    "AZURE_TENANT_ID",
    "AZURE_TOKEN_CREDENTIALS",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_PROJECT",
    "LANGSMITH_WORKSPACE_ID",
];

/// Whether it could steer a request. A name that says nothing could be a part of a URL, so it counts.
fn is_address(name: &str, value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if name == LOCATION {
        return !is_word;
    }
    value.contains("://")
        || ACCOUNTS.contains(&name)
        || has_word(name, ADDRESS_WORDS)
        || has_word(name, &["REGION"]) && !is_word
        || !has_word(name, SECRET_WORDS) && !has_word(name, PLAIN_WORDS)
}

/// A name that says nothing counts here too.
fn is_secret(name: &str) -> bool {
    if name == LOCATION || ACCOUNTS.contains(&name) {
        return false;
    }
    has_word(name, SECRET_WORDS) || !has_word(name, ADDRESS_WORDS) && !has_word(name, PLAIN_WORDS)
}
