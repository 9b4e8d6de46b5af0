//! Passes work between threads without paying for a wake-up, which can cost more than a commit.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

/// About as long as a quick step takes.
const SPIN: Duration = Duration::from_micros(60);

/// With one core, spinning would only keep the other side from running.
pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The next message, looking out for it briefly before going to sleep. `None` once all senders are gone.
pub(super) fn receive<T>(queue: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    while *CORES > 1 && queue.is_empty() && start.elapsed() < SPIN {
        thread::yield_now();
    }
    queue.recv().ok()
}
