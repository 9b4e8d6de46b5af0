//! The stored format: finding out which one a schema has, and bringing it up to date.

use graph_core::ErrorKind::{Incompatible, Storage};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::fault::Fault;

/// The first makes format 1, and each further one the next. One that has been released never changes.
const MIGRATIONS: [&str; 5] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];
pub(super) const FORMAT: i32 = MIGRATIONS.len() as i32;

/// `DGph` in ASCII: the first half of the advisory lock under which a schema is migrated.
const MIGRATION_LOCK: i32 = 0x4447_7068;

pub(super) const DEFAULT_NAME: &str = "deepgraph";

/// The name of a schema, which is safe inside any quotes and the same in every encoding.
#[derive(Clone)]
pub(super) struct Schema(String);

impl Schema {
    pub(super) fn new(name: &str) -> Result<Self, Fault> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if is_plain && (1..=63).contains(&name.len()) && !name.starts_with("pg_") {
            return Ok(Self(name.to_owned()));
        }
        let remedy = "use 1 to 63 ASCII letters, digits, `_` and `-`, not starting with `pg_`";
        Err(Fault::new(Storage, "the schema's name is not valid", remedy))
    }

    pub(super) fn name(&self) -> &str {
        &self.0
    }

    /// Checks the format, and migrates if allowed. An up-to-date schema is only read, so that needs no privileges.
    ///
    /// It gives the format that the schema then has.
    pub(super) async fn prepare(
        &self,
        client: &Client,
        may_create: bool,
        may_write: bool,
    ) -> Result<i32, Fault> {
        let name = self.name();
        let found = self.format(client).await?;
        if found == 0 && !may_create {
            let cause = format!("it has no Deepgraph tables in the schema {name:?}");
            return Err(Fault::new(Storage, cause, "check the database's name and `schema=`"));
        }
        if !may_write {
            // A format only adds to what can be read.
            return Ok(found);
        }
        for (format, migration) in (1..).zip(MIGRATIONS).filter(|(format, _)| *format > found) {
            let migrated = client.batch_execute(&self.step(format, migration)).await;
            migrated.map_err(|error| self.explain(error))?;
        }
        // A newer version may have been migrating at the same time.
        if found < FORMAT { self.format(client).await } else { Ok(found) }
    }

    /// 0 if the schema has none of our tables. A newer format is an error.
    async fn format(&self, client: &Client) -> Result<i32, Fault> {
        let name = self.name();
        if client.query_typed_opt(&self.find_format_table(), &[]).await?.is_none() {
            return Ok(0);
        }
        let query = format!(r#"SELECT max(format) FROM "{name}".deepgraph_format"#);
        match client.query_typed_one(&query, &[]).await?.try_get(0)? {
            Some(format @ 1..=FORMAT) => Ok(format),
            Some(format @ 1..) => {
                let cause =
                    format!("the schema {name:?} has format {format}, and this version reads up to {FORMAT}");
                Err(Fault::new(Incompatible, cause, "upgrade Deepgraph to open it"))
            }
            _ => Err(Fault::damaged("the table `deepgraph_format` names no format")),
        }
    }

    fn find_format_table(&self) -> String {
        format!(
            "SELECT FROM pg_tables WHERE schemaname = '{}' AND tablename = 'deepgraph_format'",
            self.name()
        )
    }

    /// One statement in one message, so it lands whole, and the server never waits for us while it has the lock.
    ///
    /// `IF NOT EXISTS` would not do: it asks for the privilege to create even what is there.
    fn step(&self, format: i32, migration: &str) -> String {
        let (name, find_format_table) = (self.name(), self.find_format_table());
        format!(
            r#"SET LOCAL statement_timeout = 0;
            DO $step$ BEGIN
                PERFORM pg_advisory_xact_lock({MIGRATION_LOCK}, hashtext('{name}'));
                IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{name}') THEN
                    CREATE SCHEMA "{name}";
                END IF;
                IF NOT EXISTS ({find_format_table}) THEN
                    CREATE TABLE "{name}".deepgraph_format (format integer PRIMARY KEY);
                END IF;
                INSERT INTO "{name}".deepgraph_format VALUES ({format}) ON CONFLICT DO NOTHING;
                IF FOUND THEN
                    LOCK TABLE "{name}".deepgraph_format;
                    EXECUTE $migration${migration}$migration$;
                END IF;
            END $step$"#
        )
    }

    fn explain(&self, error: tokio_postgres::Error) -> Fault {
        let name = self.name();
        match error.as_db_error().map(|error| (error.code(), error.message())) {
            Some((&SqlState::DUPLICATE_TABLE | &SqlState::DUPLICATE_FUNCTION, message)) => Fault::new(
                Incompatible,
                format!("the schema {name:?} belongs to another application ({message})"),
                "it was left as it is, so choose another with `schema=`",
            ),
            Some((&SqlState::INSUFFICIENT_PRIVILEGE, message)) => Fault::new(
                Storage,
                format!("the schema {name:?} cannot be set up or upgraded ({message})"),
                "connect once as its owner or a role that may create it, or grant this role CREATE",
            ),
            _ => error.into(),
        }
    }
}
