//! `catalog show`: the prices in force.

use anyhow::Result;
use creditfleet_model::Credits;
use creditfleet_model::reuse::Reuse;
use creditfleet_model::units::show_duration;
use creditfleet_provider::catalog::Endpoint;
use creditfleet_provider::catalog::collect::Collect;
use creditfleet_provider::catalog::hits::Hits;
use creditfleet_provider::catalog::paging::Paging;
use creditfleet_provider::catalog::usage::{Rates, Usage};
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, note, say, table};

const NO_RATES: &str = "no rates yet; `creditfleet catalog sync` takes them from a price list";

#[derive(Serialize)]
struct Listing<'a> {
    endpoint: &'a str,
    price: Credits,
    learned_price: Option<Credits>,
    depends_on_payload: bool,
    learned_by_payload: Vec<ByPayload>,
    batch_items: Option<u32>,
    reuse: Option<Reuse>,
    requires: &'a [String],
    paging: Option<&'a Paging>,
    hits: Option<&'a Hits>,
    collect: Option<&'a Collect>,
    usage: Option<&'a Usage>,
}

/// What the payloads that have one price in the catalog have been seen to cost.
#[derive(Serialize)]
struct ByPayload {
    price: Credits,
    learned_price: Credits,
}

pub async fn run<'a>(context: &'a Context, json: bool) -> Result<()> {
    let learned =
        context.with_store(async |store| Ok(store.learned_prices().await?)).await.unwrap_or_else(|error| {
            note(format!("Learned prices are left out: {error:#}"));
            Vec::new()
        });
    let list = |(endpoint, entry): (&'a str, &'a Endpoint)| {
        let learned = || learned.iter().filter(move |price| price.endpoint == endpoint);
        let by_payload = learned().filter(|price| price.class != endpoint);
        Listing {
            endpoint,
            price: entry.price,
            learned_price: learned().find(|price| price.class == endpoint).map(|price| price.learned),
            depends_on_payload: !entry.is_flat(),
            learned_by_payload: by_payload
                .map(|price| ByPayload { price: price.listed, learned_price: price.learned })
                .collect(),
            batch_items: entry.batch.as_ref().map(|batch| batch.max_items),
            reuse: entry.reuse,
            requires: &entry.requires,
            paging: entry.paging.as_ref(),
            hits: entry.hits.as_ref(),
            collect: entry.collect.as_ref(),
            usage: entry.usage.as_ref(),
        }
    };
    let listings: Vec<_> = context.config.catalog.iter().map(list).collect();
    if json {
        return Ok(output::json(&listings)?);
    }
    let row = |listing: &Listing| {
        let notes = [
            listing.learned_price.map(|_| format!("learned; the catalog says {}", listing.price)),
            (listing.depends_on_payload && listing.usage.is_none()).then(|| "depends on the payload".into()),
            listing.usage.filter(|usage| usage.rates.is_empty()).map(|_| NO_RATES.into()),
            listing.paging.map(|paging| format!("pages by `{}`", paging.field)),
            listing
                .collect
                .map(|collect| format!("collected by ticket within {}", show_duration(collect.give_up))),
            listing.batch_items.map(|items| format!("in batches of {items}")),
            listing.reuse.map(|reuse| format!("reuse: {reuse}")),
        ];
        let by_payload = listing.learned_by_payload.iter().map(|ByPayload { price, learned_price }| {
            format!("learned: {learned_price} where the catalog says {price}")
        });
        let notes: Vec<_> = notes.into_iter().flatten().chain(by_payload).collect();
        let price = match (listing.usage, listing.learned_price.unwrap_or(listing.price)) {
            (None, price) => price.to_string(),
            (Some(_), Credits::ZERO) => "by usage".into(),
            (Some(_), fee) => format!("{fee} + usage"),
        };
        [listing.endpoint.into(), price, notes.join("; ")]
    };
    say(table(["endpoint", ">credits", "note"], listings.iter().map(row)));
    for (endpoint, usage) in context.config.catalog.usages().filter(|(_, usage)| !usage.rates.is_empty()) {
        say(format!("\n{endpoint}, in credits for each {}:", usage.per));
        let named = usage.rates.iter().flat_map(|(model, rates)| {
            let tiers = usage.tiers.get(model).into_iter().flatten();
            let tiers = tiers.map(move |tier| (format!("{model}, input above {}", tier.above), &tier.rates));
            [(model.clone(), rates)].into_iter().chain(tiers)
        });
        say(table(
            [usage.by.as_deref().unwrap_or("name"), "rates"],
            named.map(|(name, rates)| [name, listed(rates)]),
        ));
    }
    Ok(())
}

pub fn listed(rates: &Rates) -> String {
    rates.iter().map(|(meter, rate)| format!("{meter} {rate}")).collect::<Vec<_>>().join(", ")
}
