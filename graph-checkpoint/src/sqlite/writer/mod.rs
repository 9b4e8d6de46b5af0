//! Writes: claims, commits, releases, new threads and the store's items, as many to a transaction as are waiting.

use std::cell::Cell;
use std::collections::HashMap;
use std::slice;
use std::time::Duration;

use graph_core::storage::{Batch, EntryKind};
use graph_core::{Namespace, ThreadId, ThreadRecord};
use rusqlite::OptionalExtension as _;

use super::connect::Database;
use super::fault::{Fault, is_busy};
use super::log::LogMover;
use super::owner::{self, Owner, OwnerId};
use super::statements::{self as sql, execute};
use super::store::ItemWrite;
use super::{SqliteBuilder, keys, rows, schema, waits, words};
use crate::cipher::Kind;
use crate::{rules, stored};

/// A writer comes back only to the last pages of the threads that are taking steps, and the system caches the rest.
const CACHED_PAGES: i32 = 64;
const PAGE_BYTES: usize = 4096;

/// Names one claim of this checkpointer. No epoch is used twice.
#[derive(Clone)]
pub(super) struct Ticket {
    pub thread: ThreadId,
    pub epoch: i64,
}

pub(super) enum Change {
    Claim {
        take_over: bool,
    },
    Commit(Box<Batch>),
    Release,
    /// This and the next need no claim, so their ticket's epoch is never held.
    Create {
        record: Box<ThreadRecord>,
        is_new: Cell<bool>,
    },
    Item(Box<ItemWrite>),
}

impl Change {
    /// About how many pages it adds to the log.
    fn pages(&self) -> usize {
        match self {
            Self::Commit(batch) => {
                2 + batch.entries.iter().map(|(_, entry)| entry.body.len()).sum::<usize>() / PAGE_BYTES
            }
            Self::Item(item) => 2 + item.bytes() / PAGE_BYTES,
            _ => 1,
        }
    }
}

pub(super) type Write = (Ticket, Change);
pub(super) type Outcome = Result<(), Fault>;

pub(super) struct Writer {
    pub log: LogMover,
    database: Database,
    owner: Owner,
    /// By epoch, the claims that have not been given up, each with the lanes that it has used.
    claims: HashMap<i64, HashMap<Namespace, i64>>,
    /// Claims that were given up but whose rows could not be deleted yet, say on a full disk.
    unreleased: Vec<Ticket>,
}

impl Writer {
    /// Sets the database up or upgrades it, and clears away what dead writers have left.
    pub(super) fn new(database: Database, options: &SqliteBuilder) -> Result<Self, Fault> {
        database.use_wal()?;
        database.set_durability(options.survive_power_loss)?;
        database.pragma_update(None, "cache_size", CACHED_PAGES)?;
        execute(&database, sql::BEGIN, [])?;
        schema::upgrade(&database)?;
        let took_key = options.checks_key && keys::check_or_set(&database)?;
        let owner = Owner::register(database.path())?;
        clear_dead_owners(&database)?;
        execute(&database, sql::COMMIT, [])?;
        let log = LogMover::new(&database, options.survive_power_loss)?;
        let writer = Self { log, database, owner, claims: HashMap::new(), unreleased: Vec::new() };
        if took_key {
            // What was deleted before it had a key is still in its free pages.
            keys::wipe(&writer)?;
        }
        Ok(writer)
    }

    pub(super) fn id(&self) -> OwnerId {
        self.owner.id
    }

