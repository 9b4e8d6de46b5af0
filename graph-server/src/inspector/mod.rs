//! The inspector: a page, and read-only routes over an archive.

use axum::Router;
use graph_core::Archive;

/// The page's static files, which need no key.
pub(crate) fn pages() -> Router {
    Router::new()
}

/// What the page reads, behind the key.
pub(crate) fn data(_archive: Archive) -> Router {
    Router::new()
}
