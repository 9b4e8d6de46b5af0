//! Setting a schema up, and those that must be left alone.

use futures::future::try_join_all;

use super::*;

#[tokio::test]
#[ignore = "needs Postgres"]
async fn many_set_one_schema_up_at_once() -> Result<()> {
    for _ in 0..4 {
        let site = Site::new();
        let all = try_join_all((0..8).map(|_| Postgres::connect(site.url()))).await?;
        for (number, postgres) in all.iter().enumerate() {
            write(postgres, &number.to_string().into(), 1).await;
        }
        assert_eq!((site.count("threads").await, site.count("deepgraph_format").await), (8, 5));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_newer_format_and_another_applications_tables_are_refused() {
    let site = Site::new();
    let postgres = site.connect().await;
    let _claim = write(&postgres, &thread(), 1).await;
    postgres.close().await.unwrap();
    // In a format that it knew, a writer would clear these away as it connected.
    site.run("UPDATE receipts SET issued = issued - interval '25 hours'").await;
    site.run("INSERT INTO deepgraph_format VALUES (99)").await;
    for read_only in [false, true] {
        let connected = Postgres::builder(site.url()).read_only(read_only).connect().await;
        expect_error(
            connected,
            ErrorKind::Incompatible,
            "has format 99, and this version reads up to 5; upgrade",
        );
    }
    assert_eq!((site.count("claims").await, site.count("receipts").await), (1, 1));

    let site = Site::new();
    site.run(&format!("CREATE SCHEMA {}; CREATE TABLE items (price integer)", site.schema)).await;
    expect_error(Postgres::connect(site.url()).await, ErrorKind::Incompatible, "another application");
    assert_eq!(site.count(&format!("pg_tables WHERE schemaname = '{}'", site.schema)).await, 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_viewer_creates_and_changes_nothing() -> Result<()> {
    let site = Site::new();
    let viewing = Postgres::builder(site.url()).read_only(true);
    for options in [viewing.clone(), Postgres::builder(site.url()).must_exist(true)] {
        expect_error(options.connect().await, ErrorKind::Storage, "no Deepgraph tables");
    }
    assert_eq!(site.count(&format!("pg_namespace WHERE nspname = '{}'", site.schema)).await, 0);

    let (writer, viewer) = (site.connect().await, viewing.connect().await?);
    let _claim = write(&writer, &thread(), 2).await;
    assert!(viewer.is_claimed(&thread()).await? && viewer.verify().await?.is_empty());
    assert_eq!(numbers(&viewer, &thread()).await, [0, 1]);
    expect_error(viewer.claim(&thread(), true).await, ErrorKind::Storage, "read-only");
    expect_error(viewer.put(&[], "k", json!(1)).await, ErrorKind::Storage, "read-only");
    expect_error(viewer.compact().await, ErrorKind::Storage, "read-only");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_role_that_may_create_nothing_uses_a_schema_that_exists() -> Result<()> {
    let owner = Site::new();
    let name = &owner.schema;
    owner.run(&format!("CREATE ROLE {name} LOGIN PASSWORD 'plain'")).await;
    let user = Site { login: format!("{name}:plain"), ..owner.clone() };
    expect_error(Postgres::connect(user.url()).await, ErrorKind::Storage, "a role that may create it");
    let _claim = write(&owner.connect().await, &"held".into(), 1).await;
    expect_error(Postgres::connect(user.url()).await, ErrorKind::Storage, "grant the role USAGE");

    let grants = format!(
        "GRANT USAGE ON SCHEMA {name} TO {name}; GRANT USAGE ON ALL SEQUENCES IN SCHEMA {name} TO {name};
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {name} TO {name}"
    );
    owner.run(&grants).await;
    let postgres = user.connect().await;
    write(&postgres, &thread(), 2).await;
    postgres.put(&["n"], "k", json!(1)).await?;
    graph_core::storage::Relay::publish(&postgres, "news", vec!["a".into()], PATIENCE).await?;
    assert!(postgres.is_claimed(&"held".into()).await?);
    postgres.compact().await.map(drop)
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn what_dead_owners_left_a_day_ago_is_cleared_away() -> Result<()> {
    let site = Site::new();
    let (dead, live) = (site.connect().await, site.connect().await);
    let (_lost, held) = (write(&dead, &"lost".into(), 1).await, write(&live, &"held".into(), 1).await);
    dead.close().await?;
    site.connect().await;
    assert_eq!(site.count("claims").await, 2);
    site.run("UPDATE receipts SET issued = issued - interval '25 hours'").await;
    // A server that has only just started takes every earlier owner for live.
    eventually("the dead owner's claim is gone", async || {
        site.connect().await.close().await.unwrap();
        site.count("claims").await < 2
    })
    .await;
    assert_eq!((site.count("claims").await, site.count("receipts").await), (1, 1));
    held.commit(step(1)).await
}
