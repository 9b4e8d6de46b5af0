//! Our side of `tests/peers/search_speed.py`.

use std::time::Instant;

use deepgraph_tests::Fallible;
use graph_checkpoint::Sqlite;
use graph_core::storage::async_trait;
use graph_core::store::{Embedder, Index, Search};
use graph_core::{NodeResult, Store};
use serde_json::json;
use sha2::{Digest, Sha256};

const DIMENSIONS: usize = 768;
const QUERIES: usize = 11;

/// A chain of hashes, read as 16-bit integers: the same as the peer's.
struct Hashes;

#[async_trait]
impl Embedder for Hashes {
    fn name(&self) -> &str {
        "hashes"
    }

    async fn embed(&self, texts: &[&str]) -> NodeResult<Vec<Vec<f32>>> {
        let vector = |text: &&str| {
            let chain =
                std::iter::successors(Some(Sha256::digest(text)), |block| Some(Sha256::digest(block)));
            let bytes: Vec<u8> = chain.take(DIMENSIONS / 16).flatten().collect();
            bytes.as_chunks().0.iter().map(|pair| f32::from(i16::from_le_bytes(*pair))).collect()
        };
        Ok(texts.iter().map(vector).collect())
    }
}

/// Prints the seconds that each query took, and the keys of its top ten.
pub(crate) async fn search(items: u64, db: &str) -> Fallible<()> {
    let index = Index::new(Hashes).fields(["text"])?;
    let store = Sqlite::open(db).await?.with_index(index.clone());
    for number in 0..items {
        store.put(&["notes"], &number.to_string(), json!({ "text": format!("note {number}") })).await?;
    }
    store.close().await?;

    let (store, top_ten) = (Sqlite::open(db).await?.with_index(index), Search::under(&["notes"]).limit(10));
    store.search_by_meaning("warm up", top_ten.clone()).await?;
    let (mut seconds, mut found) = (Vec::new(), Vec::<Vec<String>>::new());
    for number in 0..QUERIES {
        let start = Instant::now();
        let best = store.search_by_meaning(&format!("query {number}"), top_ten.clone()).await?;
        seconds.push(start.elapsed().as_secs_f64());
        found.push(best.into_iter().map(|found| found.item.key).collect());
    }
    println!("{}", json!({ "seconds": seconds, "found": found }));
    Ok(store.close().await?)
}
