//! What the workloads of `graph-bench` and `graph-measure` share.

use std::time::Instant;

/// High enough for any size of workload.
pub const RECURSION_LIMIT: u64 = 10_000_000;

/// A result with any error.
pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The seconds that a workload took, and the value that shows it was done.
pub type Measured = Fallible<(f64, u64)>;

/// The workload, its size and the database that the command line names.
pub fn arguments() -> Option<(String, u64, String)> {
    let [_, workload, n, db] = <[String; 4]>::try_from(std::env::args().collect::<Vec<_>>()).ok()?;
    Some((workload, n.parse().ok()?, db))
}

/// Times work that gives its check value.
pub async fn timed(work: impl Future<Output = Fallible<u64>>) -> Measured {
    let start = Instant::now();
    let check = work.await?;
    Ok((start.elapsed().as_secs_f64(), check))
}

/// Prints a result as the scripts read it.
pub fn report((seconds, check): (f64, u64)) {
    println!("{}", serde_json::json!({ "seconds": seconds, "check": check }));
}

/// 1,024 characters that barely compress: the same as the peer's.
pub fn text(seed: u64) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let next =
        |x: &u64| Some(x.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
    std::iter::successors(Some(seed), next)
        .skip(1)
        .take(1024)
        .map(|x| char::from(ALPHABET[(x >> 58) as usize]))
        .collect()
}
