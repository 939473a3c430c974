//! Applies a profile's rules to a reply, or to one answer of a batch.

use std::borrow::Cow;

use bytes::Bytes;
use creditfleet_model::Credits;
use creditfleet_model::json::pick::{Picked, Picker};
use creditfleet_model::json::{Pointer, readable};
use creditfleet_model::reply::{Caveat, Item, Outcome};
use jiff::Timestamp;

use super::format::{BodyFormat, ReplyShape, Rule, Verdict};
use super::place::Source;
use super::protocol::NoHeaders;
use super::scrub::Scrubber;
use super::{Profile, Response};

const MAX_DETAIL_CHARS: usize = 300;
const MAX_REQUEST_ID_BYTES: usize = 200;

pub(super) struct Classifier {
    shape: ReplyShape,
    picker: Picker,
}

/// A reply, with the values that the profile points at.
pub(super) struct Reading<'a> {
    shape: &'a ReplyShape,
    response: &'a Response<'a>,
    text: &'a str,
    pub picked: Picked<'a>,
    /// One answer of a batch, to which the headers' figures do not apply.
    pub is_part: bool,
}

impl Classifier {
    /// `also` are further places that a reading will be asked for.
    pub fn new<'a>(shape: &'a ReplyShape, also: impl IntoIterator<Item = &'a Pointer>) -> Self {
        let places = shape.rules.iter().flat_map(|rule| rule.at.iter().chain(&rule.lacks));
        let places = places.chain(&shape.charge).chain(&shape.request_id).chain(&shape.error);
        Self { picker: Picker::new(places.filter_map(Source::pointer).chain(also)), shape: shape.clone() }
    }

    pub fn read<'a>(&'a self, response: &'a Response<'a>, text: &'a str) -> Reading<'a> {
        Reading { shape: &self.shape, response, text, picked: self.picker.pick(text), is_part: false }
    }
}

impl Profile {
    /// Whether a rule keeps a reply from being reused, as far as its body tells.
    pub fn finds_flawed(&self, status: u16, body: &[u8]) -> bool {
        let response = Response { status, headers: &NoHeaders, received_at: Timestamp::UNIX_EPOCH };
        Classifier::new(&self.reply, None).read(&response, &readable(body)).is_flawed()
    }
}

