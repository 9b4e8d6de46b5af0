//! Runs a file of engine conformance cases, and prints what each observed. See `tests/conformance/engine`.

use std::io::Write;

use deepgraph_tests::Fallible;
use deepgraph_tests::conformance::{Case, Storage, observe};
use futures::{FutureExt, StreamExt, stream};
use serde_json::json;

#[tokio::main]
async fn main() -> Fallible<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (storage, path) = match &args[..] {
        [path] => (Storage::Sqlite, path),
        #[cfg(feature = "services")]
        [flag, url, path] if flag == "--db" => {
            let connect = || graph_checkpoint::Postgres::connect(url);
            (Storage::Postgres([connect().await?, connect().await?]), path)
        }
        _ => {
            return Err(
                "usage: graph-conformance [--db URL] CASES.jsonl; --db needs the feature `services`".into()
            );
        }
    };
    let text = std::fs::read_to_string(path)?;
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let cases: Vec<Case> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
    // Several at once, so that they share their waits for the disk.
    let mut results = stream::iter(&cases)
        .map(|case| observe(case, storage.clone()).map(move |observed| (case, observed)))
        .buffered(16);
    while let Some((case, observed)) = results.next().await {
        match observed {
            Ok(observed) => {
                writeln!(std::io::stdout(), "{}", json!({ "name": case.name, "observed": observed }))?
            }
            Err(error) => eprintln!("{}: {error}", case.name),
        }
    }
    Ok(())
}
