//! The full-text index of messages, as `tsvector`s.

use std::fmt::Write as _;

use graph_core::storage::{NewWords, Term, WordIndex, async_trait};
use graph_core::{CheckpointId, Result, ThreadId};
use tokio_postgres::Row;

use super::Postgres;
use super::fault::Fault;
use super::rows::{self, bytes, params};
use super::schema::FORMAT;
use super::service::Params;

const HAS_WORDS: &str = "SELECT FROM deepgraph_format WHERE format = 5";
const MARKS: &str = "SELECT id, mark FROM word_marks";
const ADD: &str = "CALL add_words($1, $2, $3, $4, $5, $6, $7, NULL)";
const FORGET: &str = "CALL forget_words($1, $2)";
const FIND: &str = "SELECT * FROM find_words($1)";

/// Words in ASCII, which every database encoding holds. The start of a word stays the start of it.
fn ascii(words: &str) -> String {
    let mut plain = String::with_capacity(words.len());
    for byte in words.bytes() {
        if byte == b' ' || byte.is_ascii_alphanumeric() {
            plain.push(byte.into());
        } else {
            let _ = write!(plain, "_{byte:02x}");
        }
    }
    plain
}

fn pair(row: &Row) -> Result<(ThreadId, String), Fault> {
    Ok((rows::text(row, 0)?.into(), rows::text(row, 1)?.to_owned()))
}

#[async_trait]
impl WordIndex for Postgres {
    fn is_writable(&self) -> bool {
        !self.0.read_only
    }

    async fn marks(&self) -> Result<Vec<(ThreadId, String)>> {
        if self.0.read_only && self.0.query(HAS_WORDS, Vec::new()).await?.is_empty() {
            return Ok(Vec::new());
        }
        self.0.read(MARKS, Vec::new(), pair).await
    }

    async fn add(&self, thread: &ThreadId, words: NewWords) -> Result<bool> {
        self.0.check_writable()?;
        let NewWords { expected, mark, replaces, passages, .. } = words;
        let places: Vec<Vec<u8>> = passages.iter().map(|it| it.checkpoint.to_string().into_bytes()).collect();
        let texts: Vec<String> = passages.iter().map(|it| ascii(it.words.trim())).collect();
        let (expected, mark) = (expected.map(String::into_bytes), mark.into_bytes());
        let params: Params = params![FORMAT, bytes(thread.as_str()), expected, mark, replaces, places, texts];
        Ok(self.0.read(ADD, params, |row| Ok(row.try_get::<_, bool>(0)?)).await?.pop().unwrap_or(false))
    }

    async fn forget(&self, thread: &ThreadId) -> Result<()> {
        self.0.check_writable()?;
        let params: Params = params![FORMAT, bytes(thread.as_str())];
        self.0.query(FORGET, params).await.map(drop)
    }

    async fn find(&self, terms: &[Term]) -> Result<Vec<(ThreadId, CheckpointId)>> {
        let quoted =
            |term: &Term| format!("'{}'{}", ascii(&term.word), if term.is_prefix { ":*" } else { "" });
        let params: Params = params![terms.iter().map(quoted).collect::<Vec<_>>().join(" & ")];
        let found = self.0.read(FIND, params, pair).await?;
        Ok(found.into_iter().filter_map(|(thread, place)| Some((thread, place.parse().ok()?))).collect())
    }
}
