//! Follows the primary through failovers.
//!
//! A deposed primary may go on accepting writes for many seconds, and all of them are lost. So
//! every Sentinel is watched, and the one with the highest configuration epoch is believed. While a
//! replica is being promoted there is no primary at all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use redis::{AsyncConnectionConfig, ConnectionInfo, ProtocolVersion, RedisResult, Value};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::CONNECT_TIMEOUT;
use super::connection::primary::{HostAndPort, Primary, Verdict, lost};
use super::connection::{socket, within};

/// Half the connect time-out, so that a dead Sentinel leaves time to reach the primary.
const SENTINEL_TIMEOUT: Duration = CONNECT_TIMEOUT.checked_div(2).unwrap();
/// Between questions to a Sentinel that announces its switches. They only show that it is there.
const ASK_EVERY: Duration = Duration::from_secs(1);
/// Between questions to one that is down, or whose ACL forbids subscribing.
const RETRY_EVERY: Duration = Duration::from_millis(200);
/// A silent Sentinel's last word counts for this long, so that it cannot outvote the rest for ever.
const BELIEVE_FOR: Duration = Duration::from_secs(30);
/// The Sentinel that leads a failover announces the first two, and the others the last.
const ANNOUNCEMENTS: [&str; 3] = ["+failover-state-select-slave", "+promoted-slave", "+switch-master"];
/// The states of a failover in which the old primary is still named but its writes may be lost.
const PROMOTING: [&str; 3] = ["select_slave", "send_slaveof_noone", "wait_promotion"];

/// Watches the Sentinels until it is dropped.
pub(super) struct Watch {
    verdict: watch::Receiver<Verdict>,
    _tasks: JoinSet<()>,
}

impl Watch {
    pub fn start(sentinels: &[ConnectionInfo], service: &str, ca_file: Option<&Path>) -> Watch {
        let (publisher, verdict) = watch::channel(Verdict::Pending);
        let tally = Arc::new(Mutex::new(Tally { views: vec![None; sentinels.len()], publisher }));
        let mut tasks = JoinSet::new();
        for (seat, sentinel) in sentinels.iter().enumerate() {
            // RESP3 carries questions and announcements on one connection.
            let login = sentinel.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
            let watcher = Watcher {
                sentinel: sentinel.clone().set_redis_settings(login),
                ca_file: ca_file.map(Path::to_owned),
                service: service.to_owned(),
                seat,
                tally: tally.clone(),
            };
            tasks.spawn(watcher.run());
        }
        Watch { verdict, _tasks: tasks }
    }

    /// The present primary, once every Sentinel has had its chance to answer and no promotion is under way.
    pub async fn primary(&self) -> RedisResult<Primary> {
        let mut verdict = self.verdict.clone();
        let reached = verdict.wait_for(|verdict| !matches!(verdict, Verdict::Pending | Verdict::Promoting));
        let reached = reached.await.map(|verdict| verdict.clone());
        match reached {
            Ok(Verdict::Primary(address)) => Ok(Primary { address, verdict }),
            Ok(Verdict::Unknown(why)) => Err(lost(format!("no Sentinel names a primary ({why})"))),
            _ => Err(lost("the watch on the Sentinels has ended".to_owned())),
        }
    }
}

#[derive(Clone)]
struct View {
    epoch: u64,
    is_promoting: bool,
    primary: HostAndPort,
    heard_at: Instant,
}

/// Each Sentinel's last view, or why it has given none.
struct Tally {
    views: Vec<Option<Result<View, String>>>,
    publisher: watch::Sender<Verdict>,
}

impl Tally {
    fn record(&mut self, seat: usize, report: Result<View, String>) {
        if report.is_ok() || !matches!(self.views[seat], Some(Ok(_))) {
            self.views[seat] = Some(report);
        }
        // The first to answer may be one that missed a failover.
        if self.views.iter().any(Option::is_none) {
            return;
        }
        let reports = || self.views.iter().flatten();
        let fresh = reports().flatten().filter(|view| view.heard_at.elapsed() < BELIEVE_FOR);
        let before = self.publisher.borrow().clone();
        let now = match (fresh.max_by_key(|view| (view.epoch, view.is_promoting)), &before) {
            (Some(view), _) if view.is_promoting => Verdict::Promoting,
            (Some(view), _) => Verdict::Primary(view.primary.clone()),
            // With no Sentinel in reach, the last known primary is still the best guess.
            (None, Verdict::Primary(_)) => return,
            (None, _) => {
                let causes: Vec<_> = reports().filter_map(|report| report.clone().err()).collect();
                Verdict::Unknown(causes.join("; "))
            }
        };
        if now != before {
            if let (Verdict::Primary((host, port)), false) = (&now, before == Verdict::Pending) {
                tracing::warn!("Redis's primary is now {host}:{port}");
            }
            self.publisher.send_replace(now);
        }
    }
}

struct Watcher {
    sentinel: ConnectionInfo,
    ca_file: Option<PathBuf>,
    service: String,
    seat: usize,
    tally: Arc<Mutex<Tally>>,
}

impl Watcher {
    async fn run(self) {
        loop {
            if let Err(error) = self.follow().await {
                self.report(Err(format!("{}: {error}", self.sentinel.addr())));
            }
            sleep(RETRY_EVERY).await;
        }
    }

    async fn follow(&self) -> RedisResult<()> {
        let (announcer, mut announcements) = mpsc::unbounded_channel();
        let config = AsyncConnectionConfig::new().set_push_sender(announcer);
        let opening = socket::open(self.sentinel.clone(), self.ca_file.as_deref(), config);
        let mut wire = within(SENTINEL_TIMEOUT, "connection", opening).await?;
        let mut pause = ASK_EVERY;
        for channel in ANNOUNCEMENTS {
            match within(SENTINEL_TIMEOUT, "reply", wire.subscribe(channel)).await {
                Err(error) if error.code().is_some() => pause = RETRY_EVERY,
                other => other?,
            }
        }

        // MASTER gives the old address until a failover is complete, so only its epoch is used. It
        // is asked first: a new epoch must never be paired with an old address.
        let mut question = redis::pipe();
        question.cmd("SENTINEL").arg("MASTER").arg(&self.service);
        question.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        loop {
            let (mut facts, primary): (HashMap<String, Value>, HostAndPort) =
                within(SENTINEL_TIMEOUT, "reply", question.query_async(&mut wire)).await?;
            let epoch = redis::from_redis_value(facts.remove("config-epoch").unwrap_or(Value::Nil))?;
            let state: Option<String> =
                redis::from_redis_value(facts.remove("failover-state").unwrap_or(Value::Nil))?;
            let is_promoting = state.is_some_and(|state| PROMOTING.contains(&state.as_str()));
            self.report(Ok(View { epoch, is_promoting, primary, heard_at: Instant::now() }));
            if let Ok(None) = timeout(pause, announcements.recv()).await {
                return Ok(());
            }
        }
    }

    fn report(&self, report: Result<View, String>) {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner).record(self.seat, report);
    }
}
