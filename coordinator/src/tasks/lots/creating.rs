//! Buying a lot's batch once. It is noted as in doubt well before it is asked for, and one in doubt is sought before it
//! is asked for again.

use std::time::{Duration, Instant};

use creditfleet_model::Credits;
use creditfleet_model::reply::{Answer, Outcome, Reply};
use creditfleet_provider::batch_api::Batch;
use jiff::{SignedDuration, Timestamp};

use super::{FAILURES_TO_TELL, Look, Looked, SOONEST, Stage, note, outcome_of};

/// A crash or a failover of Redis may lose its writes of this long.
const DURABLE_AFTER: Duration = Duration::from_secs(2);
/// A batch that the vendor has not listed by then was never made.
const SOUGHT_FOR: SignedDuration = SignedDuration::from_secs(15);
/// A leader that has stood still for longer since its note may have been replaced, and the search be over.
const ASKED_WITHIN: Duration = Duration::from_secs(5);
/// How far the vendor's clock may be behind Redis's.
const SKEW: SignedDuration = SignedDuration::from_mins(10);
const PAGES_SOUGHT: usize = 200;

impl Look<'_> {
    pub(super) async fn announce(&mut self) -> Looked {
        if self.lot.is_stopped {
            return self.end(None).await;
        } else if !self.lot.may_go {
            return Ok(Ok(SOONEST));
        }
        (self.progress.stage, self.progress.asked_at) = (Stage::InDoubt(None), self.term.now());
        self.progress.requests = self.term.leader.calls_left(self.lot).await?.len() as u64;
        self.has_announced = true;
        Ok(Ok(DURABLE_AFTER))
    }

    /// For a lot that Redis still has as this leader has announced it.
    pub(super) async fn create(&mut self) -> Looked {
        let (lot, leader) = (self.lot, &self.term.leader);
        if !lot.may_go {
            self.progress.stage = Stage::Unsent;
            return Ok(Ok(Duration::ZERO));
        }
        let (mut requests, mut path) = (Vec::new(), String::new());
        for numbers in leader.calls_left(lot).await?.chunks(lot.group) {
            for call in leader.calls_of(lot, numbers).await? {
                let payload = String::from_utf8_lossy(&call.payloads[0]);
                requests.push(lot.api.request(&lot.id_of(call.number), &call.path, &payload));
                path = call.path;
            }
        }
        let body = match self.api.prepare(&requests, &path, &self.mark()).await {
            Ok(body) => body,
            Err(reply) => return self.refused(reply).await,
        };
        self.progress.asked_at = self.term.now();
        drop(requests);
        let began = Instant::now();
        note(self.term, lot, &self.progress, SOONEST, "").await?;
        if began.elapsed() > ASKED_WITHIN {
            return Ok(Ok(SOONEST));
        }
        match self.api.create(body).await {
            Ok(Batch { id, .. }) => {
                self.progress.stage = Stage::Out { id, is_sure: true, is_cancelled: false }
            }
            Err(reply)
                if matches!(
                    outcome_of(&reply),
                    Outcome::Transient | Outcome::Timeout | Outcome::TooLarge
                ) =>
            {
                return Ok(Err(reply));
            }
            Err(reply) => return self.refused(reply).await,
        }
        Ok(Ok(SOONEST))
    }

    /// The vendor has made no batch. The tasks get its reply unless another try may do better, and so fail or turn to
    /// another account as live calls would.
    async fn refused(&mut self, mut reply: Box<Reply>) -> Looked {
        match outcome_of(&reply) {
            Outcome::Invalid | Outcome::OutOfCredits => {}
            Outcome::BadKey if self.progress.failures >= FAILURES_TO_TELL => {}
            _ => {
                self.has_announced = true;
                return Ok(Err(reply));
            }
        }
        if let Answer::Whole(item) = &mut reply.answer {
            (item.charge, item.detail) =
                (Some(Credits::ZERO), format!("its batch was refused: {}", item.detail));
        }
        self.end(Some(&reply)).await
    }

    /// Looks among the vendor's batches for one that may be the lot's.
    pub(super) async fn seek(&mut self, since: Option<Timestamp>) -> Looked {
        let (taken, mark, now) = (self.term.leader.lots_out().await?, self.mark(), self.term.now());
        let (progress, is_marked) = (&self.progress, self.lot.api.keeps_a_mark());
        let is_recent = |batch: &Batch| batch.created_at.is_none_or(|at| at >= progress.asked_at - SKEW);
        let fits = |batch: &&Batch| match is_marked {
            true => batch.mark.as_ref() == Some(&mark),
            false => {
                is_recent(batch)
                    && batch.requests.is_none_or(|requests| requests == progress.requests)
                    && !(taken.contains_key(&batch.id) || progress.others.contains(&batch.id))
            }
        };
        let mut after = None;
        for _ in 0..PAGES_SOUGHT {
            let (page, has_more) = match self.api.list(after.as_deref()).await {
                Ok(page) => page,
                // This server keeps no list, so nothing can be found out.
                Err(reply) if matches!(reply.http_status, Some(404 | 405)) => break,
                Err(reply) => return self.unless_hopeless(reply).await,
            };
            if let Some(Batch { id, .. }) = page.iter().find(fits) {
                self.progress.stage = Stage::Out { id: id.clone(), is_sure: is_marked, is_cancelled: false };
                return Ok(Ok(Duration::ZERO));
            }
            after = page.last().filter(|last| has_more && is_recent(last)).map(|last| last.id.clone());
            if after.is_none() {
                break;
            }
        }
        let since = since.unwrap_or(now);
        let is_over = now.duration_since(since) >= SOUGHT_FOR;
        self.progress.stage = if is_over { Stage::Unsent } else { Stage::InDoubt(Some(since)) };
        Ok(Ok(if is_over { Duration::ZERO } else { 3 * SOONEST }))
    }
}
