//! `keys`: the keys by which programs use the gateway.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Subcommand;
use creditfleet_ledger::{FleetKey, KeyTerms, Ledger};
use creditfleet_model::suggest;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::tag::{parse_tags, same};
use creditfleet_model::task::{Priority, check_name};
use serde_json::json;

use crate::context::Context;
use crate::exit::{Exit, bad_input};
use crate::output::{self, note, say, table};

#[derive(Subcommand)]
pub enum Command {
    /// Print a new key, once
    #[command(after_help = "Example:\n  creditfleet keys create tracker --tag client=acme")]
    Create {
        /// What `keys list` and `keys revoke` know it by
        name: String,
        /// Give each of its tasks this tag; may be repeated
        #[arg(long = "tag", value_name = "NAME=VALUE", value_parser = tag)]
        tags: Vec<(String, String)>,
        /// The priority of its calls, and the most urgent that they may ask for
        #[arg(long, value_name = "P", default_value = "P1")]
        priority: Priority,
        /// Let it see every key's work, spend any client's allowance, and act on the dashboard
        #[arg(long)]
        admin: bool,
    },
    /// List the keys in force
    #[command(after_help = "Example:\n  creditfleet keys list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop a key from working
    #[command(after_help = "Example:\n  creditfleet keys revoke tracker")]
    Revoke { name: String },
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    pair.filter(|(name, value)| !name.is_empty() && !value.is_empty())
        .ok_or("give a name and a value, as in client=acme")
}

pub async fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Create { name, tags, priority, admin } => {
            create(context, KeyTerms { name, tags: distinct(tags)?, priority, is_admin: admin }).await?;
        }
        Command::List { json } => list(&in_force(context).await?, json)?,
        Command::Revoke { name } => revoke(context, &name).await?,
    }
    Ok(Exit::Done)
}

fn distinct(pairs: Vec<(String, String)>) -> Result<BTreeMap<String, String>> {
    let mut tags = BTreeMap::new();
    for (name, value) in pairs {
        if tags.keys().any(|other: &String| same(other, &name)) {
            return Err(bad_input(format!("--tag gives `{}` twice", excerpt(&name))));
        }
        tags.insert(name, value);
    }
    parse_tags(&serde_json::to_string(&tags)?).map_err(bad_input)
}

async fn in_force(context: &Context) -> Result<Vec<FleetKey>> {
    let Some(ledger) = Ledger::open_existing(&context.config.database).await? else {
        return Ok(Vec::new());
    };
    Ok(ledger.keys().await?)
}

async fn create(context: &Context, terms: KeyTerms) -> Result<()> {
    check_name("the key's name", &terms.name).map_err(bad_input)?;
    let created = Ledger::open(&context.config.database).await?.create_key(&terms).await?;
    let taken =
        || bad_input(format!("a key is named `{}` already; revoke it, or choose another name", terms.name));
    say(created.ok_or_else(taken)?);
    note("Keep this key now. Only its hash is stored, so it cannot be shown again.");
    let allowances = &context.config.budget.by_tag;
    if let Some(tag) = allowances.0.keys().next()
        && !terms.is_admin
        && !terms.tags.keys().any(|name| allowances.has_tag(name))
    {
        note(format!("It falls under no allowance. A key created with --tag {tag}=NAME would."));
    }
    Ok(())
}

fn list(keys: &[FleetKey], as_json: bool) -> Result<()> {
    if as_json {
        let described = keys.iter().map(|key @ FleetKey { terms, created_at, .. }| {
            json!({
                "name": terms.name, "id": key.id(), "priority": terms.priority, "admin": terms.is_admin,
                "tags": terms.tags, "created_at": created_at,
            })
        });
        return Ok(output::json(&described.collect::<Vec<_>>())?);
    }
    let rows = keys.iter().map(|key @ FleetKey { terms, created_at, .. }| {
        let tags: Vec<_> = terms.tags.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let (admin, created) = (if terms.is_admin { "yes" } else { "" }, created_at.strftime("%Y-%m-%d"));
        [
            terms.name.clone(),
            key.id().into(),
            terms.priority.to_string(),
            admin.into(),
            tags.join(" "),
            created.to_string(),
        ]
    });
    match keys {
        [] => say("There is no key. `creditfleet keys create NAME` makes one."),
        _ => say(table(["name", "id", "priority", "admin", "tags", "created"], rows)),
    }
    Ok(())
}

async fn revoke(context: &Context, name: &str) -> Result<()> {
    let keys = in_force(context).await?;
    if keys.is_empty() || !context.ledger().await?.revoke_key(name).await? {
        return Err(bad_input(suggest::unknown("key", name, keys.iter().map(|key| key.terms.name.as_str()))));
    }
    if let Ok(store) = context.shared_store("keys revoke")
        && let Err(error) = store.count_revocation().await
    {
        note(format!("{error}. A gateway that cannot reach the database takes the key until it can."));
    }
    say(format!("The key `{name}` stops working within 2 s."));
    Ok(())
}
