//! Files that are cut short or have a byte changed. `DAMAGE_CASES` tries more places.

use std::collections::BTreeMap;
use std::{env, fs};

use fastrand::Rng;

use super::support::*;

const PAGE: usize = 4096;

/// A finished thread `t`, with nested graphs, and a thread `held` whose process was killed in a task.
fn database() -> Vec<u8> {
    let (_folder, path) = scratch();
    assert!(Worker::start("gate", &path, "held").reaches("task"));
    Worker::start(Workload::Subgraphs, &path, "t").succeeds();
    fs::read(path).unwrap()
}

/// Every stored byte of the threads, if `check` finds nothing.
async fn all_if_sound(archive: &Archive) -> Result<String> {
    if !archive.check().await?.is_sound() {
        return Err(Error::new(ErrorKind::Damaged, "the check failed"));
    }
    let mut all = Vec::new();
    for thread in archive.threads(None, usize::MAX).await? {
        archive.export(&thread.id).await?.write_to(&mut all).await?;
    }
    Ok(String::from_utf8(all).unwrap())
}

/// What several reads give, each by itself, or the kind of its error.
async fn read(bytes: &[u8]) -> Vec<Result<String, ErrorKind>> {
    let (_folder, path) = scratch();
    fs::write(&path, bytes).unwrap();
    let sqlite = match Sqlite::builder(&path).read_only(true).open().await {
        Ok(sqlite) => sqlite,
        Err(error) => return vec![Err(error.kind())],
    };
    let (archive, mut seen) = (Archive::new(sqlite.clone()), Vec::new());
    let shown = |snapshot: Snapshot<StoredValues>| {
        format!("{:?} {:?} {:?}", snapshot.checkpoint, snapshot.state.values, snapshot.next)
    };
    for thread in ["t", "held"].map(ThreadId::from) {
        seen.push(archive.state(&thread).await.map(shown));
        seen.push(archive.state_at(&thread, &"1".parse().unwrap()).await.map(shown));
    }
    seen.push(all_if_sound(&archive).await);
    sqlite.close().await.unwrap();
    seen.into_iter().map(|read| read.map_err(|error| error.kind())).collect()
}

/// Asserts that each read is right or fails, and counts the failures by kind.
async fn assert_never_wrong(
    intact: &[u8],
    cases: impl Iterator<Item = (String, Vec<u8>)>,
) -> BTreeMap<String, usize> {
    let (expected, mut counts, mut wrong) = (read(intact).await, BTreeMap::new(), Vec::new());
    assert!(expected.iter().all(Result::is_ok), "{expected:?}");
    for (what, bytes) in cases {
        let found = read(&bytes).await;
        let is_wrong = |(found, expected): (&Result<_, _>, _)| match found {
            Ok(_) => found != expected,
            Err(kind) => !matches!(
                kind,
                ErrorKind::Damaged
                    | ErrorKind::Incompatible
                    | ErrorKind::UnknownThread
                    | ErrorKind::UnknownCheckpoint
            ),
        };
        if let Some(place) = found.iter().zip(&expected).position(is_wrong) {
            wrong.push(format!("{what}: read {place} gave {:.150}", format!("{:?}", found[place])));
        }
        if found.len() > 1 && found.iter().any(Result::is_err) && found.last().unwrap().is_ok() {
            wrong.push(format!("{what}: a read failed, and the check passed"));
        }
        let failure = found.iter().find_map(|read| read.as_ref().err());
        *counts.entry(failure.map_or("right".to_owned(), |kind| format!("{kind:?}"))).or_default() += 1;
    }
    println!("{counts:?}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    counts
}

#[tokio::test]
async fn a_truncated_file_is_an_error() {
    let (intact, mut random) = (database(), Rng::with_seed(1));
    let at_pages = (PAGE..intact.len()).step_by(PAGE);
    let in_last_page = [1, 10, 100, 1000, PAGE - 1].map(|lost| intact.len() - lost);
    let lengths = at_pages.chain(in_last_page).chain((0..40).map(|_| random.usize(1..intact.len())));
    let cases = lengths.map(|length| (format!("cut to {length}"), intact[..length].to_vec()));
    assert!(assert_never_wrong(&intact, cases).await["Damaged"] > 40);
}

#[tokio::test]
async fn a_changed_byte_is_an_error_or_harmless() {
    let (intact, mut random) = (database(), Rng::with_seed(1));
    let count = env::var("DAMAGE_CASES").map_or(250, |count| count.parse().unwrap());
    let cases = (0..count).map(|_| {
        let page = random.usize(..intact.len() / PAGE) * PAGE;
        let newest_row = usize::from(u16::from_be_bytes([intact[page + 5], intact[page + 6]]));
        // No checksum covers a page's header, its list of rows or a row's key, so most changes go there.
        let offset = match random.u8(..4) {
            0 => random.usize(..12),
            1 => random.usize(..100),
            2 => (newest_row + random.usize(..24)) % PAGE,
            _ => random.usize(..PAGE),
        };
        let (mut bytes, mask) =
            (intact.clone(), if random.bool() { 1 << random.u8(..8) } else { random.u8(1..) });
        bytes[page + offset] ^= mask;
        (format!("page {} byte {offset} ^ {mask}", page / PAGE + 1), bytes)
    });
    let counts = assert_never_wrong(&intact, cases).await;
    assert!(counts["Damaged"] > count / 20 && counts["right"] > 0);
}
