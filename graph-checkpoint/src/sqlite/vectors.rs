//! Items' vectors, and the search by meaning.
//!
//! `vectors` has each item's exact vectors. `sketches` has their [sketches](super::sketch) in blocks, each of one
//! namespace and one model, since reading a row costs more than comparing a sketch.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::iter;

use graph_core::store::{Match, Search, Vectors};
use rusqlite::{OptionalExtension as _, Row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::connect::Database;
use super::fault::Fault;
use super::reader::Reader;
use super::sketch::{self, Probe};
use super::statements::{self as sql, execute};
use super::{rows, store};
use crate::cipher::Kind;
use crate::item_rules::{OTHER_MODEL, ensure_comparable};
use crate::stored;

/// A block that is shorter takes more. Each put writes its block anew.
const BLOCK_BYTES: i64 = 16_000;

macro_rules! blocks {
    ($rest:literal) => {
        concat!("SELECT checksum, body, block, namespace, model, dimensions FROM sketches ", $rest)
    };
}
pub(super) const ALL_BLOCKS: &str = blocks!("");
const BLOCKS_UNDER: &str = blocks!("WHERE namespace BETWEEN ?1 AND ?1 || x'ff'");
const BLOCK_WITH_ROOM: &str =
    blocks!("WHERE namespace = ?1 AND model = ?2 AND size < ?3 ORDER BY size DESC LIMIT 1");
const BLOCK_OF_ITEM: &str = blocks!("WHERE block = (SELECT block FROM vectors WHERE version = ?1)");
const PUT_BLOCK: &str = "REPLACE INTO sketches VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
const REMOVE_BLOCK: &str = "DELETE FROM sketches WHERE block = ?1";
pub(super) const ALL_VECTORS: &str = "SELECT checksum, body, version FROM vectors";
const VECTORS: &str = "SELECT checksum, body, version FROM vectors WHERE version = ?1";
const ADD_VECTORS: &str = "INSERT INTO vectors VALUES (?1, ?2, ?3, ?4)";
const REMOVE_VECTORS: &str = "DELETE FROM vectors WHERE version = ?1";

fn checksum(bytes: &[u8], place: i64) -> u32 {
    xxh3_64_with_seed(bytes, place.cast_unsigned()) as u32
}

/// From the columns `checksum` and `body`.
fn body<'r>(database: &Database, row: &'r Row<'_>, place: i64) -> Result<Cow<'r, [u8]>, Fault> {
    match rows::bytes(database, Kind::Vector.of(""), row, row.get(0)?, 1)? {
        (sum, body) if sum == checksum(&body, place) => Ok(body),
        _ => Err(Fault::Damaged("the vectors of an item do not match their checksum".into())),
    }
}

pub(super) fn exact(database: &Database, row: &Row<'_>) -> Result<Vec<f32>, Fault> {
    body(database, row, row.get(2)?).map(|body| stored::unpack(&body))
}

pub(super) struct Block<'a> {
    /// `None` until it is saved.
    number: Option<i64>,
    namespace: String,
    model: i64,
    dimensions: u16,
    body: Cow<'a, [u8]>,
}

impl<'a> Block<'a> {
    pub(super) fn read(database: &Database, row: &'a Row<'_>) -> Result<Self, Fault> {
        let (number, namespace, model, dimensions) = (row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?);
        let block = Self { number, namespace, model, dimensions, body: Cow::default() };
        Ok(Self { body: body(database, row, block.place())?, ..block })
    }

    fn place(&self) -> i64 {
        self.model ^ i64::from(self.dimensions) << 32 ^ i64::from(stored::checksum(&[&self.namespace]))
    }

    fn sketches(&self) -> impl Iterator<Item = &[u8]> {
        self.body.chunks_exact(sketch::size(self.dimensions.into()))
    }

    fn save(&self, database: &Database) -> Result<i64, Fault> {
        let (sum, body) =
            database.cipher.seal(Kind::Vector.of(""), checksum(&self.body, self.place()), &self.body)?;
        let size = self.body.len() as i64;
        let row = (self.number, &self.namespace, self.model, self.dimensions, size, sum, &*body);
        Ok(database.prepare_cached(PUT_BLOCK)?.insert(row)?)
    }
}

