//! Runs a file of engine conformance cases, and prints what each observed. See `tests/conformance/engine`.

use std::io::Write;

use deepgraph_tests::Fallible;
use deepgraph_tests::conformance::{Case, Storage, observe};
use serde_json::json;

#[tokio::main]
async fn main() -> Fallible<()> {
    let path = std::env::args_os().nth(1).ok_or("usage: graph-conformance CASES.jsonl")?;
    for line in std::fs::read_to_string(path)?.lines().filter(|line| !line.trim().is_empty()) {
        let case: Case = serde_json::from_str(line)?;
        match observe(&case, Storage::Sqlite).await {
            Ok(observed) => {
                writeln!(std::io::stdout(), "{}", json!({ "name": case.name, "observed": observed }))?
            }
            Err(error) => eprintln!("{}: {error}", case.name),
        }
    }
    Ok(())
}
