//! Reading, forking, comparing and tidying stored threads without their graph's code.

mod bookmarks;
mod branch;
mod descriptions;
pub mod diff;
mod history;
pub mod housekeeping;
mod nested;
mod periods;
mod signals;
mod snapshot;
mod stamped;
mod steps;
mod tail;
mod threads;

pub(crate) use self::bookmarks::check_bookmark_name;
pub use self::branch::Branching;
pub(crate) use self::diff::ChannelDiff;
pub use self::history::History;
pub(crate) use self::housekeeping::{Export, ExportedThread, Prune, ThreadSearch};
pub use self::nested::NestedStart;
pub use self::periods::WorkPeriod;
pub use self::signals::SendSignal;
pub use self::snapshot::{Snapshot, TaskFailure};
pub use self::steps::{RecordedStep, RecordedWork};
pub use self::tail::StateTail;
pub use self::threads::{Archive, ForkOptions, PendingWrite, StoredValues};
pub(crate) use self::threads::{claim_destination, status_before};
