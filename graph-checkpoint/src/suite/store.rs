//! The contract of a [`Store`].

use std::sync::Arc;

use futures::future::try_join_all;
use graph_core::store::{Comparison, Expect, Item, Listing, Search};
use graph_core::{ErrorKind, Result, Store};
use serde_json::{Value, json};

use super::support::{Flaw, Verdict, fails, same};

type Subject = Arc<dyn Store>;

checks![
    an_item_is_kept_until_replaced_or_deleted,
    labels_and_keys_match_literally,
    searches_are_ordered_and_paged,
    every_filter_applies,
    namespaces_are_listed,
    a_stale_version_changes_nothing,
    concurrent_edits_all_land,
    a_value_that_would_not_load_is_refused,
    what_was_read_is_kept_until_its_item_is_deleted,
    a_release_spares_what_is_needed_current_or_read_by_another,
];

async fn require(store: &Subject) -> Result<Item, Flaw> {
    store.get(&["n"], "k").await?.ok_or_else(|| Flaw("an item that was put is missing".into()))
}

/// Puts items given as `label/label/key`.
async fn fill(store: &Subject, paths: &[&str]) -> Verdict {
    for (labels, key) in paths.iter().filter_map(|path| path.rsplit_once('/')) {
        store.put(&labels.split('/').collect::<Vec<_>>(), key, json!({})).await?;
    }
    Ok(())
}

async fn found(store: &Subject, search: Search) -> Result<Vec<String>> {
    let items = store.search(search).await?;
    Ok(items.iter().map(|item| format!("{}/{}", item.namespace.join("/"), item.key)).collect())
}

async fn an_item_is_kept_until_replaced_or_deleted(store: Subject) -> Verdict {
    same("an unknown item", store.get(&["n"], "k").await?, None)?;
    let value = json!({ "list": [0.1 + 0.2, u64::MAX, null, "\0你"] });
    store.put(&["n"], "k", value.clone()).await?;
    let first = require(&store).await?;
    same("value", &first.value, &value)?;
    same("its times are set", first.created_ms > 0 && first.updated_ms == first.created_ms, true)?;
    // Long enough for the clock to show a store that resets the time of creation.
    tokio::time::sleep(std::time::Duration::from_millis(3)).await;
    store.put(&["n"], "k", Value::Null).await?;
    let second = require(&store).await?;
    same("replaced value", second.value, Value::Null)?;
    same("time of creation", second.created_ms, first.created_ms)?;
    same("the time of update moved", second.updated_ms != first.updated_ms, true)?;
    for _ in 0..2 {
        store.delete(&["n"], "k").await?;
    }
    same("items after a delete", store.search(Search::all()).await?, [])?;
    same("namespaces after a delete", store.list_namespaces(Listing::all()).await?.len(), 0)
}

async fn labels_and_keys_match_literally(store: Subject) -> Verdict {
    let mut labels = [
        "", "\0", "\u{1}", "\u{2}a", "foo", "foo\0", "foobar", "Foo", "a_b", "a-b", "a.b", "a", "%", "'\"",
        "*",
    ];
    labels.sort_unstable();
    for label in labels {
        store.put(&[label, "b"], "k", json!(label)).await?;
        store.put(&[], &format!("{label}!"), json!(label)).await?;
    }
    for label in labels {
        let items = store.search(Search::under(&[label])).await?;
        same(
            "namespaces under a label",
            items.iter().map(|item| &item.namespace).collect::<Vec<_>>(),
            [&[label, "b"]],
        )?;
        let items = store.search(Search::all().key_prefix(format!("{label}!"))).await?;
        same("values under a key prefix", items.iter().map(|item| &item.value).collect::<Vec<_>>(), [label])?;
    }
    let listed = store.list_namespaces(Listing::all().ending_with(&["b"])).await?;
    same("order of namespaces", listed, labels.map(|label| [label, "b"]))
}

async fn searches_are_ordered_and_paged(store: Subject) -> Verdict {
    fill(&store, &["a-/x", "a/b/xz", "a/y", "b/x", "a/xy", "a/x"]).await?;
    let under = || Search::under(&["a"]);
    same("all", found(&store, Search::all()).await?, ["a/x", "a/xy", "a/y", "a/b/xz", "a-/x", "b/x"])?;
    same("one namespace", found(&store, Search::within(&["a"])).await?, ["a/x", "a/xy", "a/y"])?;
    same(
        "a page of a key prefix",
        found(&store, under().key_prefix("x").offset(1).limit(2)).await?,
        ["a/xy", "a/b/xz"],
    )?;
    same("past the end", found(&store, under().offset(usize::MAX)).await?.len(), 0)?;
    same("a limit of 0", found(&store, under().limit(0)).await?.len(), 0)
}

