//! A payload made from a template, in which `{Column}` is filled in as text from a row.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use creditfleet_config::Template;
use creditfleet_model::braces::{self, Slot, Unfilled};
use creditfleet_model::input::unreadable;
use creditfleet_model::json::{member, quoted};
use creditfleet_model::task::{MAX_PAYLOAD_BYTES, check_payload};
use creditfleet_provider::profile::serving::{MAX_DEPTH, depth};

use crate::{Error, text};

const MAX_COLUMNS: usize = 1000;

pub struct Form {
    json: String,
    /// The names between braces, each once.
    pub columns: Vec<String>,
}

impl Form {
    pub fn read(template: &Template) -> Result<Self, Error> {
        let (name, text) = match template {
            Template::File(path) => (path.as_path(), read(path)),
            Template::Text(text) => (Path::new("the template"), Ok(text.clone())),
        };
        text.and_then(|text| Ok(Self::parse(text.trim())?)).map_err(|cause| Error::in_file(name, cause))
    }

    fn parse(json: &str) -> Result<Self, String> {
        let example = r#"{"prompt": "Sum up {Review}"}"#;
        check_payload(json)
            .map_err(|cause| format!("{cause}. A template is one payload, such as {example}"))?;
        if depth(json) > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} deep"));
        }
        let mut columns = Vec::<String>::new();
        filled(json, |name| {
            if !columns.iter().any(|known| known == name) {
                columns.push(name.into());
            }
            if columns.len() > MAX_COLUMNS {
                Err(format!("names over {MAX_COLUMNS} columns"))
            } else {
                Ok("")
            }
        })?;
        match columns.is_empty() {
            true => Err(format!(
                "names no column, so every task would be the same; write one in single braces, as in {example}"
            )),
            false => Ok(Self { json: json.into(), columns }),
        }
    }

    pub fn has(&self, field: &str) -> bool {
        member(&self.json, field).is_some()
    }

    /// `values` are in the order of `columns`.
    pub fn fill(&self, values: &[&str]) -> Result<String, String> {
        filled(&self.json, |name| {
            Ok(self.columns.iter().position(|column| column == name).map_or("", |at| values[at]))
        })
    }
}

fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let most = MAX_PAYLOAD_BYTES as u64 + 1;
    File::open(path)
        .and_then(|file| creditfleet_model::input::decoded(file).take(most).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    match bytes.len() > MAX_PAYLOAD_BYTES {
        true => Err("is over the limit of 1 MB".into()),
        false => text::checked(&bytes, 1).map(Into::into),
    }
}

/// `{{Name}}` stands for `{Name}` itself. JSON or code in a prompt is no name.
fn filled<'a>(json: &str, mut value: impl FnMut(&str) -> Result<&'a str, String>) -> Result<String, String> {
    let filled = braces::fill_strings(json, MAX_PAYLOAD_BYTES, |text, room| {
        let filled = braces::fill(text, room, |Slot { name, is_doubled }| {
            let is_a_name = name.starts_with(|c: char| c.is_alphanumeric() || "#_".contains(c))
                && !name.contains(['"', ':', ';', '\n']);
            is_a_name.then(|| if is_doubled { Ok(name) } else { value(name) }.map(Into::into)).transpose()
        });
        filled.map(|filled| quoted(&filled))
    });
    filled.map_err(|why| match why {
        Unfilled::Lacking(cause) => cause,
        Unfilled::TooLong => "the template makes a payload that is over the limit of 1 MB".into(),
    })
}
