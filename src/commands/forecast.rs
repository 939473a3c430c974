//! `forecast`: when each account runs dry, and how much to buy.

use anyhow::Result;
use clap::Args;
use creditfleet_coordinator::money::demand::demands;
use creditfleet_model::units::{FORESEEABLE_DAYS, show_days};
use creditfleet_model::{Cost, Credits};
use creditfleet_store::overview::AccountFigures;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::output::{json, say, table};

#[derive(Args)]
pub struct Flags {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(context: &Context, flags: Flags) -> Result<Exit> {
    let (ledger, config) = (context.ledger().await?, &context.config);
    let mut overview = context.with_store(async |store| Ok(store.overview().await?)).await?;
    let now = overview.state.time();
    let demands = demands(&ledger, config, now).await?;
    overview.foresee(&demands);
    let dry_on =
        |account: &AccountFigures| account.runs_dry.map(|at| config.budget.timezone.to_datetime(at).date());
    let cost = |account: &AccountFigures| account.per_credit.map(|price| Cost::of(account.to_buy, price));
    let left = |name: &str| overview.state.account(name).and_then(|account| account.credits_left());

    if flags.json {
        let row = |(name, account): (&String, &AccountFigures)| {
            json!({
                "account": name, "provider": account.provider, "balance": left(name), "days_left": account.days_left,
                "runs_dry": dry_on(account), "to_buy": account.to_buy, "cost": cost(account),
            })
        };
        json(&Vec::from_iter(overview.accounts.iter().map(row)))?;
        return Ok(Exit::Done);
    }
    let currency = config.money.as_ref().map_or("", |money| &money.currency);
    let row = |(name, account): (&String, &AccountFigures)| {
        [
            name.clone(),
            left(name).map_or("unknown".into(), |left| left.to_string()),
            account.days_left.map(show_days).unwrap_or_default(),
            dry_on(account)
                .filter(|_| account.days_left < Some(FORESEEABLE_DAYS))
                .map(|day| day.to_string())
                .unwrap_or_default(),
            account.to_buy.to_string(),
            cost(account).map(Cost::rounded).unwrap_or_default(),
        ]
    };
    let titles =
        ["account", ">balance", ">lasts", "runs dry", ">to buy for 30 days", &format!(">{currency}")];
    say(table(titles, overview.accounts.iter().map(row)));
    let shown = |credits: f64| Credits::from_f64((credits * 100.0).round() / 100.0).unwrap_or(Credits::MAX);
    for (provider, demand) in demands.iter().filter(|(_, demand)| demand.per_day() > 0.0) {
        let (scheduled, other) = (shown(demand.frequent + demand.listed), shown(demand.unscheduled));
        say(format!(
            "At {provider}, the schedules need {scheduled} credits a day, and other work has lately taken {other}."
        ));
    }
    if demands.values().all(|demand| demand.per_day() <= 0.0) {
        say("Nothing is scheduled, and nothing has been spent in the last four weeks.");
    } else if !overview.coordinator {
        say("No coordinator is running, so the balances are those that were read last.");
    }
    Ok(Exit::Done)
}
