//! The shop's SQLite database. A model's text reaches it only as a bound parameter: a name that the model gives
//! is looked up in the schema, and the statement is made from the schema's own, quoted by SQLite.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Row, params_from_iter};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

const SAMPLE_DATA: &str = "
    CREATE TABLE IF NOT EXISTS customers (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, status TEXT);
    CREATE TABLE IF NOT EXISTS orders_2019 (id INTEGER PRIMARY KEY, item TEXT);
    REPLACE INTO customers VALUES (1, 'Corner Café'), (2, 'Harbour Hotel');
    REPLACE INTO orders VALUES (1, 1, 'grinder', 'open'), (2, 2, 'towels', 'shipped'), (3, 2, 'lamps', 'open');
    REPLACE INTO orders_2019 VALUES (1, 'kettle'), (2, 'toaster');";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Query {
    /// The table's name.
    pub table: String,
    /// Leave it out for all rows.
    filter: Option<Filter>,
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// The column's name.
    column: String,
    /// The value that it must have.
    equals: String,
}

#[derive(Clone)]
pub(crate) struct Shop(PathBuf);

impl Shop {
    /// Also puts back what an earlier run dropped.
    pub(crate) fn with_sample_data(file: PathBuf) -> Result<Self> {
        Connection::open(&file)?.execute_batch(SAMPLE_DATA)?;
        Ok(Self(file))
    }

    pub(crate) fn select(&self, Query { table, filter }: &Query) -> Result<Vec<Value>> {
        let database = Connection::open(&self.0)?;
        let source = quoted_table(&database, table)?;
        let condition = match filter {
            Some(filter) => format!("WHERE {} = ?1", quoted_column(&database, table, &filter.column)?),
            None => String::new(),
        };
        let mut statement = database.prepare(&format!("SELECT * FROM {source} {condition} LIMIT 50"))?;
        let rows =
            statement.query_map(params_from_iter(filter.iter().map(|filter| &filter.equals)), to_json)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Says how many rows it had.
    pub(crate) fn drop_table(&self, table: &str) -> Result<i64> {
        let database = Connection::open(&self.0)?;
        let table = quoted_table(&database, table)?;
        let rows = database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?;
        database.execute(&format!("DROP TABLE {table}"), [])?;
        Ok(rows)
    }
}

fn quoted_table(database: &Connection, table: &str) -> Result<String> {
    let sql = r#"SELECT format('"%w"', name) FROM sqlite_schema WHERE type = 'table' AND name = ?1"#;
    let found = database.query_row(sql, [table], |row| row.get(0)).optional()?;
    found.with_context(|| format!("there is no table {table:?}"))
}

fn quoted_column(database: &Connection, table: &str, column: &str) -> Result<String> {
    let sql = r#"SELECT format('"%w"', name) FROM pragma_table_info(?1) WHERE name = ?2"#;
    let found = database.query_row(sql, [table, column], |row| row.get(0)).optional()?;
    found.with_context(|| format!("there is no column {column:?}; query without a filter to see them all"))
}

fn to_json(row: &Row<'_>) -> rusqlite::Result<Value> {
    let mut object = Map::new();
    for (index, name) in row.as_ref().column_names().enumerate() {
        let value = match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        };
        object.insert(name.to_owned(), value);
    }
    Ok(object.into())
}
