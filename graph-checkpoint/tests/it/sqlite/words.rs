//! The index of words in the file.

use graph_core::Archive;

use super::*;
use crate::secrets::{has, key};
use crate::words::{Searcher, check, say};

fn passages_with(path: &Path, word: &str) -> i64 {
    let sql = "SELECT count(*) FROM words WHERE words MATCH ?1";
    rusqlite::Connection::open(path).unwrap().query_row(sql, [word], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn searches_follow_another_writer_with_the_index_and_without_it() -> Result<()> {
    let (_folder, path) = scratch();
    let (writer, other) = (Sqlite::open(&path).await?, Sqlite::open(&path).await?);
    let viewer = Sqlite::builder(&path).read_only(true).open().await?;
    // The viewer comes before the index is brought up to date, and again after.
    check(&writer, &[&viewer, &other, &viewer]).await?;
    assert_eq!((passages_with(&path, "zurich"), writer.verify().await?), (1, vec![]));
    Ok(())
}

#[tokio::test]
async fn a_search_adds_only_what_is_new_and_what_is_removed_leaves_the_file() -> Result<()> {
    let (folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await?;
    let (archive, searcher) = (Archive::new(sqlite.clone()), Searcher::on(&sqlite));
    for (id, text) in [("kept", "Aardvark"), ("kept", "Walrus"), ("deleted", "Heron")] {
        say(&sqlite, id, text).await?;
        assert_eq!(passages_with(&path, &text.to_lowercase()), 0);
        assert_eq!(searcher.ids(text).await, id);
    }
    assert_eq!(passages_with(&path, "aardvark"), 1);
    // Only the index has the words in lower case.
    assert!(has(&bytes(&folder), "walrus") && has(&bytes(&folder), "heron"));
    archive.roll_back("kept", 2).await?;
    archive.delete("deleted").await?;
    archive.compact().await?;
    assert!(!has(&bytes(&folder), "walrus") && !has(&bytes(&folder), "heron"));
    Ok(())
}

#[tokio::test]
async fn an_encrypted_file_is_searched_and_holds_no_words() -> Result<()> {
    let (folder, path) = scratch();
    let plain = Sqlite::open(&path).await?;
    say(&plain, "before", "Aardvark").await?;
    assert_eq!(Searcher::on(&plain).ids("aardvark").await, "before");
    plain.close().await?;
    Sqlite::change_key(&path, None, Some(key(1))).await?;
    let sqlite = Sqlite::builder(&path).key(key(1)).open().await?;
    say(&sqlite, "after", "Aardvark").await?;
    assert_eq!(Searcher::on(&sqlite).ids("aardvark").await, "after before");
    assert!(!has(&bytes(&folder), "ardvark"));
    Ok(())
}

#[tokio::test]
async fn earlier_formats_are_searched_by_a_viewer_and_after_the_upgrade() -> Result<()> {
    let cases = [
        ("format-1.db", "wrote", "finished paused"),
        ("format-2.db", "wrote", "finished paused"),
        ("format-3.db", "shoot", "paused"),
    ];
    for (fixture, word, ids) in cases {
        let (_folder, path) = scratch();
        let fixture = format!("{}/../tests/fixtures/{fixture}", env!("CARGO_MANIFEST_DIR"));
        fs::write(&path, fs::read(&fixture).unwrap()).unwrap();
        let viewer = Searcher::on(&Sqlite::builder(&path).read_only(true).open().await?);
        assert_eq!(viewer.ids(word).await, ids, "{fixture}");
        let sqlite = Sqlite::open(&path).await?;
        assert_eq!([Searcher::on(&sqlite).ids(word).await, viewer.ids(word).await], [ids; 2], "{fixture}");
        assert!(passages_with(&path, word) > 0 && sqlite.verify().await?.is_empty(), "{fixture}");
    }
    Ok(())
}
