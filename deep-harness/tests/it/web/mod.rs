//! Searching the web, against servers on loopback that answer as the providers' documentation says.

mod pages;
mod providers;

use deep_harness::web::{SearchProvider, WebSearch};
use deep_models::Message;
use serde_json::{Value, json};

use crate::loopback::{Reply, Site, call};

const KEY: &str = "key-0123456789";

fn through(provider: SearchProvider, api: &Site) -> WebSearch {
    WebSearch::new(provider, KEY).base_url(api.url(""))
}

fn bocha(pages: Value) -> Site {
    let data = json!({ "_type": "SearchResponse", "webPages": { "value": pages } });
    Site::start(move |_| Reply::json(200, json!({ "code": 200, "msg": null, "data": data })))
}

async fn search(settings: WebSearch, arguments: Value) -> Message {
    call(&[settings.build().unwrap()], "internet_search", arguments).await
}

fn column(result: &Message, key: &str) -> Vec<String> {
    let results: Vec<Value> =
        serde_json::from_str(&result.text()).unwrap_or_else(|_| panic!("{}", result.text()));
    results.iter().map(|result| result[key].as_str().unwrap().to_owned()).collect()
}
