//! The rows of a database that LangGraph's SQLite or Postgres checkpointer and store have written.
//!
//! This module only reads them. The module `langgraph` of the crate `deepgraph` converts and imports them.

mod file;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use graph_core::{Error, ErrorKind, Result};
use xxhash_rust::xxh3::Xxh3;

use self::file::FileReader;
#[cfg(feature = "postgres")]
use crate::postgres::ForeignServer;

const TABLES: &str = "('checkpoints', 'writes', 'checkpoint_writes', 'checkpoint_blobs', 'store')";

/// A value as LangGraph has encoded it.
#[derive(Clone, Debug)]
pub struct Blob {
    /// Its encoding, such as `msgpack` or `pickle`.
    pub encoding: String,
    /// Its content.
    pub bytes: Arc<Vec<u8>>,
}

/// Where a checkpoint stands in its thread.
#[derive(Debug)]
#[non_exhaustive]
pub struct LinkRow {
    /// Its graph's namespace, which is empty for the root graph.
    pub namespace: String,
    /// Its id.
    pub id: String,
    /// Its parent's id, or nothing.
    pub parent: String,
    /// Its metadata as JSON, unless it is the root graph's.
    pub metadata: Vec<u8>,
}

/// A checkpoint, with the writes of the step after it.
#[derive(Debug)]
#[non_exhaustive]
pub struct CheckpointRow {
    /// Its id.
    pub id: String,
    /// Its parent's id, or nothing.
    pub parent: String,
    /// Its metadata, as JSON.
    pub metadata: Vec<u8>,
    /// The checkpoint itself.
    pub body: Blob,
    /// The channels that are stored apart from the body, and take the place of any there.
    pub channels: Vec<(String, Blob)>,
    /// The writes, in the order in which they are applied.
    pub writes: Vec<WriteRow>,
}

/// One output of a task.
#[derive(Debug)]
#[non_exhaustive]
pub struct WriteRow {
    /// The task's id.
    pub task: String,
    /// The task's path, which older databases lack.
    pub path: String,
    /// The channel.
    pub channel: String,
    /// What was written.
    pub value: Blob,
}

/// An item of the store that has not expired.
#[derive(Debug)]
#[non_exhaustive]
pub struct ItemRow {
    /// Its namespace, with dots between the labels.
    pub prefix: String,
    /// Its key.
    pub key: String,
    /// Its value, as JSON.
    pub value: Vec<u8>,
    /// How long it lasts after a read or a put, if it expires.
    pub ttl_minutes: Option<f64>,
}

/// What a thread consists of, in short.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The number of its checkpoints, at all depths.
    pub checkpoints: u64,
    /// The id of its oldest checkpoint.
    pub first: String,
    /// Changes whenever LangGraph adds to the thread.
    pub digest: u64,
}

/// A LangGraph database, which is never changed. LangGraph may go on using it meanwhile.
pub struct Database {
    driver: Driver,
    name: String,
    /// As `TABLE.COLUMN`.
    columns: HashSet<String>,
    /// Postgres stores a channel's value once for each version. These are the last checkpoint's, with their graph.
    blobs: ([String; 2], HashMap<String, Versioned>),
}

/// A channel's version, and its value if that is stored apart.
type Versioned = (String, Option<Blob>);

enum Driver {
    File(FileReader),
    #[cfg(feature = "postgres")]
    Server(Box<ForeignServer>),
}

/// The cells of a row, which are taken from left to right. A null is empty.
struct Cells(std::vec::IntoIter<Option<Vec<u8>>>);

impl Cells {
    fn bytes(&mut self) -> Vec<u8> {
        self.0.next().flatten().unwrap_or_default()
    }

    fn text(&mut self) -> String {
        String::from_utf8(self.bytes())
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    fn blob(&mut self) -> Blob {
        Blob { encoding: self.text(), bytes: Arc::new(self.bytes()) }
    }
}

impl Database {
    /// Opens the file of a `SqliteSaver`, a `SqliteStore` or both. What is in its `-wal` file counts too.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let name = format!("{path:?}");
        let file = FileReader::start(path).await?;
        let columns = format!(
            "SELECT t.name || '.' || c.name FROM sqlite_master t CROSS JOIN pragma_table_info(t.name) c \
             WHERE t.name IN {TABLES}"
        );
        Self::new(Driver::File(file), name, &columns).await
    }

