//! Spreads runs over a pool of workers, through Temporal.
//!
//! A run is one `workflow` with one `activity`. Temporal is told ids only: it picks a worker, notices when that one
//! falls silent, and picks another. All else is in the database.

mod activity;
mod connect;
mod dispatcher;
mod exporter;
mod poller;
mod settings;
mod worker;
mod workflow;

pub use self::settings::Temporal;
pub use self::worker::{Worker, Working};
