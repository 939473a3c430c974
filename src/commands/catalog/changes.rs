//! How one catalog differs from another, in words.

use std::collections::BTreeSet;

use creditfleet_provider::catalog::Catalog;
use creditfleet_provider::catalog::usage::Usage;

use super::show::listed;
use crate::output::count;

/// Rows of an endpoint and its change.
pub fn between(old: &Catalog, new: &Catalog) -> Vec<[String; 2]> {
    let changes = |name: &str| match (old.get(name), new.get(name)) {
        (None, Some(new)) if new.usage.as_ref().is_some() => vec!["added, priced by usage".into()],
        (None, Some(new)) => vec![format!("added, at {}", new.price)],
        (Some(_), None) => vec!["removed".into()],
        (Some(old), Some(new)) if old != new => {
            let parts = [
                (old.price != new.price).then(|| format!("price {} -> {}", old.price, new.price)),
                (old.path != new.path).then(|| format!("path {} -> {}", old.path, new.path)),
                (old.batch != new.batch).then(|| "batches".into()),
            ];
            let mut lines =
                Vec::from_iter(parts.into_iter().flatten().reduce(|all, part| all + "; " + &part));
            lines.extend(
                old.usage
                    .as_ref()
                    .zip(new.usage.as_ref())
                    .into_iter()
                    .flat_map(|(old, new)| of_rates(old, new)),
            );
            if lines.is_empty() { vec!["price rules or fields".into()] } else { lines }
        }
        _ => Vec::new(),
    };
    let names: BTreeSet<_> = old.names().chain(new.names()).collect();
    names.into_iter().flat_map(|name| changes(name).into_iter().map(|change| [name.into(), change])).collect()
}

fn of_rates(old: &Usage, new: &Usage) -> Vec<String> {
    let only_in = |one: &Usage, other: &Usage, what: &str| {
        let models = one.rates.keys().filter(|model| !other.rates.contains_key(*model)).count();
        (models > 0).then(|| format!("rates {what} for {}", count(models as u64, "model")))
    };
    let changed = new.rates.iter().filter_map(|(model, rates)| match old.rates.get(model)? {
        before if before != rates => Some(format!("{model}: {} -> {}", listed(before), listed(rates))),
        _ => None,
    });
    let is_otherwise = |model: &&String| {
        new.rates.contains_key(*model)
            && (old.tiers.get(*model), old.limits.get(*model))
                != (new.tiers.get(*model), new.limits.get(*model))
    };
    let others = old.rates.keys().filter(is_otherwise).count() as u64;
    let others = (others > 0).then(|| format!("tiers or limits of {}", count(others, "model")));
    only_in(new, old, "added")
        .into_iter()
        .chain(only_in(old, new, "removed"))
        .chain(changed)
        .chain(others)
        .collect()
}
