use std::fs;

use deep_models::Message;
use serde_json::{Value, json};

use crate::model::{Stage, call, calls};
use crate::support::{assert_has, run};

const ALL_TABLES: [&str; 3] = ["customers", "orders", "orders_2019"];

fn query(table: &str, column: &str, equals: &str) -> (&'static str, Value) {
    ("query", json!({ "table": table, "filter": { "column": column, "equals": equals } }))
}

fn typing(stage: &Stage, answers: &str) -> String {
    fs::write(stage.desk.path("typed"), answers).unwrap();
    run(stage.example("database").stdin(fs::File::open(stage.desk.path("typed")).unwrap())).succeeded().stdout
}

fn tables(stage: &Stage) -> Vec<String> {
    let database = rusqlite::Connection::open(stage.desk.path("out/database/shop.db")).unwrap();
    let mut names = database.prepare("SELECT name FROM sqlite_schema ORDER BY name").unwrap();
    names.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn tidying() -> Stage {
    Stage::with_replies([
        calls([query("orders", "status", "open"), query("customers", "id", "2")]),
        calls([
            ("drop_table", json!({ "table": "orders_2019" })),
            ("delete", json!({ "file_path": "/orders_2019.csv" })),
        ]),
        Message::assistant("Done."),
    ])
}

#[test]
fn queries_read_real_rows_and_report_progress() {
    let stage = tidying();
    let shown = typing(&stage, "y\ny\n");
    let asked = stage.last_asked();
    let rows = |index: usize| serde_json::from_str::<Value>(asked.results()[index]).unwrap();
    assert_eq!(
        [&rows(0)[0]["item"], &rows(0)[1]["item"], &rows(0)[2]],
        [&json!("grinder"), &json!("lamps"), &Value::Null]
    );
    assert_eq!(rows(1), json!([{ "id": 2, "name": "Harbour Hotel" }]));
    assert_has(asked.results()[2], &["2 rows"]);

    let (before, after) = shown.split_once(r#"Allow drop_table {"table":"orders_2019"}?"#).unwrap();
    assert_has(before, &["query: reading orders", "query: rows found: 2"]);
    assert_has(after, &["drop_table: dropping orders_2019"]);
}

#[test]
fn only_what_is_approved_is_destroyed() {
    for (answers, is_dropped, is_deleted) in
        [("y\nn\n", true, false), ("\nYes\r\n", false, true), ("", false, false)]
    {
        let stage = tidying();
        typing(&stage, answers);
        assert_eq!(tables(&stage), ALL_TABLES[..if is_dropped { 2 } else { 3 }], "{answers:?}");
        assert_eq!(stage.read("database/exports/orders_2019.csv").is_none(), is_deleted, "{answers:?}");
        assert!(stage.last_asked().mentions("The user said no."));
    }
}

#[test]
fn the_model_s_text_is_never_sql() {
    let stage = Stage::with_replies([
        calls([
            query("orders", "status", "x' OR '1'='1"),
            query("orders", "1 = 1 OR status", "x"),
            query("orders, customers", "status", "open"),
            ("drop_table", json!({ "table": "orders --" })),
        ]),
        Message::assistant("Done."),
    ]);
    typing(&stage, "y\n");
    let asked = stage.last_asked();
    assert_eq!(asked.results()[0], "[]");
    for (result, missing) in asked.results()[1..].iter().zip(["no column", "no table", "no table"]) {
        assert_has(result, &[missing]);
    }
    assert_eq!(tables(&stage), ALL_TABLES);
}

#[test]
fn a_model_that_never_stops_gets_three_queries_and_ten_turns() {
    let stage = Stage::new(|_| call("query", json!({ "table": "orders" })));
    let shown = typing(&stage, "");
    assert_eq!(shown.matches("rows found: 3").count(), 3, "{shown}");
    assert_eq!(shown.matches("query failed, TOOL_CALL_LIMIT").count(), 7, "{shown}");
    assert_eq!(stage.asked().len(), 10);
}
