//! The schema's key: checking it, and changing it.
//!
//! The table `encryption` names the key. Once a schema has had one, constraints refuse any value that is not in the
//! form of its present key, so a process that was connected during a change can add nothing that others could not read.

use futures::future::try_join_all;
use tokio_postgres::{Client, Row};

use super::fault::{Fault, KEY_CONSTRAINT};
use crate::cipher::{Cipher, Kind, Locked};
use crate::stored;

/// A table with content: its name, whether it has a `checksum`, the content's column, and the content's home as a
/// kind and the SQL for its owner and name.
type Table = (&'static str, bool, &'static str, Kind, &'static str);

const SEALED: &[Table] = &[
    ("threads", true, "record", Kind::Thread, "slot, ''::bytea"),
    ("labels", true, "body", Kind::Thread, "thread, ''::bytea"),
    ("runs", true, "record", Kind::Thread, "thread, ''::bytea"),
    ("entries", true, "body", Kind::Thread, HOME_OF_ENTRY),
    ("shapes", false, "body", Kind::Shape, "''::bytea, ''::bytea"),
    ("signals", true, "body", Kind::Signal, "thread, name"),
    ("messages", false, "body", Kind::Message, "topic, ''::bytea"),
    ("items", true, "value", Kind::Item, "slot, ''::bytea"),
    ("kept_items", true, "value", Kind::Item, "slot, ''::bytea"),
    (VECTORS, false, "sealed", Kind::Vector, "slot, ''::bytea"),
];
const HOME_OF_ENTRY: &str = "coalesce((SELECT thread FROM lanes WHERE lane = entries.lane), ''), ''::bytea";
/// Without a key, its content is in the column `plain`, which pgvector can read.
const VECTORS: &str = "vectors";

/// Every write starts with this table, so none is under way once the lock is had.
const BEGIN: &str =
    "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '1min';
    SET LOCAL enable_seqscan = on; LOCK TABLE deepgraph_format";
/// Such a row has no value of its own, but it has the item's checksum.
const KEPT_CHECKSUMS: &str = "UPDATE kept_items AS kept SET checksum = items.checksum FROM items
    WHERE kept.value IS NULL AND items.slot = kept.slot AND items.version = kept.version";

async fn recorded(client: &Client) -> Result<Option<Vec<u8>>, Fault> {
    let row = client.query_typed_opt("SELECT header FROM encryption", &[]).await?;
    Ok(row.map(|row| row.try_get(0)).transpose()?)
}

fn tables() -> String {
    SEALED.iter().map(|(table, ..)| *table).collect::<Vec<_>>().join(", ")
}

async fn is_empty(client: &Client) -> Result<bool, Fault> {
    let any: Vec<_> = SEALED.iter().map(|(table, ..)| format!("EXISTS (SELECT FROM {table})")).collect();
    Ok(client.query_typed_opt(&format!("SELECT WHERE {}", any.join(" OR ")), &[]).await?.is_none())
}

/// A schema that holds nothing takes a writer's key.
pub(super) async fn check_or_set(client: &Client, cipher: &Cipher, may_write: bool) -> Result<(), Fault> {
    match cipher.check(recorded(client).await?.as_deref()) {
        Err(Locked::NotEncrypted) if may_write => {}
        checked => return Ok(checked?),
    }
    client.batch_execute(BEGIN).await?;
    // Another process may have come first.
    match cipher.check(recorded(client).await?.as_deref()) {
        Err(Locked::NotEncrypted) if is_empty(client).await? => {
            // What was deleted before it had a key is still in its files.
            client.batch_execute(&format!("TRUNCATE {}", tables())).await?;
            rewrite(client, &Cipher(None), cipher).await?
        }
        checked => checked?,
    }
    Ok(client.batch_execute("COMMIT").await?)
}

/// One transaction rewrites everything, so after a kill the schema has one key or the other. The rest removes the
/// dead rows in the old form, and is done again if the key has changed already.
pub(super) async fn change(client: &Client, old: &Cipher, new: &Cipher) -> Result<(), Fault> {
    client.batch_execute(BEGIN).await?;
    let recorded = recorded(client).await?;
    if new.check(recorded.as_deref()).is_err() {
        old.check(recorded.as_deref())?;
        rewrite(client, old, new).await?;
    }
    client.batch_execute("COMMIT; SET statement_timeout = 0").await?;
    Ok(client.batch_execute(&format!("VACUUM (FULL, ANALYZE) {}", tables())).await?)
}

async fn rewrite(client: &Client, old: &Cipher, new: &Cipher) -> Result<(), Fault> {
    let (start, is_required) = new.guard();
    for &sealed in SEALED {
        let (table, _, column, ..) = sealed;
        client
            .batch_execute(&format!("ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {KEY_CONSTRAINT}"))
            .await?;
        rewrite_table(client, sealed, old, new).await?;
        let test =
            format!("(substr({column}, 1, {}) = decode('{start}', 'hex')) = {is_required}", start.len() / 2);
        let also = if table == VECTORS && is_required { " AND plain IS NULL" } else { "" };
        let constrain = format!("ALTER TABLE {table} ADD CONSTRAINT {KEY_CONSTRAINT} CHECK ({test}{also})");
        client.batch_execute(&constrain).await?;
    }
    client
        .batch_execute(&format!("{KEPT_CHECKSUMS}; TRUNCATE word_marks, passages; DELETE FROM encryption"))
        .await?;
    if let Some(header) = new.header() {
        client.execute("INSERT INTO encryption VALUES ($1)", &[&header]).await?;
    }
    Ok(())
}

async fn rewrite_table(
    client: &Client,
    (table, has_checksum, column, kind, home): Table,
    old: &Cipher,
    new: &Cipher,
) -> Result<(), Fault> {
    let (sum, set_sum) = if has_checksum { ("checksum", ", checksum = new_sum") } else { ("0::bigint", "") };
    let (plain, set_plain) =
        if table == VECTORS { ("plain", ", plain = new_plain") } else { ("NULL::real[]", "") };
    let update = format!(
        "UPDATE {table} SET {column} = new_body{set_sum}{set_plain}
        FROM (VALUES ($2::bigint, $3::bytea, $4::real[])) AS given (new_sum, new_body, new_plain)
        WHERE {table}.ctid = $1::text::tid"
    );
    let update = &client.prepare(&update).await?;
    let rewrite_row = |row: Row| async move {
        let home = kind.of(row.try_get::<_, &[u8]>(4)?).named(row.try_get::<_, &[u8]>(5)?);
        let (sum, content) =
            match (row.try_get::<_, Option<&[u8]>>(2)?, row.try_get::<_, Option<Vec<f32>>>(3)?) {
                (Some(stored), _) => {
                    old.open(home, row.try_get::<_, i64>(1)? as u32, stored).map_err(|_| Locked::Damaged)?
                }
                (None, Some(numbers)) => (0, stored::pack(&numbers).into()),
                (None, None) => return Ok(0),
            };
        let numbers = (table == VECTORS && new.header().is_none()).then(|| stored::unpack(&content));
        let (sum, body) =
            new.seal(home, sum, &content).map_err(|error| Fault::storage(error.message(), "try again"))?;
        let (place, body) = (row.try_get::<_, &str>(0)?, Some(&*body).filter(|_| numbers.is_none()));
        Ok::<_, Fault>(client.execute(update, &[&place, &i64::from(sum), &body, &numbers]).await?)
    };
    // A cursor does not see the changes that come after it.
    let cursor = format!(
        "DECLARE old_rows CURSOR FOR SELECT ctid::text, {sum}, {column}, {plain}, {home} FROM {table}"
    );
    client.batch_execute(&cursor).await?;
    loop {
        let page = client.query_typed("FETCH 64 FROM old_rows", &[]).await?;
        if page.is_empty() {
            return Ok(client.batch_execute("CLOSE old_rows").await?);
        }
        try_join_all(page.into_iter().map(rewrite_row)).await?;
    }
}