    /// Ends this owner's claims, and tidies up as far as it can without waiting for anyone.
    pub(super) fn close(self) -> Outcome {
        let Self { log, database, owner, .. } = self;
        drop((log, owner));
        database.tidy_on_close();
        database.busy_timeout(Duration::ZERO)?;
        if execute(&database, sql::BEGIN, []).is_ok() {
            if schema::ensure_current(&database).is_ok() {
                clear_dead_owners(&database)?;
            }
            execute(&database, sql::COMMIT, [])?;
        }
        // An empty log lets even a viewer, if it is the last to close, remove the files beside the database.
        match database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())) {
            Err(error) if !is_busy(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub(super) fn is_claimed(&self, thread: &ThreadId) -> Result<bool, Fault> {
        Ok(match sql::holder(&self.database, thread)? {
            None => false,
            Some((owner, epoch)) if owner == self.owner.id => self.claims.contains_key(&epoch),
            Some((owner, _)) => owner::is_alive(self.database.path(), owner)?,
        })
    }

    /// Makes the writes in order, and gives the outcome of each.
    ///
    /// They share one transaction. If that fails, each gets its own, so the usual case needs no savepoints.
    pub(super) fn write(&mut self, group: &[Write]) -> Vec<Outcome> {
        let is_moot = |(ticket, change): &Write| {
            matches!(change, Change::Release) && !self.claims.contains_key(&ticket.epoch)
        };
        if group.iter().all(is_moot) {
            return group.iter().map(|_| Ok(())).collect();
        }
        let outcomes = match self.transact(group) {
            Ok(outcomes) => outcomes,
            Err(fault) if group.len() == 1 => vec![Err(fault)],
            // Each would wait as long again for the lock.
            Err(Fault::Sql(rusqlite::Error::SqliteFailure(cause, _)))
                if cause.code == rusqlite::ErrorCode::DatabaseBusy =>
            {
                group.iter().map(|_| Err(rusqlite::Error::SqliteFailure(cause, None).into())).collect()
            }
            Err(_) => return group.iter().flat_map(|write| self.write(slice::from_ref(write))).collect(),
        };
        for ((ticket, change), outcome) in group.iter().zip(&outcomes) {
            let given_up = match change {
                Change::Claim { .. } => outcome.is_err(),
                Change::Commit(batch) => batch.release && outcome.is_ok(),
                Change::Release => true,
                Change::Create { .. } | Change::Item(_) => false,
            };
            let was_held = given_up && self.claims.remove(&ticket.epoch).is_some();
            if was_held && outcome.is_err() && matches!(change, Change::Release) {
                self.unreleased.push(ticket.clone());
            }
        }
        outcomes
    }

    /// Whether other processes still see a claim that was given up.
    pub(super) fn has_unreleased(&self) -> bool {
        !self.unreleased.is_empty()
    }

    /// Tries those releases again, as any write does.
    pub(super) fn release_again(&mut self) {
        let _ = self.transact(&[]);
    }

    /// The connection, for what cannot run in a transaction.
    pub(super) fn connection(&self) -> &Database {
        &self.database
    }

    /// Runs work that needs no claim, such as a sweep of the store.
    pub(super) fn transaction<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.overwriting(|| {
            execute(&self.database, sql::BEGIN, [])?;
            let committed = schema::ensure_current(&self.database)
                .and_then(|()| work(&self.database))
                .and_then(|done| Ok(execute(&self.database, sql::COMMIT, []).map(|_| done)?));
            committed.inspect_err(|_| drop(execute(&self.database, sql::ROLLBACK, [])))
        })
    }

    /// Overwrites what `work` removes, since a server's queued runs can hold their clients' keys.
    fn overwriting<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.database.pragma_update(None, "secure_delete", true)?;
        let done = work();
        // Left on, it would only cost steps some time.
        let _ = self.database.pragma_update(None, "secure_delete", false);
        done
    }

    fn transact(&mut self, group: &[Write]) -> Result<Vec<Outcome>, Fault> {
        execute(&self.database, sql::BEGIN, [])?;
        let outcomes = self.apply_and_commit(group);
        if outcomes.is_err() {
            // After some errors SQLite has rolled back already, and this fails.
            let _ = execute(&self.database, sql::ROLLBACK, []);
            // Lanes made in the transaction are gone with it.
            for (ticket, _) in group {
                self.claims.entry(ticket.epoch).and_modify(HashMap::clear);
            }
        }
        outcomes
    }

    fn apply_and_commit(&mut self, group: &[Write]) -> Result<Vec<Outcome>, Fault> {
        schema::ensure_current(&self.database)?;
        self.unreleased.iter().try_for_each(|ticket| self.release(ticket))?;
        let outcomes =
            group.iter().map(|(ticket, change)| self.apply(ticket, change)).collect::<Result<_, _>>()?;
        execute(&self.database, sql::COMMIT, [])?;
        self.unreleased.clear();
        self.log.wrote(group.iter().map(|(_, change)| change.pages()).sum());
        Ok(outcomes)
    }

    /// The inner error is a refusal, which wrote nothing. The outer one spoils the transaction.
    fn apply(&mut self, ticket: &Ticket, change: &Change) -> Result<Outcome, Fault> {
        let Ticket { thread, epoch } = ticket;
        match change {
            Change::Claim { take_over } => {
                if !take_over && self.is_claimed(thread)? {
                    return Ok(Err(rules::busy(thread).into()));
                }
                execute(&self.database, sql::CLAIM, (thread.as_str(), self.owner.id, epoch))?;
                self.claims.insert(*epoch, HashMap::new());
            }
            Change::Commit(batch) => {
                if sql::holder(&self.database, thread)? != Some((self.owner.id, *epoch)) {
                    return Ok(Err(rules::superseded(thread).into()));
                }
                self.save(ticket, batch)?;
            }
            Change::Release => self.release(ticket)?,
            Change::Create { record, is_new } => {
                is_new.set(rows::stored_thread(&self.database, thread)?.is_none());
                if is_new.get() {
                    if self.is_claimed(thread)? {
                        return Ok(Err(rules::busy(thread).into()));
                    }
                    rows::put_thread(&self.database, record)?;
                }
            }
            Change::Item(item) => self.overwriting(|| item.apply(&self.database))?,
        }
        Ok(Ok(()))
    }

    fn save(&mut self, ticket: &Ticket, batch: &Batch) -> Result<(), Fault> {
        let thread = &ticket.thread;
        rules::validate(thread, batch)?;
        if batch.erase {
            self.erase(ticket)?;
        }
        for number in &batch.removed_runs {
            execute(&self.database, sql::REMOVE_RUN, (thread.as_str(), number.cast_signed()))?;
        }
        for (namespace, range) in &batch.removed {
            if let Some((first, last)) = schema::numbers(range) {
                let lane = self.lane(ticket, namespace)?;
                execute(&self.database, sql::REMOVE_ENTRIES, (lane, first, last))?;
            }
        }
        batch.inbox.iter().try_for_each(|change| waits::change_inbox(&self.database, thread, change))?;
        if let Some(record) = &batch.thread {
            let stored = rows::stored_thread(&self.database, thread)?;
            if record.wake.is_some() || stored.as_ref().is_some_and(|stored| stored.wake.is_some()) {
                waits::update_due(&self.database, thread, record.wake.as_deref())?;
            }
            rows::put_thread(&self.database, &record.clone().replacing(stored))?;
        }
        for run in &batch.runs {
            rows::put_run(&self.database, thread, run)?;
        }
        for shape in &batch.shapes {
            let (_, body) = rows::sealed(&self.database, Kind::Shape.of(""), 0, &shape.body)?;
            execute(&self.database, sql::ADD_SHAPE, (shape.digest.as_str(), body))?;
        }
        for (namespace, entry) in &batch.entries {
            let key = self.lane(ticket, namespace)? << 32 | entry.seq.cast_signed();
            let (is_checkpoint, parent) = match entry.kind {
                EntryKind::Checkpoint { parent } => (true, parent.map(u64::cast_signed)),
                EntryKind::Note => (false, None),
            };
            let checksum = entry.checksum ^ stored::place(thread.as_str(), namespace.as_str());
            let (checksum, body) =
                rows::sealed(&self.database, Kind::Thread.of(thread.as_str()), checksum, &entry.body)?;
            if execute(&self.database, sql::ADD_ENTRY, (key, is_checkpoint, parent, checksum, body))? == 0 {
                return Err(rules::entry_taken(thread, namespace, entry.seq).into());
            }
        }
        self.remove_empty_lanes(ticket, batch)?;
        self.note_last(thread, batch)?;
        if batch.release { self.release(ticket) } else { Ok(()) }
    }

    /// An entry that is lost from the end of a log leaves no gap, so the thread's row says where the end was.
    /// A step does not pay for this: only a batch that saves the record, or may have shortened the log.
    fn note_last(&self, thread: &ThreadId, batch: &Batch) -> Result<(), Fault> {
        if stored::may_shorten_root(batch) {
            execute(&self.database, sql::RESET_LAST, [thread.as_str()])?;
        } else if batch.thread.is_some() {
            execute(&self.database, sql::RAISE_LAST, [thread.as_str()])?;
        }
        Ok(())
    }

    fn erase(&mut self, ticket: &Ticket) -> Result<(), Fault> {
        let thread = [ticket.thread.as_str()];
        let lanes: Result<Vec<i64>, _> =
            self.database.prepare_cached(sql::LANES)?.query_map(thread, |row| row.get(0))?.collect();
        for lane in lanes? {
            execute(&self.database, sql::REMOVE_ENTRIES, (lane, 0, u32::MAX))?;
            execute(&self.database, sql::REMOVE_EMPTY_LANE, [lane])?;
        }
        self.claims.entry(ticket.epoch).and_modify(HashMap::clear);
        super::kept::remove_thread(&self.database, &ticket.thread)?;
        waits::remove_thread(&self.database, &ticket.thread)?;
        words::remove_thread(&self.database, &ticket.thread)?;
        execute(&self.database, sql::REMOVE_RUNS, thread)?;
        execute(&self.database, sql::REMOVE_THREAD, thread)?;
        Ok(())
    }

    /// Another thread may get the number of a lane that is removed, so the claim forgets it.
    fn remove_empty_lanes(&mut self, ticket: &Ticket, batch: &Batch) -> Result<(), Fault> {
        for (namespace, _) in &batch.removed {
            let was_added_to = batch.entries.last().is_some_and(|(last, _)| last == namespace);
            if !was_added_to
                && let Some(known) = self.claims.get_mut(&ticket.epoch)
                && let Some(lane) = known.get(namespace)
                && execute(&self.database, sql::REMOVE_EMPTY_LANE, [lane])? > 0
            {
                known.remove(namespace);
            }
        }
        Ok(())
    }

    /// The namespace's lane, which is made on first use.
    fn lane(&mut self, ticket: &Ticket, namespace: &Namespace) -> Result<i64, Fault> {
        let known = self.claims.entry(ticket.epoch).or_default();
        if let Some(lane) = known.get(namespace) {
            return Ok(*lane);
        }
        let names = (ticket.thread.as_str(), namespace.as_str());
        let lane =
            match self.database.prepare_cached(sql::LANE)?.query_row(names, |row| row.get(0)).optional()? {
                Some(lane) => lane,
                None => self.database.prepare_cached(sql::ADD_LANE)?.insert(names)?,
            };
        known.insert(namespace.clone(), lane);
        Ok(lane)
    }

    fn release(&self, ticket: &Ticket) -> Result<(), Fault> {
        execute(&self.database, sql::RELEASE, (ticket.thread.as_str(), self.owner.id, ticket.epoch))?;
        Ok(())
    }
}

/// Removes the lock files and claims of dead owners, inside the caller's write transaction.
fn clear_dead_owners(database: &Database) -> Result<(), Fault> {
    // A file that cannot be removed is only litter.
    let _ = owner::remove_dead(database.path());
    let owners: Result<Vec<OwnerId>, _> =
        database.prepare(sql::OWNERS)?.query_map([], |row| row.get(0))?.collect();
    for owner in owners? {
        if matches!(owner::is_alive(database.path(), owner), Ok(false)) {
            execute(database, sql::RELEASE_ALL, [owner])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
