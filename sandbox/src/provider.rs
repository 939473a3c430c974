//! What becomes of each call. All is decided and booked on arrival; the reply only waits.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creditfleet_core::Credits;
use creditfleet_core::profile::Profile;
use serde_json::Value;

use crate::limits::{CreditBucket, OpenCalls, RequestCount};
use crate::wallet::Wallet;
use crate::{Books, Call, Canned, Options, envelope};

/// A refusal comes from the gateway, so it does not take as long as a slow search.
const SLOWEST_REFUSAL: Duration = Duration::from_millis(20);

type Hook = dyn Fn(&Call) -> Option<Canned> + Send + Sync;

pub struct Provider {
    pub options: Options,
    pub prices: BTreeMap<String, Credits>,
    pub wallet: Wallet,
    pub hook: Option<Arc<Hook>>,
    books: Books,
    started: Instant,
    bucket: CreditBucket,
    requests: RequestCount,
    open: OpenCalls,
    /// Hashes, so that a million payloads take under 20 MB.
    served: HashSet<u64>,
    random: fastrand::Rng,
}

/// What a request says besides its payloads.
pub struct Head<'a> {
    pub key: Option<&'a str>,
    pub is_batch: bool,
}

impl Provider {
    pub fn new(options: Options) -> Self {
        let started = Instant::now();
        let profile = Profile::builtin("serpbase").expect("serpbase is built in");
        let listed = profile.catalog().iter().map(|(name, endpoint)| (name.into(), endpoint.price));
        Self {
            prices: listed.chain(options.prices.iter().cloned()).collect(),
            wallet: Wallet::new(&options, started),
            hook: None,
            books: Books::default(),
            started,
            bucket: CreditBucket::new(started),
            requests: RequestCount::default(),
            open: OpenCalls::default(),
            served: HashSet::new(),
            random: fastrand::Rng::with_seed(options.seed),
            options,
        }
    }

    pub fn books(&mut self, now: Instant) -> Books {
        Books { balance: self.wallet.balance(now).total(), open: self.open.count(now), ..self.books.clone() }
    }

    pub fn read_balance(&mut self, key: Option<&str>, now: Instant) -> Canned {
        if !self.accepts(key) {
            return Canned::refusal(envelope::BAD_KEY);
        }
        self.books.balance_reads += 1;
        Canned::json(&envelope::balance(self.wallet.balance(now)))
    }

    pub fn next_number(&mut self) -> u64 {
        self.books.calls += 1;
        self.books.calls
    }

    pub fn answer(&mut self, call: &Call, head: &Head<'_>, canned: Option<Canned>, now: Instant) -> Canned {
        let price = self.prices.get(&call.endpoint).copied();
        let cost = price.unwrap_or_default() * call.payloads.len() as u64;
        self.books.arrived((now - self.started).as_secs(), cost);
        let open = self.open.count(now) + 1;
        self.books.peak_open = self.books.peak_open.max(open);
        let requests = self.requests.count();

        let mut reply = canned.unwrap_or_else(|| match price {
            _ if !self.accepts(head.key) => self.refuse(call, envelope::BAD_KEY),
            None => self.refuse(call, envelope::UNKNOWN_ROUTE),
            _ if call.payloads.is_empty() => self.refuse(call, envelope::INVALID),
            _ if !self.within_limits(cost, open, requests, now) => self.throttle(call),
            _ if !self.wallet.covers(cost, now) => {
                self.books.refused += 1;
                self.refuse(call, envelope::OUT_OF_CREDITS)
            }
            Some(price) => self.serve(call, head.is_batch, price, now),
        });
        if let Some(limit) = self.options.request_limit {
            let announced =
                [("X-RateLimit-Limit", limit), ("X-RateLimit-Remaining", limit.saturating_sub(requests))];
            reply.headers.extend(announced.map(|(name, count)| (name.into(), count.to_string())));
        }
        self.open.add(now + reply.delay);
        reply
    }

    fn accepts(&self, key: Option<&str>) -> bool {
        self.options.key.as_deref().is_none_or(|wanted| key == Some(wanted))
    }

    fn within_limits(&mut self, cost: Credits, open: u32, requests: u32, now: Instant) -> bool {
        let dearest = || self.prices.values().copied().max().unwrap_or_default();
        self.options.concurrency_limit.is_none_or(|limit| open <= limit)
            && self.options.request_limit.is_none_or(|limit| requests <= limit)
            && self.options.credit_limit.is_none_or(|rate| self.bucket.take(cost, rate, dearest(), now))
    }

    fn refuse(&self, call: &Call, status: u32) -> Canned {
        let body = envelope::error(status, &format!("sandbox-{}", call.number));
        Canned { delay: self.options.latency.min(SLOWEST_REFUSAL), ..Canned::json(&body) }
    }

    fn throttle(&mut self, call: &Call) -> Canned {
        self.books.throttled += 1;
        let wait =
            self.options.retry_after.map(|wait| ("Retry-After".into(), wait.as_secs_f64().to_string()));
        Canned { headers: wait.into_iter().collect(), ..self.refuse(call, envelope::THROTTLED) }
    }

    fn serve(&mut self, call: &Call, is_batch: bool, price: Credits, now: Instant) -> Canned {
        let (number, latency) = (call.number, self.options.latency);
        let mut item = |payload: &Value, id: String| {
            if self.random.f64() < self.options.error_share {
                return envelope::error(envelope::UNAVAILABLE, &id);
            }
            let hash = self.served.hasher().hash_one((&call.endpoint, payload));
            self.books.served += 1;
            self.books.repeats += u64::from(!self.served.insert(hash));
            envelope::success(&call.endpoint, payload, &id, latency, self.bill(price, now))
        };
        let body = match is_batch {
            true => {
                call.payloads.iter().zip(1..).map(|(p, n)| item(p, format!("sandbox-{number}-{n}"))).collect()
            }
            false => item(&call.payloads[0], format!("sandbox-{number}")),
        };
        Canned { delay: latency, ..Canned::json(&body) }
    }

    /// Gives the charge that the reply reports.
    fn bill(&mut self, price: Credits, now: Instant) -> Option<Credits> {
        if self.random.f64() >= self.options.null_share {
            self.books.billed += price;
            self.books.reported += price;
            self.wallet.debit(price, now);
            return Some(price);
        }
        self.books.unreported += price;
        if self.random.f64() < self.options.null_billed_share {
            self.books.billed += price;
            self.wallet.debit_later(price, now + self.options.billing_lag);
        }
        None
    }
}
