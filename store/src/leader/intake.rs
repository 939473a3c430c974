//! Moving checked entries from the inbox to their lanes.

use creditfleet_core::inbox::{Content, Entry};

use super::Leader;
use crate::Result;
use crate::scripts::or_none;

/// Why intake stopped before an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It needs a fresh balance.
    Balance,
    /// Reservations must first catch up with a price.
    Repriced,
    /// It would write a result, and those wait for SQL.
    Full,
    /// The inbox no longer starts with these entries.
    Moved,
}

impl Leader {
    /// `entries` are from the front of the inbox. Returns how many it took.
    pub async fn intake(&self, entries: &[Entry]) -> Result<(usize, Option<Stop>)> {
        let mut script = self.script("intake");
        for Entry { id, job, content } in entries {
            match content {
                Content::Task { task, named, class } => {
                    let tags = task.tags.as_deref().unwrap_or_default();
                    script.add((
                        id,
                        "task",
                        job,
                        &task.id,
                        named,
                        class,
                        task.priority.number(),
                        tags,
                        &task.payload,
                    ));
                }
                Content::Malformed { task, named, why, counts } => {
                    let tags = task.tags.as_deref().unwrap_or_default();
                    script.add((id, "reject", job, &task.id, named, &task.endpoint, task.priority.number()));
                    script.add((tags, &task.payload, why, counts));
                }
                Content::Start { count, options } => {
                    let series = options.series.as_deref().unwrap_or_default();
                    let deadline = options.deadline.map_or(0, |deadline| deadline.as_microsecond());
                    script.add((
                        id,
                        "start",
                        job,
                        count,
                        options.policy.as_str(),
                        series,
                        deadline,
                        or_none(options.max_credits),
                    ));
                }
            }
        }
        let (taken, stop): (usize, String) = script.run().await?;
        let stop = match stop.as_str() {
            "balance" => Some(Stop::Balance),
            "repriced" => Some(Stop::Repriced),
            "full" => Some(Stop::Full),
            "moved" => Some(Stop::Moved),
            _ => None,
        };
        Ok((taken, stop))
    }
}
