//! A sheet of results that is given back as a task file.

use creditfleet_config::Target;
use creditfleet_model::suggest::excerpt;

use super::collector::Collector;
use super::column::Column;
use super::header::Header;
use crate::export::is_of_the_result;

/// Of a sheet that was written whole, leaves only the tasks' own columns to be sent. It has its kept columns, then
/// `id`, `job` and the result's other fields, the payload and the tags, and last the body, an item or the rank.
pub fn set_results_aside(header: &mut Header, collector: &mut Collector) {
    let plain = |cell: &'_ String| cell.trim_start_matches("result.").to_owned();
    let names: Vec<String> = header.cells.iter().map(plain).collect();
    let Some(start) = names.windows(2).rposition(|pair| pair == ["id", "job"]) else { return };
    let last = |wanted: &str| names.iter().rposition(|name| name == wanted).filter(|place| *place > start);
    let has = |wanted: &str| last(wanted).is_some();
    let is_ranks = !has("finished_at");
    if !has("status") || is_ranks && !(has("position") && has("stopped")) {
        return;
    }
    let has_items = !is_ranks && !has("attempts");
    let end = match has_items {
        true => last("row"),
        false => [last("body"), last("body_base64")].into_iter().flatten().min().filter(|_| !is_ranks),
    };
    for (place, column) in header.columns.iter_mut().enumerate() {
        let (name, is_beyond) = (names[place].as_str(), end.is_some_and(|end| place >= end));
        // Where no task was to page, that heading is the payload's.
        let is_stale = is_of_the_result(name, is_ranks) && (name != "page" || has("stopped"));
        if place < start || is_beyond && has_items {
            *column = Column::Unsent;
        } else if is_beyond || is_stale || name != header.cells[place] {
            *column = Column::Stale;
        }
    }
    let remark = "This is a sheet of results, so the columns that an earlier run added are not sent.";
    collector.findings.remarks.extend((!collector.chooses_columns()).then(|| remark.into()));
}

/// Watches whether a table's `endpoint` column overrules `--endpoint` on every row. The flag would then do nothing, and
/// the calls of an earlier run be bought again.
#[derive(Default)]
pub struct Overruling {
    first: Option<String>,
    has_exception: bool,
}

impl Overruling {
    /// `own` is the endpoint that a row names.
    pub fn see(&mut self, own: Option<&str>, collector: &Collector) {
        match own.filter(|own| collector.reading.endpoint.as_deref() != Some(own)) {
            Some(own) => drop(self.first.get_or_insert_with(|| own.into())),
            None => self.has_exception = true,
        }
    }

    pub fn refuse(self, collector: &Collector) -> Result<(), String> {
        let is_varied = collector.reading.vary.iter().any(|(target, _)| *target == Target::Endpoint);
        match self.first.zip(collector.reading.endpoint.as_ref()) {
            Some((own, given)) if !self.has_exception && !is_varied => Err(format!(
                "every row names its own endpoint, such as `{own}`, so none would go to `{given}`. Leave out \
                 --endpoint to go by the file, or delete its `endpoint` column to call `{given}`",
                own = excerpt(&own)
            )),
            _ => Ok(()),
        }
    }
}
