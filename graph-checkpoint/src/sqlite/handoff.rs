//! Passes work between threads without paying for a wake-up, which can cost more than a commit.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

/// About as long as a quick step takes.
pub(super) const STEP: Duration = Duration::from_micros(80);
/// About as long as the few pages take that a load reads ahead.
pub(super) const SCAN: Duration = Duration::from_micros(300);

/// With one core, spinning would only keep the other side from running.
pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The next message, looking out for it briefly before going to sleep. `None` once all senders are gone.
pub(super) fn receive<T>(queue: &Receiver<T>) -> Option<T> {
    let start = Instant::now();
    while queue.is_empty() && spin(start, STEP) {}
    queue.recv().ok()
}

/// Awaits an answer, asking briefly to be polled again instead of letting the runtime's thread go to sleep.
/// Other tasks run between the polls.
pub(super) async fn expect_soon<T>(answer: impl Future<Output = T>, patience: Duration) -> T {
    let (start, mut answer) = (Instant::now(), pin!(answer));
    poll_fn(|context| {
        let poll = answer.as_mut().poll(context);
        if poll.is_pending() && spin(start, patience) {
            context.waker().wake_by_ref();
        }
        poll
    })
    .await
}

/// Takes one turn of a wait that began at `start`, or says that it is time to sleep.
fn spin(start: Instant, patience: Duration) -> bool {
    let go_on = *CORES > 1 && start.elapsed() < patience;
    if go_on {
        // The other side may be waiting for this very core.
        thread::yield_now();
    }
    go_on
}
