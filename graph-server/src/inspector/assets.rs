//! The page's files, which are part of the program.

use axum::Router;
use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

/// Nothing inline, nothing from elsewhere, no frame around it, and no way to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PAGE: &str = include_str!("../../inspector/index.html");

macro_rules! embedded {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../../inspector/", $path)))),*] };
}

const ASSETS: &[(&str, &str)] = embedded![
    "data/actions.js",
    "data/answers.js",
    "data/app.js",
    "data/branches.js",
    "data/calls.js",
    "data/drafts.js",
    "data/file-call.js",
    "data/http.js",
    "data/ids.js",
    "data/json.js",
    "data/live.js",
    "data/merges.js",
    "data/messages.js",
    "data/outbox.js",
    "data/query.js",
    "data/route.js",
    "data/schema.js",
    "data/timing.js",
    "data/tree.js",
    "data/watch.js",
    "data/what-if.js",
    "data/work.js",
    "icon.svg",
    "main.js",
    "styles/base.css",
    "styles/conversation.css",
    "styles/graph.css",
    "styles/history.css",
    "styles/layout.css",
    "styles/markdown.css",
    "styles/panels.css",
    "ui/decisive.js",
    "ui/dialog.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/icons.js",
    "ui/json-tree.js",
    "ui/markdown.js",
    "ui/parts.js",
    "ui/text-diff.js",
    "ui/theme.js",
    "vendor/dagre.esm.js",
    "vendor/dagre.esm.js.LEGAL.txt",
    "vendor/jsdiff/LICENSE.txt",
    "vendor/jsdiff/diff/array.js",
    "vendor/jsdiff/diff/base.js",
    "vendor/jsdiff/util/yield.js",
    "vendor/marked.LICENSE.txt",
    "vendor/marked.esm.js",
    "views/activity.js",
    "views/approval.js",
    "views/arguments.js",
    "views/branches.js",
    "views/changes.js",
    "views/comparison.js",
    "views/composer.js",
    "views/conversation.js",
    "views/dock.js",
    "views/file-changes.js",
    "views/files.js",
    "views/fork.js",
    "views/form.js",
    "views/graph-layout.js",
    "views/graph.js",
    "views/header.js",
    "views/help.js",
    "views/history.js",
    "views/key.js",
    "views/keyboard.js",
    "views/message.js",
    "views/nested.js",
    "views/pages.js",
    "views/question.js",
    "views/report.js",
    "views/request.js",
    "views/rewind-notes.js",
    "views/rewind.js",
    "views/sidebar.js",
    "views/state.js",
    "views/streamed.js",
    "views/timings.js",
    "views/todos.js",
    "views/wait.js",
    "views/welcome.js",
    "views/workspace.js",
];

/// The page's static files, which need no key.
pub(crate) fn pages() -> Router {
    let page = Router::new()
        .route("/inspector", get(async || file("index.html", PAGE)))
        // Relative, as are all of the page's addresses, so that the router can be nested.
        .route("/inspector/", get(async || Redirect::temporary("../inspector")));
    ASSETS.iter().fold(page, |router, &(path, text)| {
        router.route(&format!("/inspector/assets/{path}"), get(move || async move { file(path, text) }))
    })
}

fn file(path: &str, text: &'static str) -> impl IntoResponse + use<> {
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::ASSETS;

    #[test]
    fn every_script_and_style_is_embedded() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("inspector");
        let (mut paths, mut found) = (vec![root.clone()], 0);
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|kind| kind == "js" || kind == "css") {
                assert!(ASSETS.iter().any(|(name, _)| root.join(name) == path), "add {path:?} to ASSETS");
                found += 1;
            }
        }
        assert!(found > 0);
    }
}
