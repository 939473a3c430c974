//! Matches a batch's answers to its payloads, or refuses to.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use creditfleet_model::json::pick::Picker;
use creditfleet_model::json::{Pointer, quoted};
use creditfleet_model::reply::{Answer, Item, Outcome};
use creditfleet_model::suggest::excerpt;
use serde_json::value::RawValue;

use super::classify::Classifier;
use super::format::Matching;
use super::scrub::Scrubber;
use super::{Profile, Response};

pub(super) struct BatchReader {
    envelope: Classifier,
    part: Classifier,
    items: Option<Pointer>,
    matching: Matching,
    encloses: bool,
}

impl BatchReader {
    pub fn new(profile: &Profile) -> Self {
        let shape = &profile.batch;
        Self {
            envelope: Classifier::new(&profile.reply, &shape.items),
            part: Classifier::new(shape.item.as_ref().unwrap_or(&profile.reply), None),
            items: shape.items.clone(),
            matching: shape.matching.clone(),
            encloses: shape.enclose,
        }
    }

    /// What each payload's answer will be known by. Asked before sending too: it is no use
    /// paying for answers that cannot be told apart.
    pub fn labels(&self, payloads: &[Bytes]) -> Result<HashMap<String, usize>, String> {
        let labels: HashMap<_, _> = match &self.matching {
            Matching::Order => return Ok(HashMap::new()),
            Matching::Index(_) => (0..payloads.len()).map(|index| (index.to_string(), index)).collect(),
            Matching::Key { payload: at, .. } => {
                let label = |payload| text_at(&String::from_utf8_lossy(payload), at);
                payloads
                    .iter()
                    .zip(0..)
                    .filter_map(|(payload, index)| Some((label(payload)?, index)))
                    .collect()
            }
        };
        match labels.len() == payloads.len() {
            true => Ok(labels),
            false => Err("the batch's payloads do not each have a key of their own".into()),
        }
    }

    pub fn read(
        &self,
        response: &Response<'_>,
        body: &Bytes,
        payloads: &[Bytes],
        scrubber: &Scrubber,
    ) -> Answer {
        let text = creditfleet_model::json::readable(body);
        let mut answers = Some(text.trim_start());
        // A bare array has no status of its own for the rules to read.
        if !(response.is_ok() && self.items.is_none() && answers.is_some_and(|all| all.starts_with('['))) {
            let envelope = self.envelope.read(response, &text);
            answers = self.items.as_ref().map_or(answers, |at| envelope.picked.raw(at));
            // Rules that are written for an enclosed answer would judge the whole batch by its first.
            let has_own_outcomes = self.encloses
                && response.is_ok()
                && answers.is_some_and(|all| list(all, payloads.len()).is_ok());
            if !has_own_outcomes && envelope.outcome().0 != Outcome::Success && !envelope.is_pending() {
                return Answer::Whole(envelope.item(body.clone(), scrubber));
            }
        }
        match self.in_order(answers.unwrap_or_default(), payloads) {
            Ok(answers) => {
                Answer::Items(answers.iter().map(|json| self.item(response, json, scrubber)).collect())
            }
            Err(fault) => Answer::Whole(Item {
                outcome: Outcome::Transient,
                charge: None,
                request_id: None,
                detail: format!("the reply to a batch of {} {fault}", payloads.len()),
                body: scrubber.data(body.clone()),
                caveat: None,
            }),
        }
    }

    fn item(&self, response: &Response<'_>, json: &str, scrubber: &Scrubber) -> Item {
        let json = match self.items.as_ref().filter(|_| self.encloses) {
            Some(pointer) => pointer
                .steps()
                .rfold(format!("[{json}]"), |inner, name| format!("{{{}:{inner}}}", quoted(&name))),
            None => json.into(),
        };
        let mut reading = self.part.read(response, &json);
        reading.is_part = true;
        reading.item(Bytes::copy_from_slice(json.as_bytes()), scrubber)
    }

    fn in_order<'a>(&self, json: &'a str, payloads: &[Bytes]) -> Result<Vec<&'a str>, String> {
        let labelled: Vec<(Option<String>, &str)> = match &self.matching {
            Matching::Order => return list(json, payloads.len()),
            Matching::Index(at) | Matching::Key { reply: Some(at), .. } => {
                list(json, payloads.len())?.into_iter().map(|answer| (text_at(answer, at), answer)).collect()
            }
            Matching::Key { reply: None, .. } => serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
                .map_err(|_| "holds no object of answers")?
                .into_iter()
                .map(|(label, answer)| (Some(label), answer.get()))
                .collect(),
        };
        let mut waiting = self.labels(payloads)?;
        let mut answers = vec![""; payloads.len()];
        for (label, answer) in labelled {
            let index = label.and_then(|label| waiting.remove(&label));
            answers[index.ok_or("has an answer that matches no payload")?] = answer;
        }
        match waiting.keys().min() {
            Some(label) => Err(format!("has no answer for `{}`", excerpt(label))),
            None => Ok(answers),
        }
    }
}

fn list(json: &str, count: usize) -> Result<Vec<&str>, String> {
    // Counted first, in no memory, as a list of millions would take many times the reply's size.
    let found =
        serde_json::from_str::<Vec<serde::de::IgnoredAny>>(json).map_err(|_| "holds no list of answers")?;
    if found.len() != count {
        return Err(format!("has {} answers", found.len()));
    }
    let answers: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| "holds no list of answers")?;
    Ok(answers.into_iter().map(RawValue::get).collect())
}

fn text_at(json: &str, at: &Pointer) -> Option<String> {
    Picker::new([at]).pick(json).text(at).map(String::from)
}
