//! The public suite, and what it cannot know to ask of Postgres.

use graph_checkpoint::suite;
use graph_core::storage::Relay;
use graph_core::store::{Comparison, Expect, Listing, Search};
use xxhash_rust::xxh3::xxh3_64;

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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn so_do_all_with_one_connection_to_a_latin_1_database_with_odd_defaults() {
    let options = "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'sv'";
    let site = Site::in_new_database(options).await;
    for default in ["default_transaction_isolation = serializable", "standard_conforming_strings = off"] {
        site.run(&format!("ALTER DATABASE {} SET {default}", site.database)).await;
    }
    let fresh = || async {
        Postgres::builder(site.url()).schema(unique_name()).max_connections(1).connect().await.unwrap()
    };
    for report in [suite::run(fresh).await, suite::run_store(fresh).await, suite::run_relay(fresh).await] {
        assert!(report.passed(), "{report}");
    }
}

/// Texts in order, that share a start too long for an index even when it is compressed.
fn long_texts() -> Vec<String> {
    let start: String = (0..1000u32).map(|part| format!("{:x}", xxh3_64(&part.to_le_bytes()))).collect();
    let cut = [511, 512, 513, 544].map(|length| start[..length].to_owned());
    cut.into_iter().chain(["", "\0", "a", "b", "é"].map(|end| format!("{start}{end}"))).collect()
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn long_names_stay_apart_and_in_order() -> Result<()> {
    let (postgres, texts) = (fresh().await, long_texts());
    for text in texts.iter().rev() {
        let id = ThreadId::from(text.as_str());
        let mut nested = step(0);
        nested.entries[0].0 = text.as_str().into();
        write(&postgres, &id, 1).await.commit(nested).await?;
        postgres.merge_metadata(&id, texts.iter().map(|key| (key.clone(), json!(1))).collect()).await?;
        postgres.put(&["keys"], text, json!(text)).await?;
        postgres.put(&["labels", text], "k", json!(text)).await?;
        postgres.publish(text, vec![text.clone()], PATIENCE).await?;
    }
    let mut after = None;
    for text in &texts {
        let record = postgres.threads(after.as_ref(), 1).await?.remove(0);
        assert!(record.id.as_str() == text && record.metadata.len() == texts.len());
        assert_eq!(postgres.entries(&record.id, Scan::new(&text.as_str().into())).await?.len(), 1);
        assert_eq!(postgres.search(Search::under(&["labels", text])).await?.len(), 1);
        assert_eq!(postgres.read(text, 0, 9, Duration::ZERO).await?.len(), 1);
        after = Some(record.id);
    }
    for label in ["keys", "labels"] {
        let items = postgres.search(Search::under(&[label])).await?;
        assert!(items.iter().map(|item| item.value.as_str().unwrap()).eq(&texts));
    }
    assert!(postgres.list_namespaces(Listing::under(&["labels"])).await?.iter().map(|it| &it[1]).eq(&texts));
    assert_eq!(postgres.verify().await?, []);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn selections_reach_past_any_number_of_rows() -> Result<()> {
    let (postgres, labels) = (fresh().await, (0..1100).map(|n| format!("{n:04}")).collect::<Vec<_>>());
    let puts =
        labels.iter().zip(0..).map(async |(label, n)| postgres.put(&[label], "k", json!({ "n": n })).await);
    futures::future::try_join_all(puts).await?;
    for wanted in [63, 64, 65, 1024, 1100] {
        assert_eq!(postgres.search(Search::all().limit(wanted)).await?.len(), wanted);
        assert_eq!(
            postgres.list_namespaces(Listing::all().offset(wanted - 1).limit(1)).await?,
            [[&*labels[wanted - 1]]]
        );
    }
    let last = postgres.search(Search::all().filter(&["n"], Comparison::NotEqual, 0).offset(1098)).await?;
    assert_eq!(last.iter().map(|item| &item.value["n"]).collect::<Vec<_>>(), [1099]);
    assert!(!postgres.write(&["0000"], "k", None, Expect::Absent).await?);
    assert!(!postgres.write(&["0000"], "k", None, Expect::Version(u64::MAX)).await?);
    assert!(postgres.write(&["none"], "k", None, Expect::Absent).await?);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn metadata_that_would_not_load_is_refused() {
    let postgres = fresh().await;
    write(&postgres, &thread(), 1).await;
    let deep = (0..200).fold(json!(1), |inner, _| serde_json::Value::Array(vec![inner]));
    expect_error(
        postgres.merge_metadata(&thread(), [("k".into(), deep)].into()).await,
        ErrorKind::Encode,
        "simplify",
    );
    assert!(postgres.threads(None, 9).await.unwrap()[0].metadata.is_empty());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn expired_messages_go_and_their_numbers_do_not_come_back() -> Result<()> {
    let site = Site::new();
    let postgres = site.connect().await;
    postgres.publish("kept", vec!["k".repeat(100_000)], Duration::MAX).await?;
    postgres.publish("brief", vec!["a".into(), "b".into()], Duration::ZERO).await?;
    postgres.publish("other", vec!["c".into()], PATIENCE).await?;
    assert_eq!((postgres.newest("brief").await?, site.count("messages").await), (0, 2));
    postgres.publish("brief", vec!["d".into()], PATIENCE).await?;
    assert!(postgres.newest("brief").await? > postgres.newest("other").await?);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_is_a_fence() {
    let report = suite::run_fence(fresh).await;
    assert!(report.passed(), "{report}");
}
