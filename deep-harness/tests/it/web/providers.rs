use std::time::Duration;

use deep_harness::ToolError;
use deep_harness::web::SearchProvider::{Bocha, Tavily};
use deep_harness::web::WebSearch;
use serde_json::{Value, json};

use super::{KEY, bocha, column, search, through};
use crate::loopback::{Reply, Site, assert_fails};

fn tavily(results: Value) -> Site {
    Site::start(move |_| Reply::json(200, json!({ "query": "q", "results": results })))
}

#[tokio::test]
async fn tavily_gives_five_distinct_clean_results() {
    let copied =
        "The same long paragraph, which a mirror has copied word for word from the first site. ".repeat(2);
    let results = [
        ("https://a.test/x?b=1&a=2", " A  <em>Vec<u8></em>\u{1b}\u{200b}\r\n\n\n\n  two "),
        ("http://www.a.test/x/?a=2&utm_source=z&b=1#top", "again"),
        ("javascript:alert(1)", "not a page"),
        ("https://b.test/#!1", &copied),
        ("https://mirror.test/", &copied),
        ("https://b.test/#!2", "b"),
        ("https://c.test/", "c"),
        ("https://d.test/", "d"),
        ("https://e.test/", "e"),
    ];
    let results =
        results.map(|(url, text)| json!({ "title": "T", "url": url, "content": text, "raw_content": null }));
    let api = tavily(json!(results));
    let result = search(through(Tavily, &api), json!({ "query": "a \"b\" 你" })).await;
    assert_eq!(column(&result, "text"), ["A Vec<u8>\n\n  two", copied.trim(), "b", "c", "d"]);
    assert_eq!(
        (&*column(&result, "title")[0], &*column(&result, "url")[0]),
        ("T", "https://a.test/x?b=1&a=2")
    );

    let request = api.requests().remove(0);
    assert_eq!((&*request.method, &*request.path), ("POST", "/search"));
    assert!(request.headers.contains(&format!("authorization: bearer {KEY}")));
    assert_eq!(
        request.body,
        json!({ "query": "a \"b\" 你", "max_results": 8, "include_raw_content": false })
    );
}

#[tokio::test]
async fn whole_pages_are_capped_one_by_one_and_together() {
    let page = |n| json!({ "url": format!("https://{n}.test/"), "content": "short", "raw_content": format!("{n}{}", "长".repeat(9000)) });
    let api = tavily((0..30).map(page).collect());
    for (wanted, count, chars) in [(0, 1, 4000), (10, 10, 2000), (1000, 20, 1000)] {
        let result =
            search(through(Tavily, &api).fetch_pages(true), json!({ "query": "q", "max_results": wanted }))
                .await;
        assert_eq!(
            column(&result, "text").iter().map(|text| text.chars().count()).collect::<Vec<_>>(),
            vec![chars; count]
        );
    }
    assert_eq!(
        api.requests()[2].body,
        json!({ "query": "q", "max_results": 20, "include_raw_content": "text" })
    );
}

#[tokio::test]
async fn bocha_gives_summaries_or_else_snippets() {
    let api = bocha(json!([
        { "id": null, "name": "甲", "url": "https://a.test/", "snippet": "短", "summary": "较长的摘要" },
        { "name": null, "url": "https://b.test/", "snippet": "片段", "summary": "" },
    ]));
    for base in ["", "/", "/v1", "/v1/web-search"] {
        let result =
            search(through(Bocha, &api).base_url(api.url(base)), json!({ "query": "问", "max_results": 2 }))
                .await;
        assert_eq!([column(&result, "title"), column(&result, "text")], [["甲", ""], ["较长的摘要", "片段"]]);
        let request = api.requests().pop().unwrap();
        assert_eq!(
            (&*request.path, request.body),
            ("/v1/web-search", json!({ "query": "问", "count": 5, "summary": true }))
        );
    }
    // A gateway's own path only happens to start like the provider's.
    search(through(Bocha, &api).base_url(api.url("/v")), json!({ "query": "q" })).await;
    assert_eq!(api.requests().pop().unwrap().path, "/v/v1/web-search");
    let nothing = search(through(Bocha, &bocha(Value::Null)), json!({ "query": "q" })).await;
    assert_eq!((nothing.error_code(), &*nothing.text()), (None, "Nothing was found. Try other words."));
}

#[tokio::test]
async fn failures_have_codes_and_never_the_key() {
    let detail = |text: &str| json!({ "detail": { "error": text } });
    for (provider, status, body, code, said) in [
        (Tavily, 401, detail(&format!("bad key {KEY}")), ToolError::SEARCH_REFUSED, "bad key [hidden]"),
        (Tavily, 432, detail("over the plan"), ToolError::SEARCH_REFUSED, "over the plan"),
        (Tavily, 400, detail("too long"), ToolError::INVALID_ARGUMENTS, "too long"),
        (Tavily, 200, json!("<html>"), ToolError::TOOL_ERROR, "not a list"),
        (
            Bocha,
            429,
            json!({ "code": "429", "message": "slow down" }),
            ToolError::SEARCH_UNAVAILABLE,
            "slow down",
        ),
        (Bocha, 200, json!({ "code": 403, "msg": "no money" }), ToolError::SEARCH_REFUSED, "no money"),
    ] {
        let api = Site::start(move |_| Reply::json(status, body.clone()));
        assert_fails(&search(through(provider, &api), json!({ "query": "q" })).await, code, &[said]);
    }
    let silent = Site::start(|_| Reply::Stall);
    let impatient = through(Tavily, &silent).timeout(Duration::from_millis(50));
    assert_fails(
        &search(impatient.clone(), json!({ "query": "q" })).await,
        ToolError::SEARCH_UNAVAILABLE,
        &["within 50ms"],
    );
    assert_fails(
        &search(impatient.clone(), json!({ "query": " " })).await,
        ToolError::INVALID_ARGUMENTS,
        &[],
    );

    let broken = WebSearch::new(Tavily, format!("{KEY}\nx")).build().unwrap_err();
    assert!(!format!("{broken} {impatient:?}").contains(KEY));
}
