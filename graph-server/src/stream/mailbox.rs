//! Queues that never make their sender wait: a reader that falls behind loses the oldest of what it can spare.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::unread::Holder;

pub(crate) trait Post: Clone {
    fn weight(&self) -> usize;

    /// What it keeps in memory beyond its weight, together with the last vital post before it.
    fn shared_weight(&self) -> usize {
        0
    }

    /// Whether a reader must get it however late.
    fn is_vital(&self) -> bool;

    /// Whether it ends the stream, and so is never pushed out.
    fn is_ending(&self) -> bool {
        false
    }
}

pub(crate) struct Backlog<T> {
    posts: VecDeque<T>,
    weight: usize,
    /// No less than the first vital one of `posts` shares with a post that has gone.
    shared_weight: usize,
    max_weight: usize,
    /// The newest of the vital posts that were pushed out.
    rescued: VecDeque<T>,
    max_rescued: usize,
    missed: u64,
    taken: u64,
}

impl<T: Post> Backlog<T> {
    pub(crate) fn new(max_weight: usize, max_rescued: usize) -> Self {
        let (posts, rescued) = Default::default();
        Self { posts, weight: 0, shared_weight: 0, max_weight, rescued, max_rescued, missed: 0, taken: 0 }
    }

    /// Room is made before the post goes in, so that one of any size gets through.
    pub(super) fn push(&mut self, post: T) {
        self.shrink_to(self.max_weight);
        self.append(post);
    }

    pub(super) fn shrink_to(&mut self, weight: usize) {
        while self.weight > weight
            && self.posts.front().is_some_and(|oldest| !oldest.is_ending())
            && let Some(oldest) = self.pop_oldest()
        {
            if oldest.is_vital() {
                self.rescued.push_back(oldest);
            } else {
                self.missed += 1;
            }
            if self.rescued.len() > self.max_rescued {
                self.rescued.pop_front();
                self.missed += 1;
            }
        }
    }

    /// Counts posts that are gone already.
    pub(crate) fn miss(&mut self, count: u64) {
        self.missed += count;
    }

    /// Adds a post and pushes nothing out.
    pub(crate) fn append(&mut self, post: T) {
        self.weight += post.weight();
        self.shared_weight = self.shared_weight.max(post.shared_weight());
        self.posts.push_back(post);
    }

    pub(super) fn weight(&self) -> usize {
        let rescued: usize = self.rescued.iter().map(|post| post.weight() + post.shared_weight()).sum();
        self.weight + self.shared_weight + rescued
    }

    /// The weight that can still be pushed out.
    pub(super) fn spare_weight(&self) -> usize {
        self.weight
    }

    /// A backlog of the posts that are `wanted`, out of the `total` that a reader should get.
    pub(super) fn replay(&self, total: u64, wanted: impl Fn(&T) -> bool) -> Self {
        let mut copy = Self::new(self.max_weight, self.max_rescued);
        copy.rescued.extend(self.rescued.iter().filter(|post| wanted(post)).cloned());
        self.posts.iter().filter(|post| wanted(post)).for_each(|post| copy.append(post.clone()));
        copy.missed = total.saturating_sub((copy.rescued.len() + copy.posts.len()) as u64);
        copy
    }

    fn pop_oldest(&mut self) -> Option<T> {
        let oldest = self.posts.pop_front().inspect(|post| self.weight -= post.weight());
        if self.posts.is_empty() {
            self.shared_weight = 0;
        }
        oldest
    }

    fn take(&mut self) -> Option<Taken<T>> {
        self.taken += 1;
        match std::mem::take(&mut self.missed) {
            0 => self.rescued.pop_front().or_else(|| self.pop_oldest()).map(Taken::Post),
            missed => Some(Taken::Missed(missed)),
        }
    }
}

pub(crate) enum Taken<T> {
    Post(T),
    Missed(u64),
    Closed(Closure),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Closure {
    Complete,
    /// There is more, but not from this process.
    BrokenOff,
}

/// One reader's queue.
pub(crate) struct Mailbox<T> {
    state: Mutex<(Backlog<T>, Option<Closure>)>,
    changed: Notify,
}

impl<T: Post> Mailbox<T> {
    pub(super) fn new(backlog: Backlog<T>, closure: Option<Closure>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::new((backlog, closure)), changed: Notify::new() })
    }

    pub(crate) fn try_take(&self) -> Option<Taken<T>> {
        let mut state = self.state.lock();
        state.0.take().or(state.1.map(Taken::Closed))
    }

    pub(crate) async fn take(&self) -> Taken<T> {
        loop {
            match self.try_take() {
                Some(taken) => return taken,
                None => self.changed.notified().await,
            }
        }
    }
}

impl<T: Post + Send> Holder for Mailbox<T> {
    fn held(&self) -> (usize, u64) {
        let backlog = &self.state.lock().0;
        (backlog.weight(), backlog.taken)
    }

    fn shed(&self) {
        self.state.lock().0.shrink_to(0);
    }

    fn cut(&self) {
        *self.state.lock() = (Backlog::new(0, 0), Some(Closure::BrokenOff));
        self.changed.notify_one();
    }
}

/// The mailboxes that one sender fills. One whose reader has gone drops out.
pub(crate) struct Audience<T>(Vec<Weak<Mailbox<T>>>);

impl<T> Default for Audience<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Post> Audience<T> {
    pub(crate) fn admit(&mut self, backlog: Backlog<T>) -> Arc<Mailbox<T>> {
        let mailbox = Mailbox::new(backlog, None);
        self.is_present();
        self.0.push(Arc::downgrade(&mailbox));
        mailbox
    }

    pub(crate) fn is_present(&mut self) -> bool {
        self.0.retain(|mailbox| mailbox.strong_count() > 0);
        !self.0.is_empty()
    }

    pub(crate) fn send(&self, post: &T) {
        self.each(|(backlog, _)| backlog.push(post.clone()));
    }

    /// Counts posts that were lost before they got here.
    pub(crate) fn miss(&self, count: u64) {
        self.each(|(backlog, _)| backlog.miss(count));
    }

    pub(crate) fn close(&mut self, last: &[T], closure: Closure) {
        self.each(|state| {
            last.iter().for_each(|post| state.0.append(post.clone()));
            state.1 = Some(closure);
        });
        self.0.clear();
    }

    /// Leaves out a mailbox that was cut, whose reader must not take what it gets for the whole.
    fn each(&self, change: impl Fn(&mut (Backlog<T>, Option<Closure>))) {
        for mailbox in self.0.iter().filter_map(Weak::upgrade) {
            let mut state = mailbox.state.lock();
            if state.1.is_none() {
                change(&mut state);
                mailbox.changed.notify_one();
            }
        }
    }
}