    /// Connects to the database of a `PostgresSaver`, a `PostgresStore` or both. The URL is as for
    /// [`Postgres`](crate::Postgres), but the default schema is `public`.
    #[cfg(feature = "postgres")]
    pub async fn connect(url: &str) -> Result<Self> {
        let server = ForeignServer::connect(url).await?;
        let columns = format!(
            "SELECT table_name || '.' || column_name FROM information_schema.columns \
             WHERE table_schema = current_schema() AND table_name IN {TABLES}"
        );
        let name = server.name.clone();
        Self::new(Driver::Server(Box::new(server)), name, &columns).await
    }

    async fn new(driver: Driver, name: String, columns: &str) -> Result<Self> {
        let mut database = Self { driver, name, columns: HashSet::new(), blobs: Default::default() };
        database.begin().await?;
        database.columns = database.query(columns, &[]).await?.iter_mut().map(Cells::text).collect();
        if !database.has_threads() && !database.has_items() {
            let remedy = match database.is_file() {
                true => "give the file that `SqliteSaver` or `SqliteStore` wrote",
                false => "check the database's name and `schema=`, and that this user may read the tables",
            };
            let why = format!("database {}: it has none of LangGraph's tables; {remedy}", database.name);
            return Err(Error::new(ErrorKind::Incompatible, why));
        }
        Ok(database)
    }

    /// From here on, all reads see the database as it is now, provided that it then [is steady](Self::is_steady).
    pub async fn begin(&mut self) -> Result<()> {
        match &self.driver {
            Driver::File(file) => file.call(|file| file.begin()).await,
            #[cfg(feature = "postgres")]
            Driver::Server(server) => server.begin().await,
        }
    }

    /// Whether the reads since [`begin`](Self::begin) count. They do not if a program has opened a file that nobody
    /// was using, and has written to it.
    pub async fn is_steady(&mut self) -> Result<bool> {
        match &self.driver {
            Driver::File(file) => file.call(|file| Ok(file.is_steady())).await,
            #[cfg(feature = "postgres")]
            Driver::Server(_) => Ok(true),
        }
    }

    /// The number of checkpoints and items together.
    pub async fn size(&mut self) -> Result<u64> {
        let mut size = 0;
        for (table, is_there) in [("checkpoints", self.has_threads()), ("store", self.has_items())] {
            if is_there {
                let mut row = self.one(&format!("SELECT CAST(count(*) AS TEXT) FROM {table}"), &[]).await?;
                size += row.text().parse::<u64>().unwrap_or(0);
            }
        }
        Ok(size)
    }

    /// The names of the first few tables that are not read.
    pub async fn other_tables(&mut self) -> Result<Vec<String>> {
        let all = match self.is_file() {
            true => "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
            false => {
                "SELECT CAST(table_name AS TEXT) AS name FROM information_schema.tables \
                 WHERE table_schema = current_schema()"
            }
        };
        let sql = format!(
            "SELECT name FROM ({all}) t WHERE name NOT IN {TABLES} AND name NOT LIKE '%migrations' \
             ORDER BY 1 LIMIT 50"
        );
        Ok(self.query(&sql, &[]).await?.iter_mut().map(Cells::text).collect())
    }

    /// The next few ids of threads; none at the end.
    pub async fn threads(&mut self, after: Option<&str>) -> Result<Vec<String>> {
        if !self.has_threads() {
            return Ok(Vec::new());
        }
        let sql = "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id >= $1 ORDER BY 1 LIMIT 500";
        let ids = self.query(sql, &[after.unwrap_or_default()]).await?.iter_mut().map(Cells::text).collect();
        Ok(following(ids, |id: &String| Some(id.as_str()) == after))
    }

    /// What a thread consists of.
    pub async fn summary(&mut self, thread: &str) -> Result<Summary> {
        let sql = "SELECT CAST(count(*) AS TEXT), min(checkpoint_id), max(checkpoint_id) FROM checkpoints \
                   WHERE thread_id = $1";
        let mut row = self.one(sql, &[thread]).await?;
        let (checkpoints, first, mut digest) = (row.text(), row.text(), Box::new(Xxh3::new()));
        digest.update(checkpoints.as_bytes());
        digest.update(&row.bytes());
        // A further question or answer of a task replaces a row, and makes the list of answers longer.
        let (table, value) = self.writes_table();
        let sql = format!(
            "SELECT CAST(count(*) AS TEXT), CAST(sum(CASE WHEN idx < 0 THEN length({value}) END) AS TEXT) \
             FROM {table} WHERE thread_id = $1"
        );
        let mut row = self.one(&sql, &[thread]).await?;
        digest.update(format!(" {} {}", row.text(), row.text()).as_bytes());
        Ok(Summary { checkpoints: checkpoints.parse().unwrap_or(0), first, digest: digest.digest() })
    }

