//! Real processes, killed at random moments. `CRASH_KILLS=1000` gives the long form, and `CRASH_SEED` another one.
#![cfg(unix)]

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt as _;
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use graph_core::storage::Scan;

use super::support::*;

const SIGKILL: i32 = 9;

/// Where a kill landed, judged by the last that the process printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Landed {
    CreatingTheFile,
    BeforeTheFirstTask,
    InTheFirstProcess,
    OpeningAgain,
    StartingToResume,
    InAResumedProcess,
    /// Not counted as a kill.
    AfterTheEnd,
}

impl Landed {
    fn of(worker: &Worker, is_first: bool) -> Self {
        match (worker.lines.last().unwrap().as_str(), is_first) {
            ("finished", _) => Self::AfterTheEnd,
            ("opening", true) => Self::CreatingTheFile,
            ("opening", false) => Self::OpeningAgain,
            ("opened", true) => Self::BeforeTheFirstTask,
            ("opened", false) => Self::StartingToResume,
            (_, true) => Self::InTheFirstProcess,
            (_, false) => Self::InAResumedProcess,
        }
    }
}

#[derive(Debug, Default)]
struct Counts {
    runs: usize,
    kills: BTreeMap<Landed, usize>,
    /// Summed over the kills: results that were saved by then.
    saved_results: usize,
    /// Work that a kill cut off, and that so ran again.
    repeated: usize,
}

impl Counts {
    fn kills(&self) -> usize {
        self.kills.iter().filter(|(landed, _)| **landed != Landed::AfterTheEnd).map(|(_, count)| count).sum()
    }
}

/// The work whose results are in the file. This reads a copy, so that the next process has to recover the original.
async fn saved_work(path: &Path) -> BTreeSet<String> {
    let (folder, copy) = scratch();
    for file in fs::read_dir(path.parent().unwrap()).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    let (sqlite, thread, mut keys) = (Sqlite::open(copy).await.unwrap(), "t".into(), BTreeSet::new());
    assert_sound(&sqlite).await;
    for namespace in sqlite.namespaces(&thread).await.unwrap() {
        for entry in sqlite.entries(&thread, Scan::new(&namespace)).await.unwrap() {
            keys.extend(
                entry.body.split("done:").skip(1).filter_map(|rest| Some(rest.split_once(';')?.0.to_owned())),
            );
        }
    }
    sqlite.close().await.unwrap();
    keys
}

/// Goes by the process's progress, not the clock, so that kills spread over the run on any machine.
fn kill_somewhere(worker: &mut Worker, tasks_left: usize, random: &mut Rng) {
    let (line, times) = match random.u8(..8) {
        0 => ("opening", 1),
        1 => ("opened", 1),
        _ => ("task", random.usize(1..=tasks_left / 2 + 1)),
    };
    if (0..times).all(|_| worker.reaches(line)) {
        thread::sleep(Duration::from_micros(random.u64(..3000) >> random.u32(..4)));
        worker.child.kill().unwrap();
    }
}

/// Kills up to six processes in turn, and lets the next one finish.
async fn broken_run(workload: Workload, expected: &(Ending, usize), random: &mut Rng, counts: &mut Counts) {
    let ((_folder, path), (unbroken, all_work)) = (scratch(), expected);
    let (mut saved, mut started, kills) = (BTreeSet::new(), BTreeSet::new(), random.usize(1..=6));
    for life in 0..=kills {
        let mut worker = Worker::start(workload, &path, "t");
        if life < kills {
            kill_somewhere(&mut worker, all_work - saved.len(), random);
        }
        let status = worker.wait();
        assert!(status.success() || status.signal() == Some(SIGKILL), "{status}: {:?}", worker.lines.last());
        for key in worker.tasks() {
            assert!(!saved.contains(key), "{key} was saved, and ran again");
            counts.repeated += usize::from(!started.insert(key.to_owned()));
        }
        let before = std::mem::replace(&mut saved, saved_work(&path).await);
        assert!(before.is_subset(&saved), "a saved result is gone");
        let lost: Vec<_> = worker.tasks().filter(|key| !saved.contains(*key)).collect();
        assert!(lost.len() <= workload.width(), "more was lost than was under way: {lost:?}");
        if status.success() {
            break;
        }
        *counts.kills.entry(Landed::of(&worker, life == 0)).or_default() += 1;
        counts.saved_results += saved.len();
    }
    assert_eq!(saved.len(), *all_work);
    assert_eq!(&ending(&path, "t").await, unbroken);
    counts.runs += 1;
}

#[tokio::test]
async fn a_run_that_is_killed_and_resumed_equals_an_unbroken_one() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let (wanted, seed) = (setting("CRASH_KILLS", 50), setting("CRASH_SEED", 1));
    let mut random = Rng::with_seed(seed as u64);
    for workload in Workload::ALL {
        let (_folder, path) = scratch();
        let all_work = Worker::start(workload, &path, "t").succeeds().tasks().count();
        let (expected, mut counts) = ((ending(&path, "t").await, all_work), Counts::default());
        let share = wanted / Workload::ALL.len();
        // A busy machine can make kills miss, so it goes on until they have also shown something.
        while counts.kills() < share || counts.saved_results == 0 || counts.repeated == 0 {
            assert!(counts.runs < 100 + 10 * share, "the kills do not land in the run: {counts:?}");
            broken_run(workload, &expected, &mut random, &mut counts).await;
        }
        println!("{workload:?}, seed {seed}: {} kills, {counts:?}", counts.kills());
    }
}

/// The moments that the random kills seldom hit.
#[tokio::test]
async fn a_file_whose_creation_was_cut_off_can_be_used() {
    let (expected, mut hits) = (unbroken(Workload::Approvals).await, 0);
    for attempt in 0..1000 {
        let (_folder, path) = scratch();
        let mut worker = Worker::start(Workload::Approvals, &path, "t");
        assert!(worker.reaches("opening"));
        while !path.exists() && worker.child.try_wait().unwrap().is_none() {
            thread::yield_now();
        }
        thread::sleep(Duration::from_micros(attempt % 8 * 300));
        worker.child.kill().unwrap();
        worker.wait();
        if Landed::of(&worker, true) == Landed::CreatingTheFile {
            Worker::start(Workload::Approvals, &path, "t").succeeds();
            assert_eq!(ending(&path, "t").await, expected);
            hits += 1;
        }
        if hits == 8 {
            return;
        }
    }
    panic!("only {hits} kills landed while the file was being created");
}
