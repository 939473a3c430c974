//! Picking the results of gateways' calls out of the stream, by the notices that lua/modules/queue/ending.lua leaves.

use creditfleet_model::result::TaskResult;

use super::result::read;
use crate::stream::{RawEntry, Tail, entries, parsed, position, text};
use crate::{Result, Store};

/// Other commands wait behind a read.
const BYTES_A_READ: usize = 2 << 20;
const NOTICES_A_SEARCH: usize = 1000;

/// Says that a gateway's call has ended.
pub struct Notice {
    /// Its own, among the notices.
    pub id: String,
    pub task: String,
    /// The id of the task's entry in the results stream.
    result: String,
    bytes: usize,
}

impl Notice {
    pub fn read(entry: RawEntry) -> Self {
        let id = entry.id.clone();
        let mut pairs = entry.into_pairs();
        let (task, result) = pairs.next().unwrap_or_default();
        let bytes = pairs.next().and_then(|(_, bytes)| parsed(&bytes)).unwrap_or_default();
        Self { id, task: text(task), result: text(result), bytes }
    }
}

impl Store {
    pub fn notices(&self) -> Tail {
        self.tail(self.keys().notices())
    }

    pub async fn last_notice(&self) -> Result<String> {
        self.last_id(&self.keys().notices()).await
    }

    /// Takes as many notices as one read is for, and gives those of their results that the stream still has.
    pub async fn take_results(&self, notices: &mut Vec<Notice>) -> Result<Vec<TaskResult>> {
        let (key, mut reads, mut bytes) = (self.keys().results(), redis::pipe(), 0);
        while bytes < BYTES_A_READ
            && let Some(notice) = notices.pop()
        {
            reads.cmd("XRANGE").arg((&key, &notice.result, &notice.result));
            bytes += notice.bytes;
        }
        let listed: Vec<redis::Value> = self.link().pipeline(&reads).await?;
        Ok(listed.into_iter().flat_map(entries).filter_map(read).collect())
    }

    /// The result of a gateway's call, if it has one that SQL may not have yet.
    pub async fn unstored_result(&self, id: &str) -> Result<Option<TaskResult>> {
        // No notice is older than its result.
        let (stored_ms, _) = position(&self.state().await?.results_stored);
        let (key, mut after) = (self.keys().notices(), format!("{}-0", stored_ms.saturating_sub(1)));
        loop {
            let page = self.range(&key, &after, "+", NOTICES_A_SEARCH).await?;
            let next = page.get(NOTICES_A_SEARCH - 1).map(|newest| newest.id.clone());
            match (page.into_iter().map(Notice::read).find(|notice| notice.task == id), next) {
                (Some(notice), _) => return Ok(self.take_results(&mut vec![notice]).await?.pop()),
                (None, Some(next)) => after = next,
                (None, None) => return Ok(None),
            }
        }
    }
}
