//! Work on the schema as a whole: giving space back, and looking for damage. It reads a page at a time.

use graph_core::storage::Damage;
use graph_core::{Result, ThreadId};
use tokio_postgres::Row;

use super::fault::Fault;
use super::rows::{self, params};
use super::schema::FORMAT;
use super::service::{Params, Service};
use super::store;
use crate::rules::NeededShapes;
use crate::stored;

const PAGE: i64 = 256;

const SIZE: &str = "SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
    WHERE oid = ANY ('{threads, labels, runs, lanes, entries, shapes, items, kept_items, item_reads, vectors, signals, waits, word_marks, passages}'::regclass[])";
/// `VACUUM FULL` would give more back, but stops every run while it works.
const VACUUM: &str = "VACUUM threads, labels, runs, lanes, entries, shapes, items, kept_items, item_reads, vectors, signals, waits,
    word_marks, passages";
const SHAPES: &str = "SELECT slot, body FROM shapes WHERE slot >= $1 ORDER BY slot LIMIT $2";
const ALL_ITEMS: &str = "SELECT place, version, created, updated, checksum, value FROM items
    WHERE substr(place, 1, 512) >= substr($1::bytea, 1, 512) AND place >= $1
    ORDER BY substr(place, 1, 512), place LIMIT $2";
const DIGESTS: &str = "SELECT slot FROM shapes WHERE slot >= $1 ORDER BY slot LIMIT $2";
const ALL_ENTRIES: &str = "SELECT number, checkpoint, parent, checksum, body, lane,
        (SELECT id FROM threads WHERE slot = (SELECT thread FROM lanes WHERE lane = entries.lane)),
        (SELECT namespace FROM lanes WHERE lane = entries.lane)
    FROM entries WHERE (lane, number) > ($1, $2) ORDER BY lane, number LIMIT $3";
/// Counts of rows that nothing leads to, each with what such rows are.
const STRAYS: &str = "
    SELECT 'entries', count(*) FROM entries WHERE NOT EXISTS (SELECT FROM lanes WHERE lane = entries.lane)
    UNION ALL SELECT 'logs', count(*) FROM lanes WHERE NOT EXISTS (SELECT FROM threads WHERE slot = lanes.thread)
    UNION ALL SELECT 'runs', count(*) FROM runs WHERE NOT EXISTS (SELECT FROM threads WHERE slot = runs.thread)
    UNION ALL SELECT 'labels', count(*) FROM labels WHERE NOT EXISTS (SELECT FROM threads WHERE slot = labels.thread)";

pub(super) async fn compact(service: &Service) -> Result<u64> {
    service.check_writable()?;
    let size = async || {
        let sizes = service.read(SIZE, Vec::new(), |row| Ok(row.try_get::<_, i64>(0)?)).await;
        sizes.map(|mut sizes| sizes.pop().unwrap_or(0).cast_unsigned())
    };
    service.drain().await?;
    let before = size().await?;
    remove_unused_shapes(service).await?;
    service.at_length(VACUUM).await?;
    Ok(before.saturating_sub(size().await?))
}

/// Removes none if a thread is held, or anything is written while this looks.
async fn remove_unused_shapes(service: &Service) -> Result<()> {
    let mark = |row: &Row| Ok(row.try_get::<_, Option<Vec<u8>>>(0)?);
    // A later format may need shapes in ways that this version cannot see.
    let query = "SELECT quiet_mark($1), require_format($2)";
    let Some(Some(mark)) = service.read(query, params![service.owner, FORMAT], mark).await?.pop() else {
        return Ok(());
    };
    let (needed, mut unused) = (needed_shapes(service).await?, Vec::new());
    let judge =
        |row: &Row| unused.extend(rows::text(row, 0).ok().filter(|it| !needed.has(it)).map(rows::bytes));
    walk(service, DIGESTS, |from| params![from, PAGE], judge).await?;
    if !unused.is_empty() {
        service.query("CALL remove_shapes($1, $2, $3)", params![service.owner, mark, unused]).await?;
    }
    Ok(())
}

async fn needed_shapes(service: &Service) -> Result<NeededShapes> {
    let entry = |row: &Row| {
        let thread = rows::text(row, 6)?;
        rows::entry(&service.cipher, row, thread, stored::place(thread, rows::text(row, 7)?))
    };
    let (mut needed, mut after) = (NeededShapes::default(), (i64::MIN, i64::MIN));
    loop {
        let page = service.read(ALL_ENTRIES, params![after.0, after.1, PAGE], |row| {
            match entry(row) {
                Ok(entry) => needed.add(&entry),
                Err(_) => needed.keep_all(),
            }
            Ok((row.try_get(5)?, row.try_get(0)?))
        });
        let Some(last) = page.await?.pop() else { return Ok(needed) };
        after = last;
    }
}

/// What the engine's walk through each thread cannot see.
pub(super) async fn verify(service: &Service) -> Result<Vec<Damage>> {
    let mut found = Vec::new();
    let mut note = |thread: Option<&str>, fault: Option<Fault>| {
        found.extend(fault.map(|fault| Damage::new(thread.map(ThreadId::from).as_ref(), fault.cause())));
    };
    let plain = |from| -> Params { params![from, PAGE] };
    walk(service, rows::THREADS, plain, |row| {
        note(rows::text(row, 0).ok(), rows::thread(&service.cipher, row).err())
    })
    .await?;
    walk(service, SHAPES, plain, |row| note(None, rows::shape(&service.cipher, row).err())).await?;
    walk(service, ALL_ITEMS, plain, |row| note(None, store::item(&service.cipher, row).err())).await?;
    for row in service.at_length(STRAYS).await? {
        if let (Ok(what), Ok(count @ 1..)) = (row.try_get::<_, &str>(0), row.try_get::<_, i64>(1)) {
            note(None, Some(Fault::damaged(format_args!("{what} that belong to no thread: {count}"))));
        }
    }
    Ok(found)
}

/// Visits every row of a query that is ordered by its first column. `params` gets the lowest value to read.
async fn walk(
    service: &Service,
    query: &'static str,
    params: impl Fn(Vec<u8>) -> Params,
    mut visit: impl FnMut(&Row),
) -> Result<()> {
    let mut from = Vec::new();
    loop {
        let page = service.query(query, params(from)).await?;
        page.iter().for_each(&mut visit);
        let Some(last) = page.last() else { return Ok(()) };
        from = rows::successor(last.try_get(0).map_err(|error| service.error(error))?);
    }
}
