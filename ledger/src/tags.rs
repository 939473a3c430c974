//! Tags in a form that SQL can query.

use creditfleet_core::task::parse_tags;

/// The tags as JSON that both databases read alike, with no repeated name. `None` if they are not valid.
pub fn queryable(tags: Option<&str>) -> Option<String> {
    serde_json::to_string(&parse_tags(tags?).ok()?).ok()
}
