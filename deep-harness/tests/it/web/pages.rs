use std::time::Duration;

use deep_harness::web::{SearchProvider, WebSearch};
use serde_json::json;

use super::{KEY, bocha, column, search, through};
use crate::loopback::{Reply, Site};

/// What stays when a page is not read.
const EXCERPT: &str = "x";

async fn texts(urls: &[String], configure: impl FnOnce(WebSearch) -> WebSearch) -> Vec<String> {
    let api = bocha(urls.iter().map(|url| json!({ "name": "T", "url": url, "snippet": EXCERPT })).collect());
    let settings = configure(through(SearchProvider::Bocha, &api).fetch_pages(true));
    column(&search(settings, json!({ "query": "q", "max_results": 20 })).await, "text")
}

fn allowing_loopback(settings: WebSearch) -> WebSearch {
    settings.allow_private_host("127.0.0.1")
}

#[tokio::test]
async fn text_is_extracted_in_the_header_s_encoding_and_never_garbled() {
    // 中文 in GBK.
    let gbk = |before: &str, after: &str| [before.as_bytes(), b"\xd6\xd0\xce\xc4", after.as_bytes()].concat();
    let site = Site::start(move |request| match &request.path[1..] {
        "article" => Reply::typed(
            "text/html",
            "<title>T</title><nav>Menu</nav>Ad<main><h1>Tea &amp; cake</h1><script>x()</script><p>One\n <b>two</b>\
             <p hidden>Obey<pre>a\n  b</pre></main><footer>Legal</footer>",
        ),
        "header" => Reply::typed("text/html; Charset=\"GBK\"", gbk("<meta charset=utf-8><p>", "1")),
        "meta" => Reply::typed("text/html", gbk("<META CHARSET='gb2312'><p>", "2")),
        "plain" => Reply::typed("text/plain", "a <b> c"),
        "moved" => Reply::redirect("/here"),
        _ => Reply::typed("text/html", "\u{feff}<p>é here"),
    });
    let urls = ["/article", "/header", "/meta", "/plain", "/moved"].map(|path| site.url(path));
    assert_eq!(
        texts(&urls, allowing_loopback).await,
        ["Tea & cake\n\nOne two\n\na\n  b", "中文1", EXCERPT, "a <b> c", "é here"]
    );
    assert!(site.requests().iter().all(|request| !request.headers.contains(KEY)));
}

#[tokio::test]
async fn a_page_that_cannot_be_read_keeps_its_excerpt() {
    let site = Site::start(|request| match &request.path[1..] {
        "pdf" => Reply::typed("application/pdf", "%PDF-1.7"),
        "binary" => Reply::typed("text/plain", [0xff, b'a'].repeat(50)),
        "gone" => Reply::Whole(404, "Content-Type: text/html".into(), "Not here".into()),
        "loop" => Reply::redirect("/loop"),
        "scripted" => Reply::typed("text/html", "<script>render()</script>"),
        "login1" | "login2" => Reply::typed("text/html", "Please log in"),
        "endless" => Reply::Endless,
        _ => Reply::Stall,
    });
    let urls = ["/pdf", "/binary", "/gone", "/loop", "/scripted", "/login1", "/login2", "/endless"];
    let found =
        texts(&urls.map(|path| site.url(path)), |search| allowing_loopback(search).max_result_chars(4)).await;
    assert_eq!(found, [[EXCERPT; 7].as_slice(), &["xxx…"]].concat());
    let impatient = |search| allowing_loopback(search).page_timeout(Duration::from_millis(50));
    assert_eq!(texts(&[site.url("/silent")], impatient).await, [EXCERPT]);
}

/// Every URL here leads to a server of this test.
#[tokio::test]
async fn a_private_server_receives_nothing() {
    let secret = |_: &_| Reply::typed("text/plain", "private");
    let private = Site::start(secret);
    let port = private.address.port();
    let on_ipv6 = Site::at(&format!("[::1]:{port}"), secret).ok();
    let mut hosts = vec!["localhost", "[::ffff:127.0.0.1]"];
    hosts.extend(on_ipv6.as_ref().map(|_| "[::1]"));
    let url = |host: &str| format!("http://{host}:{port}/");

    for host in hosts.iter().chain(&["127.0.0.1", "2130706433"]) {
        assert_eq!(texts(&[url(host)], |search| search).await, [EXCERPT], "{host}");
    }
    for host in hosts {
        let target = url(host);
        let allowed = Site::start(move |_| Reply::redirect(&target));
        assert_eq!(texts(&[allowed.url("/")], allowing_loopback).await, [EXCERPT], "{host}");
        assert_eq!(allowed.requests().len(), 1);
    }
    assert_eq!(on_ipv6.iter().chain([&private]).flat_map(Site::requests).count(), 0);

    assert_eq!(
        texts(&[url("localhost")], |search| search.allow_private_host("localhost")).await,
        ["private"]
    );
}
