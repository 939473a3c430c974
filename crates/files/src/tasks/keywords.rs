//! A plain list: each line is the `q` of one task.

use std::io::BufRead;

use creditfleet_model::input::{Error, at_line};
use creditfleet_model::json::{members, quoted};
use creditfleet_model::suggest::excerpt;

use super::cells;
use super::collector::{Collector, Draft};
use crate::export::without_guard;
use crate::text::Lines;

pub fn read(mut lines: Lines<impl BufRead>, collector: &mut Collector) -> Result<(), Error> {
    let mut first = true;
    while let Some(line) = lines.read()? {
        let keyword = without_guard(line.trim()).trim();
        if keyword.is_empty() {
            continue;
        }
        let is_first = std::mem::take(&mut first);
        if is_first && keyword.eq_ignore_ascii_case("q") {
            continue;
        }
        let draft = Draft { payload: format!(r#"{{"q":{}}}"#, quoted(keyword)), ..Draft::default() };
        let added = check(keyword, is_first).and_then(|()| collector.add(draft));
        added.map_err(|cause| at_line(lines.number, cause))?;
    }
    Ok(())
}

fn check(keyword: &str, is_first: bool) -> Result<(), String> {
    let headings = ["keyword", "keywords", "query", "queries", "top queries", "search term", "search terms"];
    let cause = if is_first && headings.iter().any(|heading| heading.eq_ignore_ascii_case(keyword)) {
        &format!(
            "looks like a heading; pass --map '{keyword}=q', or put a line `q` above it if it is a keyword"
        )
    } else if keyword.contains('\t') {
        "has several columns; name them in a first row, such as q and gl, or choose one with --map"
    } else if keyword.starts_with('{') && members(keyword.trim_end_matches(',')).is_some() {
        "is JSON, but the file began as a list of keywords"
    } else {
        return cells::check(keyword);
    };
    Err(format!("`{}` {cause}", excerpt(&keyword.replace('\t', " "))))
}
