//! The index of words in a schema.

use graph_core::Archive;

use super::*;
use crate::secrets::key;
use crate::words::{Searcher, check, say};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn searches_follow_another_writer_with_the_index_and_without_it() -> Result<()> {
    // An encoding that has no Japanese.
    let site = Site::in_new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0").await;
    let (writer, other) = (site.connect().await, site.connect().await);
    let viewer = Postgres::builder(site.url()).read_only(true).connect().await?;
    check(&writer, &[&viewer, &other, &viewer]).await?;
    let with_word = "passages WHERE words @@ 'zurich'::tsquery";
    assert_eq!(site.count(with_word).await, 1);
    Archive::new(writer).delete("a").await?;
    assert_eq!(site.count(with_word).await, 0);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn an_encrypted_schema_is_searched_and_holds_no_words() -> Result<()> {
    let site = Site::new();
    let plain = site.connect().await;
    say(&plain, "before", "Aardvark").await?;
    assert_eq!(
        (Searcher::on(&plain).ids("aardvark").await.as_str(), site.count("passages").await),
        ("before", 2)
    );
    plain.close().await?;
    Postgres::change_key(site.url(), None, Some(key(1))).await?;
    let postgres = Postgres::builder(site.url()).key(key(1)).connect().await?;
    say(&postgres, "after", "Aardvark").await?;
    assert_eq!(Searcher::on(&postgres).ids("aardvark").await, "after before");
    assert_eq!((site.count("passages").await, site.count("word_marks").await), (0, 0));
    Ok(())
}
