//! Names and paths that stay below the base URL, so that the key goes nowhere else.

use creditfleet_model::suggest::excerpt;
use creditfleet_model::yaml;
use serde::{Deserialize, Deserializer, Serialize};

const MAX_BYTES: usize = 256;

/// Refuses a path that could lead to another host or above the base URL.
/// The empty path is the base URL itself.
pub fn check_path(path: &str) -> Result<(), String> {
    let fault = if path.len() > MAX_BYTES {
        "is longer than 256 bytes"
    } else if path.contains("//") || path.split('/').next().is_some_and(has_scheme) {
        "could lead to another host"
    } else if path.starts_with('/') {
        "starts with a slash"
    } else if path.contains("..") || path.split(['/', ';']).any(|segment| segment == ".") {
        "could lead above the base URL"
    } else if path.contains(['\\', '%', '?', '#', '@']) {
        "holds one of \\ % ? # @"
    } else if path.contains(|c: char| c.is_whitespace() || c.is_control()) {
        "holds a space or a control character"
    } else {
        return Ok(());
    };
    Err(format!("`{}` {fault}; write a plain path below the base URL, such as google/search", excerpt(path)))
}

/// Some APIs name a method as `places:searchText`, so a colon alone is not a scheme.
fn has_scheme(first_segment: &str) -> bool {
    first_segment.split_once(':').is_some_and(|(word, rest)| {
        let schemes = ["http", "https", "ws", "wss", "ftp", "file"];
        !rest.starts_with(char::is_alphabetic) || schemes.iter().any(|s| word.eq_ignore_ascii_case(s))
    })
}

/// A checked path. One leading slash is dropped, as vendors' docs often show it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Path(pub String);

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::from_text(deserializer, |text| {
            let path = text.strip_prefix('/').filter(|rest| !rest.starts_with('/')).unwrap_or(text);
            check_path(path).map(|()| Self(path.into()))
        })
    }
}

/// A checked endpoint name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(pub String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::from_text(deserializer, |name| match name {
            "" => Err("an endpoint needs a name; for the base URL itself, give it `path: \"\"`".into()),
            _ => check_path(name).map(|()| Self(name.into())),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[serde(alias = "get")]
    Get,
    #[default]
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
}
