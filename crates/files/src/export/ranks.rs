//! A rank report's rows: one for each chain of pages, made from its last page.

use creditfleet_model::chain::Chain;
use creditfleet_model::json::{members, quoted, with_member};
use creditfleet_model::result::Status;
use creditfleet_provider::catalog::Catalog;
use jiff::tz::TimeZone;

use super::record::{Source, json_or_string};

/// The columns that stand after the payload and the tags.
pub const NAMES: [&str; 8] = ["position", "url", "date", "stopped", "pages", "unread", "status", "reason"];

/// `None` for a page that another follows, for a follow-up, and for a success that was not to page.
pub fn record(source: &Source, catalog: &Catalog, zone: &TimeZone) -> Option<Vec<(&'static str, String)>> {
    let Source { result, lineage, .. } = *source;
    let has_data = result.status == Status::Succeeded;
    if has_data && lineage.stopped.is_none() {
        return None;
    }
    let chain = lineage.chain.as_deref().and_then(|json| Chain::from_json(json).ok()).unwrap_or_default();
    let (page, parent) =
        (lineage.page.unwrap_or(chain.page), lineage.parent.as_ref().or(chain.parent.as_ref()));
    if page == 0 && parent.is_some() {
        return None;
    }
    let paging = catalog.get(&result.endpoint).and_then(|entry| entry.paging.as_ref());
    let payload = match paging.filter(|_| members(&result.payload).is_some()) {
        Some(paging) => with_member(&result.payload, &paging.field, None),
        None => result.payload.clone(),
    };
    // A first call may be for many pages at once.
    let pages = if has_data { page } else { parent.map_or(0, |_| page - 1) };
    let values = [
        Some(lineage.found_at.map_or("null".into(), |position| position.to_string())),
        Some(lineage.found.as_deref().map_or("null".into(), quoted)),
        Some(quoted(&zone.to_datetime(source.fetched_at()).date().to_string())),
        lineage.stopped.as_deref().map(quoted),
        Some(pages.to_string()),
        Some(lineage.unread.unwrap_or(chain.unread).to_string()),
        Some(quoted(result.status.as_str())),
        result.reason.as_deref().map(quoted),
    ];

    let mut record = vec![("id", quoted(parent.unwrap_or(&result.id)))];
    record.extend((!result.job.is_empty()).then(|| ("job", quoted(&result.job))));
    record.push(("payload", json_or_string(&payload)));
    record.extend(source.tags());
    record.extend(NAMES.into_iter().zip(values).filter_map(|(name, json)| Some((name, json?))));
    Some(record)
}
