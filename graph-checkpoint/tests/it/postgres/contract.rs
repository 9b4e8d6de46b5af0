//! The public suite.

use graph_checkpoint::suite;

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn the_checkpointer_keeps_the_contract() {
    let report = suite::run(fresh).await;
    assert!(report.passed(), "{report}");
    crate::contract::refuses_malformed_batches(fresh().await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn the_store_keeps_the_contract() {
    let report = suite::run_store(fresh).await;
    assert!(report.passed(), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn the_relay_keeps_the_contract() {
    let report = suite::run_relay(fresh).await;
    assert!(report.passed(), "{report}");
}
