//! Putting a model's figures in the catalog without overwriting any that its user wrote.
//!
//! A model's rates, its tiers and its limits are each replaced if they are as a price list left them, which their
//! checksum shows, or if they say nothing that this list does not. Otherwise they only gain what they lack.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::listing::Priced;
use crate::catalog::usage::{Tier, Usage};

/// Stands for the checksum of a part that is the user's.
const OWN: &str = "own";

/// Returns whether the model now has just the list's figures.
pub(super) fn into(usage: &mut Usage, model: &str, Priced { rates, tiers, limits }: Priced) -> bool {
    let before = usage.synced.remove(model).unwrap_or_default();
    let mut before = before.split('/');
    let add_tiers = |own: &mut Vec<Tier>, listed: Vec<Tier>| {
        // A name's tiers go together, since one with `times` stands for all sizes.
        let names: Vec<_> = own.iter().map(|tier| tier.name.clone()).collect();
        own.extend(listed.into_iter().filter(|tier| !names.contains(&tier.name)));
    };
    let sums = [
        merge(&mut usage.rates, model, before.next(), rates, add_missing),
        merge(&mut usage.tiers, model, before.next(), tiers, add_tiers),
        merge(&mut usage.limits, model, before.next(), limits, add_missing),
    ];
    usage.synced.insert(model.into(), sums.join("/"));
    !sums.iter().any(|sum| sum == OWN)
}

fn add_missing<T>(own: &mut BTreeMap<String, T>, listed: BTreeMap<String, T>) {
    *own = listed.into_iter().chain(std::mem::take(own)).collect();
}

/// Returns the part's checksum.
fn merge<T: Default + PartialEq + Serialize>(
    all: &mut BTreeMap<String, T>,
    model: &str,
    synced: Option<&str>,
    listed: T,
    add: impl Fn(&mut T, T),
) -> String {
    let mut part = all.remove(model).unwrap_or_default();
    let sum = if synced == Some(&checksum(&part)) || is_within(&json!(part), &json!(listed)) {
        part = listed;
        checksum(&part)
    } else {
        add(&mut part, listed);
        OWN.into()
    };
    all.extend((part != T::default()).then(|| (model.into(), part)));
    sum
}

fn checksum(part: &impl Serialize) -> String {
    Sha256::digest(json!(part).to_string()).iter().take(3).map(|byte| format!("{byte:02x}")).collect()
}

fn is_within(own: &Value, listed: &Value) -> bool {
    match (own, listed) {
        (Value::Object(own), _) => own.iter().all(|(name, value)| is_within(value, &listed[name])),
        (Value::Array(own), Value::Array(all)) => {
            own.iter().all(|own| all.iter().any(|one| is_within(own, one)))
        }
        _ => own == listed,
    }
}