async fn every_filter_applies(store: Subject) -> Verdict {
    let values = [
        json!({ "n": 1, "it's \"x\".y": true }),
        json!({ "n": 2.0, "in": { "tag": "b" } }),
        json!({ "n": "3" }),
        json!(7),
    ];
    for (key, value) in ["a", "b", "c", "d"].into_iter().zip(values) {
        store.put(&["n"], key, value).await?;
    }
    let cases: [(Value, &[&str]); 9] = [
        (json!({}), &["n/a", "n/b", "n/c", "n/d"]),
        (json!({ "n": 2 }), &["n/b"]),
        (json!({ "n": { "$gt": 1 } }), &["n/b"]),
        (json!({ "n": { "$gte": 1, "$lt": 2 } }), &["n/a"]),
        (json!({ "n": { "$ne": 1 } }), &["n/b", "n/c", "n/d"]),
        (json!({ "in": { "tag": { "$lte": "b" } } }), &["n/b"]),
        (json!({ "it's \"x\".y": true }), &["n/a"]),
        (json!({ "in": {} }), &[]),
        (json!({ "missing": null }), &[]),
    ];
    for (filter, expected) in cases {
        same(&filter.to_string(), found(&store, Search::all().filter_json(&filter)?).await?, expected)?;
    }
    let page = Search::all().filter(&["n"], Comparison::NotEqual, 1).offset(1).limit(1);
    same("a page of what matches", found(&store, page).await?, ["n/c"])?;
    fails(
        "an unknown operator",
        Search::all().filter_json(&json!({ "n": { "$in": [1] } })),
        ErrorKind::InvalidFilter,
    )
}

async fn namespaces_are_listed(store: Subject) -> Verdict {
    fill(&store, &["b/x/k", "a/x/1/k", "a/x/2/k", "a/x/2/l", "a/y/k", "ab/k"]).await?;
    let cases: [(Listing, &[&str]); 4] = [
        (Listing::under(&["a"]), &["a/x/1", "a/x/2", "a/y"]),
        (Listing::all().ending_with(&["x"]), &["b/x"]),
        (Listing::all().max_depth(1), &["a", "ab", "b"]),
        (Listing::all().max_depth(2).offset(1).limit(2), &["a/y", "ab"]),
    ];
    for (listing, expected) in cases {
        let listed = store.list_namespaces(listing.clone()).await?;
        same(
            &format!("{listing:?}"),
            listed.iter().map(|labels| labels.join("/")).collect::<Vec<_>>(),
            expected,
        )?;
    }
    Ok(())
}

async fn a_stale_version_changes_nothing(store: Subject) -> Verdict {
    let put = |version, value: u8| store.compare_and_put(&["n"], "k", version, json!(value));
    same("a version of an absent item", put(Some(1), 0).await?, false)?;
    same("creating", put(None, 1).await?, true)?;
    same("creating again", put(None, 2).await?, false)?;
    let stale = require(&store).await?.version;
    store.delete(&["n"], "k").await?;
    store.put(&["n"], "k", json!(3)).await?;
    same("a version from before a delete", put(Some(stale), 4).await?, false)?;
    same("a stale delete", store.write(&["n"], "k", None, Expect::Version(stale)).await?, false)?;
    let item = require(&store).await?;
    same("value", item.value, 3)?;
    same("the newest version", put(Some(item.version), 5).await?, true)?;
    same("that version again", put(Some(item.version), 6).await?, false)
}

async fn concurrent_edits_all_land(store: Subject) -> Verdict {
    async fn increment(store: Subject) -> Result<()> {
        loop {
            let item = store.get(&["n"], "k").await?;
            let count = item.as_ref().and_then(|item| item.value.as_u64()).unwrap_or(0);
            tokio::task::yield_now().await;
            if store.compare_and_put(&["n"], "k", item.map(|item| item.version), json!(count + 1)).await? {
                return Ok(());
            }
        }
    }
    let writers = try_join_all((0..12).map(|_| tokio::spawn(increment(store.clone())))).await?;
    writers.into_iter().collect::<Result<()>>()?;
    same("count", require(&store).await?.value, 12)
}

async fn a_value_that_would_not_load_is_refused(store: Subject) -> Verdict {
    let deep = (0..200).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    fails("a value nested 200 deep", store.put(&["n"], "k", deep).await, ErrorKind::Encode)?;
    same("items", store.search(Search::all()).await?, [])
}

async fn what_was_read_is_kept_until_its_item_is_deleted(store: Subject) -> Verdict {
    let (thread, mut read) = ("t".into(), Vec::new());
    for value in 0..3 {
        store.put(&["n"], "k", json!(value)).await?;
        read.push(require(&store).await?);
        if value == 0 {
            same("it keeps items (implement `keep` and `kept`)", store.keep(&thread, &read).await?, true)?;
        }
    }
    // The second was replaced before it was kept, and the third is current.
    store.keep(&thread, &read).await?;
    let versions: Vec<_> = read.iter().map(|item| item.version).collect();
    let mut kept = store.kept(&versions).await?;
    kept.sort_by_key(|item| item.value.as_u64());
    same("kept items", &kept, &read)?;
    store.delete(&["n"], "k").await?;
    same("kept items after a delete", store.kept(&versions).await?, [])?;
    store.keep(&thread, &read).await?;
    same("items that were deleted before they were kept", store.kept(&versions).await?, [])
}

async fn a_release_spares_what_is_needed_current_or_read_by_another(store: Subject) -> Verdict {
    let (thread, other, mut read) = ("t".into(), "other".into(), Vec::new());
    for value in 0..4 {
        store.put(&["n"], "k", json!(value)).await?;
        read.push(require(&store).await?);
        store.keep(&thread, &read).await?;
        if value == 0 {
            store.keep(&other, &read).await?;
        }
    }
    let versions: Vec<_> = read.iter().map(|item| item.version).collect();
    store.release(&thread, &versions[1..2]).await?;
    let mut kept: Vec<_> =
        store.kept(&versions).await?.iter().filter_map(|item| item.value.as_u64()).collect();
    kept.sort_unstable();
    same("the values kept after a `release`", kept, vec![0_u64, 1, 3])
}