impl<'a> Reading<'a> {
    pub fn value(&self, source: &Source) -> Option<Cow<'a, str>> {
        match source {
            Source::Body(pointer) => self.picked.text(pointer),
            Source::Header(name) => self.response.header(&name.0).map(Cow::from),
        }
    }

    /// The outcome, with the rule that gave it unless the HTTP status alone did.
    pub fn outcome(&self) -> (Outcome, Option<&'a Rule>) {
        let status = self.response.status;
        // A rule that goes by the status alone was written for the provider's own replies.
        let applies = |rule: &Rule| !self.is_redirect() && (rule.at.is_some() || !self.is_a_firewalls());
        let rule =
            self.shape.rules.iter().find(|rule| rule.outcome.is_some() && applies(rule) && self.holds(rule));
        let outcome = match rule.and_then(|rule| rule.outcome) {
            Some(Verdict::Success) => Outcome::Success,
            Some(Verdict::Throttled) => Outcome::Throttled,
            Some(Verdict::Transient | Verdict::Pending) => Outcome::Transient,
            Some(Verdict::Invalid) => Outcome::Invalid,
            Some(Verdict::OutOfCredits) => Outcome::OutOfCredits,
            Some(Verdict::BadKey) => Outcome::BadKey,
            None => match status {
                200..300 => Outcome::Success,
                403 if self.is_a_firewalls() => Outcome::Transient,
                401 => Outcome::BadKey,
                402 => Outcome::OutOfCredits,
                429 => Outcome::Throttled,
                408 | 425 => Outcome::Transient,
                300..500 => Outcome::Invalid,
                _ => Outcome::Transient,
            },
        };
        match outcome {
            Outcome::Success if self.is_unreadable() => (Outcome::Transient, None),
            _ => (outcome, rule),
        }
    }

    pub fn is_pending(&self) -> bool {
        self.outcome().1.is_some_and(|rule| rule.outcome == Some(Verdict::Pending))
    }

    pub fn item(&self, body: Bytes, scrubber: &Scrubber) -> Item {
        let (outcome, rule) = self.outcome();
        let request_id = self.first(&self.shape.request_id).filter(|id| id.len() <= MAX_REQUEST_ID_BYTES);
        Item {
            outcome,
            charge: self.charge(outcome, rule.and_then(|rule| rule.billed)),
            request_id: request_id.map(|id| scrubber.data_text(&id).replace(char::is_control, " ")),
            detail: match rule.and_then(|rule| rule.outcome) {
                _ if outcome == Outcome::Success => String::new(),
                Some(Verdict::Pending) => format!("not ready yet: {}", self.detail(rule, scrubber)),
                _ => self.detail(rule, scrubber),
            },
            body: scrubber.data(body),
            caveat: match rule.and_then(|rule| rule.outcome) {
                Some(Verdict::Pending) => Some(Caveat::Pending),
                _ => self.is_flawed().then_some(Caveat::Flawed),
            },
        }
    }

    fn is_flawed(&self) -> bool {
        self.shape.rules.iter().any(|rule| rule.reuse == Some(false) && self.holds(rule))
    }

    /// Such as: HTTP 200, status 1000: missing q
    pub fn detail(&self, rule: Option<&Rule>, scrubber: &Scrubber) -> String {
        let mut detail = format!("HTTP {}", self.response.status);
        if let Some(at @ Source::Body(pointer)) =
            rule.filter(|r| !r.is.is_empty()).and_then(|r| r.at.as_ref())
            && let Some((name, code)) = pointer.steps().next_back().zip(self.value(at))
        {
            detail += &format!(", {name} {code}");
        }
        if self.is_redirect() {
            return detail + ": redirects are not followed; check the base URL and the endpoint's path";
        }
        if self.response.is_ok() && self.is_unreadable() {
            detail += ", not readable as JSON";
        }
        // Scrubbed before it is cut, or half of a key could remain.
        let said = scrubber.message(&self.first(&self.shape.error).unwrap_or(self.text.into()));
        let said: String = said.trim().chars().take(MAX_DETAIL_CHARS).collect();
        if !said.is_empty() {
            detail += &format!(": {said}");
        }
        detail.replace(char::is_control, " ")
    }

    fn charge(&self, outcome: Outcome, billed: Option<bool>) -> Option<Credits> {
        if matches!(outcome, Outcome::Throttled | Outcome::OutOfCredits | Outcome::BadKey) {
            return Some(Credits::ZERO);
        }
        let mut places = self.shape.charge.iter().filter(|at| !self.is_part || at.pointer().is_some());
        match places.find_map(|at| self.value(at)) {
            // A figure that is negative, absurd or not a number is as good as none, but never zero.
            Some(reported) => reported.parse().ok().map(|charge: Credits| {
                let is_tiny = charge == Credits::ZERO && reported.parse().is_ok_and(|exact: f64| exact > 0.0);
                if is_tiny { Credits::from_micros(1) } else { charge }
            }),
            None if billed.unwrap_or(outcome != Outcome::Invalid && !self.is_a_firewalls()) => None,
            None => Some(Credits::ZERO),
        }
    }

    fn holds(&self, rule: &Rule) -> bool {
        let status = f64::from(self.response.status);
        let fits = |value: Cow<str>| {
            let has = |words: &String| value.to_lowercase().contains(&words.to_lowercase());
            (rule.is.is_empty() || rule.is.iter().any(|pattern| pattern.matches(&value)))
                && (rule.contains.is_empty() || rule.contains.iter().any(has))
        };
        (rule.http.is_empty() || rule.http.iter().any(|pattern| pattern.covers(status)))
            && rule.at.as_ref().is_none_or(|at| self.value(at).is_some_and(fits))
            && rule
                .lacks
                .iter()
                .all(|at| self.value(at).is_none_or(|value| matches!(value.trim(), "" | "[]")))
    }

    fn first(&self, sources: &[Source]) -> Option<Cow<'a, str>> {
        sources.iter().find_map(|source| self.value(source))
    }

    fn is_redirect(&self) -> bool {
        (300..400).contains(&self.response.status)
    }

    /// A JSON API does not refuse with a page, so that call never reached it.
    fn is_a_firewalls(&self) -> bool {
        self.response.status == 403 && self.shape.format == BodyFormat::Json && !self.picked.is_json
    }

    fn is_unreadable(&self) -> bool {
        let needs_json = self.shape.format == BodyFormat::Json && self.response.status != 204;
        needs_json && (!self.picked.is_json || self.text.trim() == "null")
    }
}