    /// The next few of a thread's checkpoints, by namespace and then oldest first; none at the end.
    pub async fn links(&mut self, thread: &str, after: Option<&LinkRow>) -> Result<Vec<LinkRow>> {
        let sql = "SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id, \
                   CASE WHEN checkpoint_ns <> '' THEN CAST(metadata AS TEXT) END FROM checkpoints \
                   WHERE thread_id = $1 AND (checkpoint_ns, checkpoint_id) >= ($2, $3) ORDER BY 1, 2 LIMIT 500";
        let (namespace, id) = after.map_or(("", ""), |link| (link.namespace.as_str(), link.id.as_str()));
        let rows = self.query(sql, &[thread, namespace, id]).await?.into_iter().map(|mut row| LinkRow {
            namespace: row.text(),
            id: row.text(),
            parent: row.text(),
            metadata: row.bytes(),
        });
        Ok(following(rows.collect(), |link: &LinkRow| link.namespace == namespace && link.id == id))
    }

    /// The checkpoint with this id.
    pub async fn checkpoint(
        &mut self,
        thread: &str,
        namespace: &str,
        id: &str,
    ) -> Result<Option<CheckpointRow>> {
        self.first_checkpoint("=", [thread, namespace, id]).await
    }

    /// The oldest checkpoint of the namespace that is newer than `id`.
    pub async fn checkpoint_after(
        &mut self,
        thread: &str,
        namespace: &str,
        id: &str,
    ) -> Result<Option<CheckpointRow>> {
        self.first_checkpoint(">", [thread, namespace, id]).await
    }

    /// The next few items of the store; none at the end.
    pub async fn items(&mut self, after: Option<&ItemRow>) -> Result<Vec<ItemRow>> {
        if !self.has_items() {
            return Ok(Vec::new());
        }
        let (lifetime, is_live) = match (self.columns.contains("store.expires_at"), self.is_file()) {
            (false, _) => ("NULL", "TRUE"),
            (true, true) => {
                ("ttl_minutes", "(expires_at IS NULL OR julianday(expires_at) > julianday('now'))")
            }
            (true, false) => ("ttl_minutes", "(expires_at IS NULL OR expires_at > now())"),
        };
        let sql = format!(
            "SELECT prefix, key, CAST(value AS TEXT), CAST({lifetime} AS TEXT) FROM store \
             WHERE (prefix, key) >= ($1, $2) AND {is_live} ORDER BY 1, 2 LIMIT 20"
        );
        let (prefix, key) = after.map_or(("", ""), |item| (item.prefix.as_str(), item.key.as_str()));
        let rows = self.query(&sql, &[prefix, key]).await?.into_iter().map(|mut row| ItemRow {
            prefix: row.text(),
            key: row.text(),
            value: row.bytes(),
            ttl_minutes: row.text().parse().ok(),
        });
        Ok(following(rows.collect(), |item: &ItemRow| {
            after.is_some() && item.prefix == prefix && item.key == key
        }))
    }

    async fn first_checkpoint(
        &mut self,
        comparison: &str,
        place: [&str; 3],
    ) -> Result<Option<CheckpointRow>> {
        let body = if self.is_file() { "type, checkpoint" } else { "'json', CAST(checkpoint AS TEXT)" };
        let sql = format!(
            "SELECT checkpoint_id, parent_checkpoint_id, CAST(metadata AS TEXT), {body} FROM checkpoints \
             WHERE thread_id = $1 AND checkpoint_ns = $2 AND checkpoint_id {comparison} $3 ORDER BY 1 LIMIT 1"
        );
        let Some(mut row) = self.query(&sql, &place).await?.pop() else { return Ok(None) };
        let (id, parent, metadata, body) = (row.text(), row.text(), row.bytes(), row.blob());
        let [thread, namespace, _] = place;

        let (table, value) = self.writes_table();
        let path = if self.columns.contains(&format!("{table}.task_path")) { "task_path" } else { "''" };
        let sql = format!(
            "SELECT task_id, {path}, channel, type, {value} FROM {table} \
             WHERE thread_id = $1 AND checkpoint_ns = $2 AND checkpoint_id = $3 ORDER BY idx"
        );
        let rows = self.query(&sql, &[thread, namespace, id.as_str()]).await?.into_iter();
        let mut writes: Vec<_> = rows
            .map(|mut row| WriteRow {
                task: row.text(),
                path: row.text(),
                channel: row.text(),
                value: row.blob(),
            })
            .collect();
        // Not in the query, where the order would depend on the database's language.
        writes.sort_by(|a, b| (&a.path, &a.task).cmp(&(&b.path, &b.task)));
        let channels =
            if self.is_file() { Vec::new() } else { self.channels(thread, namespace, &body).await? };
        Ok(Some(CheckpointRow { id, parent, metadata, body, channels, writes }))
    }

