//! Picking one task's result out of the stream.

use creditfleet_model::result::TaskResult;

pub use super::result::read as read_result;
use crate::stream::{RawEntry, START};
use crate::{Result, Store};

const ENTRIES_A_SEARCH: usize = 64;

/// The id of the task that an entry of the results stream is for.
pub fn task_id(entry: &RawEntry) -> Option<&str> {
    str::from_utf8(&entry.fields.chunks_exact(2).find(|pair| pair[0] == b"id")?[1]).ok()
}

impl Store {
    /// The result of a task with no job, if it has one that SQL may not have yet.
    pub async fn unstored_result(&self, id: &str) -> Result<Option<TaskResult>> {
        let (key, stored) = (self.keys().results(), self.state().await?.results_stored);
        let (mut after, last) =
            (if stored.is_empty() { START.into() } else { stored }, self.last_id(&key).await?);
        while after != last {
            let entries = self.range(&key, &after, &last, ENTRIES_A_SEARCH).await?;
            let Some(newest) = entries.last() else { break };
            after = newest.id.clone();
            if let Some(entry) = entries.into_iter().find(|entry| task_id(entry) == Some(id)) {
                return Ok(read_result(entry).filter(|result| result.job.is_empty()));
            }
        }
        Ok(None)
    }
}
