//! The bound on all that waits for clients to read it: events, responses, and resumable streams' pasts.
//!
//! Each holder has a bound of its own. This looks at them all several times a second, so that sending an event
//! takes no lock that all runs share.

mod response;

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::reply::{Refusal, Reply};

const ROUND: Duration = Duration::from_millis(100);
/// After how many rounds without reading a client loses events, and after how many its connection.
const STALLED: (u32, u32) = (2, 10);
/// The same for one that reads, and never catches up.
const BEHIND: (u32, u32) = (30, 50);
const ROOM_TIMEOUT: Duration = Duration::from_secs(30);

/// Something that keeps bytes for a client.
pub(crate) trait Holder: Send + Sync {
    /// How many bytes it keeps, and a number that changes whenever the client takes some.
    fn held(&self) -> (usize, u64);

    /// Drops what the client can do without.
    fn shed(&self) {}

    /// Drops everything and breaks the connection, which makes the client come back.
    fn cut(&self) {}
}

pub(crate) struct Unread {
    max_bytes: usize,
    /// `None` while there is nothing to watch, and so no task that does.
    newcomers: Mutex<Option<Vec<Watched>>>,
    /// As of the last round, with the large things that were added since.
    total: watch::Sender<usize>,
}

struct Watched {
    holder: Weak<dyn Holder>,
    bytes: usize,
    progress: u64,
    /// For how many rounds it has kept something, and for how many of those the client has taken nothing.
    behind: u32,
    stalled: u32,
}

impl Unread {
    pub(crate) fn new(max_bytes: usize) -> Arc<Self> {
        Arc::new(Self { max_bytes, newcomers: Mutex::default(), total: watch::Sender::new(0) })
    }

    /// Counts a holder until it is dropped.
    pub(crate) fn watch(self: &Arc<Self>, holder: &Arc<impl Holder + 'static>) {
        let holder = Arc::downgrade(holder);
        let mut newcomers = self.newcomers.lock();
        if newcomers.is_none() {
            tokio::spawn(self.clone().make_rounds());
        }
        newcomers.get_or_insert_default().push(Watched {
            holder,
            bytes: 0,
            progress: 0,
            behind: 0,
            stalled: 0,
        });
    }

    /// Counts what a holder has just been given, so that a burst need not wait for the next round to be noticed.
    pub(crate) fn add(&self, bytes: usize) {
        self.total.send_if_modified(|total| {
            *total = total.saturating_add(bytes);
            false
        });
    }

    /// Waits until the total is within its bound, for a request that would add to it.
    pub(crate) async fn room(&self) -> Reply<()> {
        let mut total = self.total.subscribe();
        let waited =
            tokio::time::timeout(ROOM_TIMEOUT, total.wait_for(|total| *total <= self.max_bytes)).await;
        waited.map(drop).map_err(|_| Refusal::overloaded("responses that are not being read"))
    }

    async fn make_rounds(self: Arc<Self>) {
        let mut all: Vec<Watched> = Vec::new();
        loop {
            tokio::time::sleep(ROUND).await;
            {
                let mut newcomers = self.newcomers.lock();
                all.extend(newcomers.iter_mut().flat_map(std::mem::take));
                if all.is_empty() {
                    self.total.send_replace(0);
                    *newcomers = None;
                    return;
                }
            }
            all.retain_mut(Watched::look);
            self.total.send_replace(self.reduce(&mut all));
        }
    }

    /// Takes the mildest measures that bring the total within the bound, largest holder first. It gives the total.
    fn reduce(&self, all: &mut [Watched]) -> usize {
        let mut total: usize = all.iter().map(|it| it.bytes).sum();
        for is_cutting in [false, true] {
            if total <= self.max_bytes {
                break;
            }
            let (stalled, behind) = if is_cutting { (STALLED.1, BEHIND.1) } else { (STALLED.0, BEHIND.0) };
            all.sort_unstable_by_key(|it| (it.stalled < stalled, Reverse(it.bytes)));
            for it in all.iter_mut().filter(|it| it.stalled >= stalled || it.behind >= behind) {
                let Some(holder) = it.holder.upgrade().filter(|_| total > self.max_bytes) else { continue };
                if is_cutting {
                    holder.cut()
                } else {
                    holder.shed()
                }
                let left = holder.held().0;
                total = total - std::mem::replace(&mut it.bytes, left) + left;
            }
        }
        total
    }
}

impl Watched {
    /// Says whether the holder is still there.
    fn look(&mut self) -> bool {
        let Some((bytes, progress)) = self.holder.upgrade().map(|holder| holder.held()) else { return false };
        self.behind = if bytes == 0 { 0 } else { self.behind.saturating_add(1) };
        self.stalled =
            if bytes == 0 || progress != self.progress { 0 } else { self.stalled.saturating_add(1) };
        (self.bytes, self.progress) = (bytes, progress);
        true
    }
}
