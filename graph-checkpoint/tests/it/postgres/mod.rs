//! What the Postgres checkpointer promises. `tests/services.sh` runs the tests that need a server.

#[cfg(unix)]
mod cluster;
mod contract;
mod decay;
mod encryption;
mod format;
mod logins;
mod outages;
#[cfg(unix)]
mod processes;
mod proxy;
mod schemas;
mod sharing;
mod urls;
mod waiting;
mod words;

use std::env;
use std::time::Duration;

use graph_checkpoint::Postgres;
use graph_core::storage::{Batch, Claim, Entry, EntryKind, Scan};
use graph_core::{Checkpointer, Error, ErrorKind, Namespace, Result, Store, ThreadId, ThreadRecord};
use serde_json::json;
use tokio_postgres::{Client, NoTls};

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test through tests/services.sh"))
}

fn unique_name() -> String {
    format!("t{}", ThreadId::generate().as_str().replace('-', ""))
}

/// A schema on the test server, which does not exist at first.
#[derive(Clone)]
struct Site {
    login: String,
    address: String,
    database: String,
    schema: String,
}

impl Site {
    fn new() -> Self {
        let url = variable("DEEPGRAPH_TEST_POSTGRES");
        let (login, rest) = url.split_once("://").unwrap().1.rsplit_once('@').unwrap();
        let (address, database) = rest.split_once('/').unwrap();
        Self {
            login: login.into(),
            address: address.into(),
            database: database.into(),
            schema: unique_name(),
        }
    }

    /// In a database of its own, made with these options.
    async fn in_new_database(options: &str) -> Self {
        let (site, database) = (Self::new(), unique_name());
        site.run(&format!("CREATE DATABASE {database} {options}")).await;
        Self { database, ..site }
    }

    fn database_url(&self) -> String {
        format!("postgres://{}@{}/{}", self.login, self.address, self.database)
    }

    /// Its connections go by the schema's name.
    fn url(&self) -> String {
        format!("{}?schema={1}&application_name={1}", self.database_url(), self.schema)
    }

    async fn connect(&self) -> Postgres {
        Postgres::connect(self.url()).await.unwrap()
    }

    async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.database_url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("SET search_path = {}", self.schema)).await.unwrap();
        client
    }

    async fn run(&self, sql: &str) {
        self.client().await.batch_execute(sql).await.unwrap();
    }

    async fn count(&self, from: &str) -> i64 {
        self.client().await.query_one(&format!("SELECT count(*) FROM {from}"), &[]).await.unwrap().get(0)
    }

    /// What follows `FROM` in a query for the server's side of its connections.
    fn sessions(&self) -> String {
        format!("pg_stat_activity WHERE application_name = '{}'", self.schema)
    }
}

async fn fresh() -> Postgres {
    Site::new().connect().await
}

fn thread() -> ThreadId {
    "t".into()
}

fn step(seq: u64) -> Batch {
    let mut batch = Batch::default();
    batch.entries.push((Namespace::root(), Entry::new(seq, EntryKind::Note, "{}".into())));
    batch
}

/// Makes a thread with entries `0..steps`, and keeps the claim.
async fn write(postgres: &Postgres, thread: &ThreadId, steps: u64) -> Box<dyn Claim> {
    let claim = postgres.claim(thread, false).await.unwrap();
    for seq in 0..steps {
        let mut batch = step(seq);
        batch.thread = (seq == 0).then(|| ThreadRecord::new(thread, "graph"));
        claim.commit(batch).await.unwrap();
    }
    claim
}

/// The numbers of the thread's intact entries, lowest first.
async fn numbers(postgres: &Postgres, thread: &ThreadId) -> Vec<u64> {
    let entries = postgres.entries(thread, Scan::new(&Namespace::root())).await.unwrap();
    entries.iter().rev().filter(|entry| entry.is_intact()).map(|entry| entry.seq).collect()
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

#[track_caller]
fn expect_error<T>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.err().expect("an error");
    assert!(error.kind() == kind && error.message().contains(words), "expected {words:?} in {error:?}");
    error
}

#[track_caller]
fn assert_hides(error: &Error, secret: &str) {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    for shown in chain.map(|error| format!("{error} {error:?}")) {
        assert!(!shown.contains(secret), "{shown}");
    }
}
