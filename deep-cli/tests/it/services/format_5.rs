//! The dump of a schema in format 5.

use std::fs;
use std::path::Path;
use std::process::Command;

use graph_checkpoint::Postgres;

use super::{empty_database, psql, service};
use crate::format_5::{Program, fixture_path, verify, write};
use crate::support::Printed;

const DUMP: &str = "postgres-5.sql";

#[tokio::test]
#[ignore = "shows how the fixture was made, and writes it only if it is missing"]
async fn write_the_dump() {
    if fixture_path(DUMP).exists() {
        return;
    }
    let url = empty_database();
    let postgres = Postgres::connect(&url).await.unwrap();
    write(&Program::on(&url), &postgres).await;
    postgres.close().await.unwrap();
    let mut pg_dump = Command::new(Path::new(&service("POSTGRES_BIN")).join("pg_dump"));
    // The killed server's claim would count as live for the first seconds after Postgres starts.
    pg_dump.arg("--exclude-table-data=deepgraph.claims");
    pg_dump.args(["--inserts", "--no-owner", "--schema=deepgraph", &url]);
    let dump = Printed::of(pg_dump.output().unwrap(), 0).stdout;
    // Without comments, and without the commands that only some versions of psql know.
    let lines =
        dump.lines().filter(|line| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\'));
    fs::write(fixture_path(DUMP), lines.flat_map(|line| [line, "\n"]).collect::<String>()).unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_dump_is_searched_served_replayed_resumed_and_forked() {
    let url = empty_database();
    psql(&url, &fs::read(fixture_path(DUMP)).unwrap());
    verify(&Program::on(&url), &Postgres::connect(&url).await.unwrap()).await;
}
