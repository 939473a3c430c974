//! `init`: a commented config.

use std::fs;

use anyhow::{Context as _, Result};
use clap::Args;
use creditfleet_config::{Source, config_template};

use crate::exit::{Exit, bad_input};
use crate::output::say;

const PRICE_LIST: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";

#[derive(Args)]
pub struct Flags {
    /// serpbase, serper, serpapi, scrapingbee, firecrawl, dataforseo, openai, anthropic, openrouter, sandbox, plain, or the path of a profile
    #[arg(long, value_name = "NAME", default_value = "serpbase")]
    provider: String,
    /// Size the limits for a plan that allows this many requests a second
    #[arg(long, value_name = "N")]
    rps: Option<f64>,
    /// Replace a config that is already there
    #[arg(long)]
    force: bool,
}

pub fn run(source: &Source, flags: Flags) -> Result<Exit> {
    let (path, mut found) = (source.path(), flags.provider.clone());
    let profile = source.profile(&mut found)?;
    let provider = if found.eq_ignore_ascii_case(&flags.provider) { found } else { flags.provider };
    let text = config_template(&provider, &profile, flags.rps)?;
    if path.exists() && !flags.force {
        return Err(bad_input(format!("{} is already there; --force replaces it", path.display())));
    }
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    let fill_in = if profile.base_url.is_none() { "fill in `base_url` and `catalog`, " } else { "" };
    say(format!("Wrote {}.", path.display()));
    if profile.catalog.usages().any(|(_, usage)| usage.rates.is_empty()) {
        say(format!(
            "No model's rates are built in, and a model without them is never called. To get them from a public \
             price list:\n  creditfleet catalog sync {}\nSet `budget.daily` or `budget.monthly` too, in {}, and \
             `limits.windows` to your plan's limits.",
            profile.price_list.as_deref().unwrap_or(PRICE_LIST),
            profile.currency.as_deref().unwrap_or("the money that the rates are in"),
        ));
    }
    say(format!("Next: {fill_in}export CREDITFLEET_API_KEY, and run `creditfleet check`."));
    Ok(Exit::Done)
}
