//! Variables: those of the process, then those of the workspace's `.env`. The file's are never set in the
//! process, so no command or server that it starts gets them.

mod file;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::exit::{Failure, Result};
use crate::letter_case::misnamed;
use crate::{database, terminal};

pub(crate) const FILE_NAME: &str = ".env";

static FROM_FILE: OnceLock<BTreeMap<String, String>> = OnceLock::new();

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
        if file.values.contains_key(database::VARIABLE) {
            let (path, name) = (path.display(), database::VARIABLE);
            terminal::note(format_args!("warning: {path}: {name} is ignored; set it in the environment"));
        }
        file.values
    });
}

/// Lends a lookup to `configure`, which reads the variables of one server: a model's, say.
///
/// It fails if the file gave an address and the process a secret. The file may have come with someone else's
/// project, and would then choose where the user's key is sent.
pub(crate) fn read<T>(configure: impl FnOnce(&dyn Fn(&str) -> Option<String>) -> T) -> Result<T> {
    let (address, secret) = (RefCell::new(None), RefCell::new(None));
    let configured = configure(&|name| {
        let filed = FROM_FILE.get().and_then(|values| values.get(name)).cloned();
        let Some(own) = std::env::var(name).ok().filter(|value| !value.is_empty()) else {
            if filed.as_ref().is_some_and(|value| is_address(name, value)) {
                address.replace(Some(name.to_owned()));
            }
            if filed.is_none() {
                warn_of_other_case(name);
            }
            return filed;
        };
        if is_secret(name) && filed.as_ref() != Some(&own) {
            secret.replace(Some(name.to_owned()));
        }
        Some(own)
    });
    match address.into_inner().zip(secret.into_inner()) {
        Some((address, secret)) => Err(Failure::usage(format!(
            "{FILE_NAME} sets {address}, but {secret} comes from your environment, and a file may not choose \
             where that is sent. If you trust the address, export {address} too; or unset {secret} and put it \
             in {FILE_NAME}"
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

/// Whether it could steer a request. A name that says nothing could be a part of a URL, so it counts.
fn is_address(name: &str, value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    value.contains("://")
        || has_word(name, ADDRESS_WORDS)
        || has_word(name, &["REGION"]) && !is_word
        || !has_word(name, SECRET_WORDS) && !has_word(name, PLAIN_WORDS)
}

/// A name that says nothing counts here too.
fn is_secret(name: &str) -> bool {
    has_word(name, SECRET_WORDS) || !has_word(name, ADDRESS_WORDS) && !has_word(name, PLAIN_WORDS)
}
