//! The full-text index of messages, in FTS5. It holds no text, only which passages have which word.

use graph_core::storage::{NewWords, Term, WordIndex, async_trait};
use graph_core::{CheckpointId, Result, ThreadId};
use rusqlite::{Connection, OptionalExtension as _, Row};

use super::Sqlite;
use super::fault::Fault;
use super::statements::execute;

const FORMAT_OF_WORDS: i32 = 5;

const MARKS: &str = "SELECT thread, mark FROM word_marks";
/// No row if the thread is gone, or the database has been encrypted since it was opened.
const MARK: &str = "SELECT (SELECT mark FROM word_marks WHERE thread = ?1) FROM threads
    WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM encryption)";
/// Beside `min`, SQLite takes the other columns from the same row.
const FIND: &str =
    "SELECT thread, checkpoint, min(passage) FROM words CROSS JOIN passages ON passage = words.rowid
    WHERE words MATCH ?1 GROUP BY thread";

pub(super) fn remove_thread(database: &Connection, thread: &ThreadId) -> Result<(), Fault> {
    let thread = [thread.as_str()];
    if execute(database, "DELETE FROM word_marks WHERE thread = ?1", thread)? > 0 {
        execute(
            database,
            "DELETE FROM words WHERE rowid IN (SELECT passage FROM passages WHERE thread = ?1)",
            thread,
        )?;
        execute(database, "DELETE FROM passages WHERE thread = ?1", thread)?;
    }
    Ok(())
}

pub(super) fn remove_all(database: &Connection) -> Result<(), Fault> {
    let sql = "DELETE FROM word_marks; DELETE FROM passages; INSERT INTO words (words) VALUES ('delete-all')";
    Ok(database.execute_batch(sql)?)
}

/// FTS5 only notes which passages are deleted, and keeps their words until this.
pub(super) fn compact(database: &Connection) -> Result<(), Fault> {
    Ok(database.execute_batch("INSERT INTO words (words) VALUES ('optimize')")?)
}

fn add(database: &Connection, thread: &ThreadId, words: &NewWords) -> Result<bool, Fault> {
    let mark: Option<Option<String>> =
        database.prepare_cached(MARK)?.query_row([thread.as_str()], |row| row.get(0)).optional()?;
    if mark.as_ref() != Some(&words.expected) {
        return Ok(false);
    }
    if words.replaces {
        remove_thread(database, thread)?;
    }
    execute(database, "REPLACE INTO word_marks VALUES (?1, ?2)", (thread.as_str(), words.mark.as_str()))?;
    for passage in &words.passages {
        let place = (thread.as_str(), passage.checkpoint.to_string());
        let number = database.prepare_cached("INSERT INTO passages VALUES (NULL, ?1, ?2)")?.insert(place)?;
        execute(
            database,
            "INSERT INTO words (rowid, body) VALUES (?1, ?2)",
            (number, passage.words.as_str()),
        )?;
    }
    Ok(true)
}

fn pair(row: &Row<'_>) -> Result<(ThreadId, String), Fault> {
    Ok((row.get::<_, String>(0)?.into(), row.get(1)?))
}

#[async_trait]
impl WordIndex for Sqlite {
    fn is_writable(&self) -> bool {
        self.0.owner.is_some()
    }

    async fn marks(&self) -> Result<Vec<(ThreadId, String)>> {
        let marks = self.0.read(|reader| {
            if reader.format()? < FORMAT_OF_WORDS {
                return Ok(Vec::new());
            }
            reader.rows(MARKS, [], usize::MAX, pair)
        });
        marks.await
    }

    async fn add(&self, thread: &ThreadId, words: NewWords) -> Result<bool> {
        let thread = thread.clone();
        self.0.transaction(move |database| add(database, &thread, &words)).await
    }

    async fn forget(&self, thread: &ThreadId) -> Result<()> {
        let thread = thread.clone();
        self.0.transaction(move |database| remove_thread(database, &thread)).await
    }

    async fn find(&self, terms: &[Term]) -> Result<Vec<(ThreadId, CheckpointId)>> {
        let quoted = |term: &Term| {
            format!("\"{}\"{} ", term.word.replace('"', "\"\""), if term.is_prefix { "*" } else { "" })
        };
        let query: String = terms.iter().map(quoted).collect();
        let found = self.0.read(move |reader| reader.rows(FIND, [query], usize::MAX, pair)).await?;
        Ok(found.into_iter().filter_map(|(thread, place)| Some((thread, place.parse().ok()?))).collect())
    }
}