    /// A checkpoint's channels in Postgres. Only those are fetched that differ from the last checkpoint's.
    async fn channels(&mut self, thread: &str, namespace: &str, body: &Blob) -> Result<Vec<(String, Blob)>> {
        let body: serde_json::Value = serde_json::from_slice(&body.bytes).unwrap_or_default();
        let graph = [thread.to_owned(), namespace.to_owned()];
        let (known_graph, mut known) = std::mem::take(&mut self.blobs);
        let (mut blobs, mut wanted) = (HashMap::new(), serde_json::Map::new());
        for (channel, version) in body["channel_versions"].as_object().into_iter().flatten() {
            let text = version.to_string();
            let found = known.remove(channel).filter(|(version, _)| *version == text && known_graph == graph);
            if found.is_none() {
                wanted.insert(channel.clone(), version.clone());
            }
            blobs.insert(channel.clone(), found.unwrap_or((text, None)));
        }
        drop(known);
        let sql = "SELECT v.key, b.type, b.blob FROM jsonb_each_text(CAST($3 AS JSONB)) v CROSS JOIN LATERAL \
                   (SELECT type, blob FROM checkpoint_blobs WHERE thread_id = $1 AND checkpoint_ns = $2 \
                   AND channel = v.key AND version = v.value LIMIT 1) b WHERE b.type <> 'empty'";
        let wanted = serde_json::Value::Object(wanted).to_string();
        for mut row in self.query(sql, &[thread, namespace, wanted.as_str()]).await? {
            if let Some((_, blob)) = blobs.get_mut(&row.text()) {
                *blob = Some(row.blob());
            }
        }
        let present =
            blobs.iter().filter_map(|(channel, (_, blob))| Some((channel.clone(), blob.clone()?))).collect();
        self.blobs = (graph, blobs);
        Ok(present)
    }

    fn is_file(&self) -> bool {
        matches!(self.driver, Driver::File(_))
    }

    fn has_threads(&self) -> bool {
        self.columns.contains("checkpoints.checkpoint_ns")
    }

    fn has_items(&self) -> bool {
        self.columns.contains("store.prefix")
    }

    /// The table of writes, and its column for their values.
    fn writes_table(&self) -> (&'static str, &'static str) {
        if self.is_file() { ("writes", "value") } else { ("checkpoint_writes", "blob") }
    }

    async fn one(&mut self, sql: &str, params: &[&str]) -> Result<Cells> {
        Ok(self.query(sql, params).await?.pop().unwrap_or_else(|| Cells(Vec::new().into_iter())))
    }

    async fn query(&mut self, sql: &str, params: &[&str]) -> Result<Vec<Cells>> {
        let rows = match &mut self.driver {
            Driver::File(file) => {
                let sql = sql.to_owned();
                let params: Vec<String> = params.iter().map(|text| (*text).to_owned()).collect();
                file.call(move |file| file.query(&sql, &params)).await?
            }
            #[cfg(feature = "postgres")]
            Driver::Server(server) => server.query(sql, params).await?,
        };
        Ok(rows.into_iter().map(|row| Cells(row.into_iter())).collect())
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.name).finish()
    }
}

/// The rows of a page that follow the last one of the page before. With this, even a key that is not text cannot
/// bring the same page back for ever.
fn following<T>(mut page: Vec<T>, is_last: impl Fn(&T) -> bool) -> Vec<T> {
    let seen = page.iter().rposition(is_last).map_or(0, |place| place + 1);
    page.split_off(seen)
}
