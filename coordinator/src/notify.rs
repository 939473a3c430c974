//! Telling people: events go to the log, and alerts to the webhook too. Each keeps its own place in
//! the events stream, so a slow webhook holds up nothing and a new leader carries on.

use std::time::Duration;

use creditfleet_core::record::Event;
use creditfleet_store::journal::read_event;
use creditfleet_store::stream::START;
use serde_json::json;
use tokio::time::sleep;

use crate::Error;
use crate::term::{Duty, Term};

const LOG: &str = "logged";
const WEBHOOK: &str = "posted";
const EVENTS_A_READ: usize = 100;
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_SECONDS: [u64; 4] = [0, 1, 4, 15];

pub async fn log(term: &Term) -> Duty {
    let (mut events, mut place) = (term.store.tail(term.store.keys().events()), place(term, LOG).await?);
    loop {
        let read = events.read(&place, EVENTS_A_READ).await?;
        let Some(last) = read.last() else { continue };
        place = last.id.clone();
        for Event { kind, job, text, .. } in read.into_iter().map(read_event) {
            match kind.as_str() {
                "alert" if text.starts_with("Cleared: ") => tracing::info!("{text}"),
                "alert" if job.is_empty() => tracing::warn!("{text}"),
                "alert" => tracing::warn!(target: crate::JOB_ALERTS, job, "{text}"),
                // The alert that follows has the same words.
                "job_refused" => {}
                _ => tracing::info!("{text}"),
            }
        }
        term.leader.set_bookmark(LOG, &place).await?;
    }
}

pub async fn webhook(term: &Term) -> Duty {
    let (mut events, mut place) = (term.store.tail(term.store.keys().events()), place(term, WEBHOOK).await?);
    loop {
        let read = events.read(&place, EVENTS_A_READ).await?;
        let count = read.len();
        for (number, entry) in (1..).zip(read) {
            place = entry.id.clone();
            let (event, setup) = (read_event(entry), term.setup());
            let url = setup.config.alerts.webhook.as_deref().filter(|_| event.kind == "alert");
            if let Some(url) = url {
                post(url, &json!({ "text": event.text, "fleet": setup.config.fleet, "job": event.job, "at": event.at })).await;
            }
            if url.is_some() || number == count {
                term.leader.set_bookmark(WEBHOOK, &place).await?;
            }
        }
    }
}

/// Whether every event has been logged and posted.
pub async fn caught_up(term: &Term) -> Result<bool, Error> {
    let last = term.store.last_id(&term.store.keys().events()).await?;
    Ok(place(term, LOG).await? == last && place(term, WEBHOOK).await? == last)
}

async fn place(term: &Term, bookmark: &str) -> Result<String, Error> {
    Ok(term.store.bookmark(bookmark).await?.unwrap_or_else(|| START.into()))
}

async fn post(url: &str, body: &serde_json::Value) {
    let mut failure = String::new();
    for seconds in RETRY_SECONDS {
        sleep(Duration::from_secs(seconds)).await;
        let sent = async {
            let client = creditfleet_provider::plain_http().timeout(WEBHOOK_TIMEOUT).build()?;
            client.post(url).json(body).send().await?.error_for_status()
        };
        match sent.await {
            Ok(_) => return,
            // A webhook's URL is its secret.
            Err(error) => failure = error.without_url().to_string(),
        }
    }
    tracing::warn!("an alert could not be posted to the webhook: {failure}");
}
