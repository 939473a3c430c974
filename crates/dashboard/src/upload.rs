//! The page that takes a file: choose its columns, see the cost, start. upload.js does the asking.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::Response;

use super::Served;
use super::access::Trusted;
use super::frame::{Frame, render};

#[derive(Template)]
#[template(path = "upload.html")]
struct Page {
    frame: Frame,
    /// Each with the first field that it requires.
    endpoints: Vec<(String, String)>,
}

pub async fn page(State(site): State<Arc<Served>>, Extension(trusted): Extension<Trusted>) -> Response {
    let config = site.config.current();
    let endpoints = config.catalog.iter();
    let endpoints =
        endpoints.map(|(name, entry)| (name.into(), entry.requires.first().cloned().unwrap_or("q".into())));
    render(&Page { frame: Frame::of(&site, trusted), endpoints: endpoints.collect() })
}