fn find_block(
    database: &Database,
    query: &str,
    params: impl rusqlite::Params,
) -> Result<Option<Block<'static>>, Fault> {
    let owned = |row: &Row<'_>| {
        let Block { number, namespace, model, dimensions, body } = Block::read(database, row)?;
        Ok(Block { number, namespace, model, dimensions, body: body.into_owned().into() })
    };
    database.prepare_cached(query)?.query_row(params, |row| Ok(owned(row))).optional()?.transpose()
}

pub(super) fn add(
    database: &Database,
    namespace: &str,
    version: i64,
    vectors: &Vectors,
) -> Result<(), Fault> {
    let (model, dimensions) = (vectors.model.cast_signed(), vectors.dimensions as u16);
    let new = || Block { number: None, namespace: namespace.into(), model, dimensions, body: Cow::default() };
    let mut block =
        find_block(database, BLOCK_WITH_ROOM, (namespace, model, BLOCK_BYTES))?.unwrap_or_else(new);
    for vector in vectors.numbers.chunks_exact(vectors.dimensions) {
        sketch::append(block.body.to_mut(), version, vector);
    }
    let exact = stored::pack(&vectors.numbers);
    let (sum, body) = database.cipher.seal(Kind::Vector.of(""), checksum(&exact, version), &exact)?;
    execute(database, ADD_VECTORS, (version, block.save(database)?, sum, &*body))?;
    Ok(())
}

pub(super) fn remove(database: &Database, version: i64) -> Result<(), Fault> {
    let Some(mut block) = find_block(database, BLOCK_OF_ITEM, [version])? else { return Ok(()) };
    let others: Vec<_> = block.sketches().filter(|sketch| sketch::version(sketch) != version).collect();
    block.body = others.concat().into();
    if block.body.is_empty() {
        execute(database, REMOVE_BLOCK, [block.number])?;
    } else {
        block.save(database)?;
    }
    execute(database, REMOVE_VECTORS, [version])?;
    Ok(())
}

/// Exact, although most items are ruled out by their sketches.
pub(super) fn search(
    reader: &Reader,
    query: &Vectors,
    search: &Search,
    now: i64,
) -> Result<Vec<Match>, Fault> {
    let database = reader.database();
    let _one_moment = database.is_autocommit().then(|| database.unchecked_transaction()).transpose()?;
    let (mut unread, mut scored) = (highest_scores(database, query, search)?, BinaryHeap::<Best>::new());
    let mut next = || -> Result<Option<Match>, Fault> {
        let may_lead =
            |highest: f32, scored: &BinaryHeap<Best>| scored.peek().is_none_or(|it| highest >= it.0.score);
        while let Some((highest, version)) = unread.pop_if(|(highest, _)| may_lead(*highest, &scored)) {
            let item =
                reader.rows(sql::ITEM_OF_VERSION, (now, version), 1, |row| store::item(database, row))?.pop();
            let Some(item) = item.filter(|item| search.matches(item)) else { continue };
            let mut found = Match::new(item, highest);
            ensure_comparable(&found)?;
            let numbers = reader.rows(VECTORS, [version], 1, |row| exact(database, row))?.pop();
            found.score =
                query.score(&numbers.ok_or_else(|| Fault::Damaged("an item's vectors are missing".into()))?);
            scored.push(Best(found));
        }
        Ok(scored.pop().map(|best| best.0))
    };
    search.select(iter::from_fn(|| next().transpose()))
}

/// For each item under the search's prefix, the highest score that it can have, and its version. The best is last.
fn highest_scores(database: &Database, query: &Vectors, search: &Search) -> Result<Vec<(f32, i64)>, Fault> {
    let (probe, mut found) = (Probe::new(&query.numbers), Vec::<(f32, i64)>::new());
    let mut statement = database.prepare_cached(BLOCKS_UNDER)?;
    let mut rows = statement.query([stored::join(search.prefixes().0)])?;
    while let Some(row) = rows.next()? {
        let block = Block::read(database, row)?;
        let is_comparable = block.model == query.model.cast_signed();
        for sketch in block.sketches() {
            let highest = if is_comparable { probe.highest_score(sketch) } else { OTHER_MODEL };
            match found.last_mut() {
                Some((best, version)) if *version == sketch::version(sketch) => *best = best.max(highest),
                _ => found.push((highest, sketch::version(sketch))),
            }
        }
    }
    found.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    Ok(found)
}

/// The better match is the greater.
struct Best(Match);

impl Ord for Best {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.best_first(&self.0)
    }
}

impl PartialOrd for Best {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Best {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Best {}
