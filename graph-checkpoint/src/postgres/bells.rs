//! Wakes the readers of a relay topic when the server says that it has news.
//!
//! A notification carries only a hash of the topic, so its size is fixed, and a clash costs one needless read.

use dashmap::DashMap;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

pub(super) fn bell_of(topic: &str) -> i32 {
    xxh3_64(topic.as_bytes()) as i32
}

#[derive(Default)]
pub(super) struct Bells {
    awaited: DashMap<i32, watch::Sender<()>>,
    is_wanted: watch::Sender<bool>,
}

impl Bells {
    /// Hears every ring from now on.
    pub(super) fn watch(&self, topic: &str) -> Watch<'_> {
        let bell = bell_of(topic);
        let rings = self.awaited.entry(bell).or_default().subscribe();
        self.is_wanted.send_if_modified(|is_wanted| !std::mem::replace(is_wanted, true));
        Watch { rings, _tidy: Tidy { bells: self, bell } }
    }

    /// Returns once there has been a watcher.
    pub(super) async fn wanted(&self) {
        let _ = self.is_wanted.subscribe().wait_for(|is_wanted| *is_wanted).await;
    }

    pub(super) fn ring(&self, payload: &str) {
        if let Some(bell) = payload.parse().ok().and_then(|bell| self.awaited.get(&bell)) {
            bell.send_replace(());
        }
    }

    pub(super) fn ring_all(&self) {
        self.awaited.iter().for_each(|bell| bell.send_replace(()));
    }
}

/// Its fields are dropped in this order, so the last watcher of a bell removes it.
pub(super) struct Watch<'a> {
    rings: watch::Receiver<()>,
    _tidy: Tidy<'a>,
}

impl Watch<'_> {
    pub(super) async fn rung(&mut self) {
        let _ = self.rings.changed().await;
    }
}

struct Tidy<'a> {
    bells: &'a Bells,
    bell: i32,
}

impl Drop for Tidy<'_> {
    fn drop(&mut self) {
        self.bells.awaited.remove_if(&self.bell, |_, bell| bell.receiver_count() == 0);
    }
}
