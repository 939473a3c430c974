//! A config as it is written. Every value arrives as text with its line, so a file and an
//! environment variable pass the same checks, and an error can say where it is.

use creditfleet_model::reuse::Reuse;
use creditfleet_model::yaml;
use creditfleet_provider::profile::Profile;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::schedules::Schedules;
use super::values::{self, credits, credits_above_zero, duration, number};
use super::{BILLING_LAGS_TO_SETTLE, Config, bounds};

pub(super) type Value = Option<Spanned<String>>;

macro_rules! section {
    ($name:ident { $($key:ident),* $(; $($nested:ident: $kind:ty),*)? }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name { $($key: Value,)* $($($nested: Option<$kind>,)*)? }
    };
}
pub(super) use section;

section!(File {
    fleet, redis, database, listen, dashboard_token, log, provider, base_url, catalog, lease, reuse;
    limits: Limits, retry: Retry, timeouts: Timeouts, budget: Budget, reconcile: Reconcile,
    alerts: Alerts, results: Results, schedules: Schedules, money: bounds::Money, gateway: Gateway
});
section!(Limits { credits_per_second, burst, burst_seconds, requests_per_second, concurrency; windows: bounds::Windows });
section!(Retry { max_attempts, base_delay, reserve, patience });
section!(Timeouts { connect, request });
section!(Budget { daily, monthly, timezone, low_water, count_expiring; by_tag: bounds::ByTag });
section!(Gateway { listen, wait, max_open_requests });
section!(Reconcile { window, billing_lag, settle_after });
section!(Alerts { webhook, format, lead_time });
section!(Results { keep, retain });

/// The value of `key`, unless it is absent or empty.
pub(super) fn read<T>(
    key: &str,
    value: &Value,
    check: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let Some(written) = value.as_ref().filter(|written| !written.value.trim().is_empty()) else {
        return Ok(None);
    };
    let line = written.referenced.line();
    check(written.value.trim()).map(Some).map_err(|cause| format!("line {line}: {key}: {cause}"))
}

impl Config {
    /// Reads a config whose `provider` is built in. Paths stay as they are written.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::read(text, |_| None, |name| Profile::builtin(name).ok_or_else(|| Profile::unknown(name)))
    }

    /// `variable` gives the value of each `CREDITFLEET_<KEY>`. `profile_of` finds what `provider` names, and may spell
    /// that name out.
    pub fn read(
        text: &str,
        variable: impl Fn(&str) -> Option<String>,
        profile_of: impl FnOnce(&mut String) -> Result<Profile, String>,
    ) -> Result<Self, String> {
        let file = yaml::parse::<File>(text).map_err(|error| error.to_string())?;

        macro_rules! set {
            ($key:ident => $target:expr, $check:expr) => {
                let name = format!("CREDITFLEET_{}", stringify!($key).to_uppercase());
                let value = match variable(&name).filter(|text| !text.trim().is_empty()) {
                    Some(text) => Some($check(text.trim()).map_err(|cause| format!("{name}: {cause}"))?),
                    None => read(stringify!($key), &file.$key, $check)?,
                };
                $target = value.map_or($target, Into::into);
            };
            ($section:ident.$key:ident => $target:expr, $check:expr) => {
                if let Some(section) = &file.$section {
                    let key = concat!(stringify!($section), ".", stringify!($key));
                    $target = read(key, &section.$key, $check)?.map_or($target, Into::into);
                }
            };
        }
        let mut provider = String::from("serpbase");
        set!(provider => provider, values::text);
        let profile = profile_of(&mut provider)?;
        let mut config = Self::for_profile(provider, profile);

        macro_rules! key {
            ($key:ident, $check:expr) => { set!($key => config.$key, $check) };
            ($section:ident.$key:ident, $check:expr) => { set!($section.$key => config.$section.$key, $check) };
        }
        key!(fleet, values::fleet);
        key!(redis, values::redis);
        key!(database, values::database);
        key!(listen, values::listen);
        key!(dashboard_token, values::text);
        key!(log, values::log);
        key!(base_url, values::base_url);
        set!(catalog => config.catalog_file, values::path);
        key!(lease, duration(500));
        key!(reuse, str::parse::<Reuse>);
        key!(limits.credits_per_second, credits_above_zero);
        key!(limits.burst, credits_above_zero);
        key!(limits.burst_seconds, number(0.0, 86_400.0));
        key!(limits.requests_per_second, number(0.001, 1e9));
        key!(limits.concurrency, number(1_u32, 1_000_000));
        key!(retry.max_attempts, number(1_u32, 1000));
        key!(retry.base_delay, duration(0));
        key!(retry.reserve, number(0.0, 10.0));
        key!(retry.patience, duration(1000));
        key!(timeouts.connect, duration(1));
        key!(timeouts.request, duration(1));
        key!(budget.daily, credits);
        key!(budget.monthly, credits);
        key!(budget.timezone, values::timezone);
        key!(budget.low_water, credits);
        key!(budget.count_expiring, values::count_expiring);
        key!(reconcile.window, duration(100));
        key!(reconcile.billing_lag, duration(0));
        config.reconcile.settle_after = config.reconcile.billing_lag * BILLING_LAGS_TO_SETTLE;
        key!(reconcile.settle_after, duration(0));
        key!(alerts.webhook, values::webhook);
        key!(alerts.format, values::alert_format);
        key!(alerts.lead_time, duration(0));
        key!(results.keep, values::keep);
        key!(results.retain, duration(0));
        key!(gateway.listen, values::listen);
        config.gateway.wait = config.time_for_a_retry();
        key!(gateway.wait, duration(1));
        key!(gateway.max_open_requests, number(1_u32, 1_000_000));
        config.gateway.is_configured = file.gateway.is_some();
        config.limits.windows =
            bounds::windows(file.limits.and_then(|limits| limits.windows).unwrap_or_default())?;
        config.budget.by_tag =
            bounds::allowances(file.budget.and_then(|budget| budget.by_tag).unwrap_or_default())?;
        config.money = file.money.map(bounds::money).transpose()?.or(config.money);
        config.schedules = file.schedules.unwrap_or_default().check(&config.budget.timezone)?;
        Ok(config)
    }
}
