//! Reading another application's tables.

use std::collections::HashMap;
use std::time::Duration;

use graph_core::Result;
use tokio_postgres::Statement;
use tokio_postgres::types::{FromSql, ToSql, Type};

use super::connect::{Connector, Session};
use super::fault::Fault;
use super::schema::Schema;
use super::url::{self, Url};

/// Counting a large table's rows takes a while.
const PATIENCE: Duration = Duration::from_secs(3600);

/// A transaction stays open while what it has read is saved elsewhere. The tables are not ours to plan for.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = 0;
    RESET plan_cache_mode; RESET enable_seqscan; RESET enable_bitmapscan; RESET enable_sort;";

/// A connection that cannot write.
pub(crate) struct ForeignServer {
    /// The URL without its password.
    pub name: String,
    session: Session,
    statements: HashMap<String, Statement>,
}

/// A `text` or a `bytea`.
struct Bytes(Vec<u8>);

impl<'a> FromSql<'a> for Bytes {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ForeignServer {
    /// The schema is the URL's, or else `public`.
    pub(crate) async fn connect(url: &str) -> Result<Self> {
        let url = Url::parse(url).map_err(|fault| fault.at(url::HIDDEN))?;
        let name = url.describe(url.parameter("schema"));
        let connecting = async {
            let schema = Schema::new(url.parameter("schema").unwrap_or("public"))?;
            let session = Connector::new(url, &schema, PATIENCE, true)?.session(|_| ()).await?;
            session.client.batch_execute(SETTINGS).await?;
            Ok::<_, Fault>(session)
        };
        let session = connecting.await.map_err(|fault| fault.at(&name))?;
        Ok(Self { name, session, statements: HashMap::new() })
    }

    /// From here on, all reads see the database as it is now.
    pub(crate) async fn begin(&self) -> Result<()> {
        let begun =
            self.session.client.batch_execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        begun.await.map_err(|error| Fault::from(error).at(&self.name))
    }

    pub(crate) async fn query(&mut self, sql: &str, params: &[&str]) -> Result<Vec<Vec<Option<Vec<u8>>>>> {
        let client = &self.session.client;
        let failed = |error: tokio_postgres::Error| Fault::from(error).at(&self.name);
        let statement = match self.statements.get(sql) {
            Some(statement) => statement.clone(),
            None => {
                let types = vec![Type::TEXT; params.len()];
                let statement = client.prepare_typed(sql, &types).await.map_err(failed)?;
                self.statements.insert(sql.to_owned(), statement.clone());
                statement
            }
        };
        let params: Vec<&(dyn ToSql + Sync)> =
            params.iter().map(|text| text as &(dyn ToSql + Sync)).collect();
        let mut rows = Vec::new();
        for row in client.query(&statement, &params).await.map_err(failed)? {
            let cell =
                |column: usize| row.try_get::<_, Option<Bytes>>(column).map(|cell| cell.map(|bytes| bytes.0));
            rows.push((0..row.len()).map(cell).collect::<Result<Vec<_>, _>>().map_err(failed)?);
        }
        Ok(rows)
    }
}
