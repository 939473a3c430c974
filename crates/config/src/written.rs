//! A config as it is written. Every value arrives as text with its line, so a file and an
//! environment variable pass the same checks, and an error can say where it is.

use std::fmt;

use creditfleet_model::reuse::Reuse;
use creditfleet_model::yaml;
use creditfleet_provider::profile::Profile;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::provider::Provider;
use super::providers::{Defaults, InOrder, WrittenMoney, WrittenProvider};
use super::schedules::Schedules;
use super::values::{self, credits_above_zero, duration, number};
use super::{BILLING_LAGS_TO_SETTLE, Config, bounds, routes};

pub(super) type Value = Option<Spanned<String>>;

macro_rules! section {
    ($name:ident { $($key:ident),* $(; $($nested:ident: $kind:ty),*)? }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name { $($key: Value,)* $($($nested: Option<$kind>,)*)? }
    };
}
pub(super) use section;

section!(File {
    fleet, redis, database, listen, dashboard_token, log, provider, base_url, catalog, lease, reuse;
    limits: Limits, retry: Retry, timeouts: Timeouts, budget: Budget, reconcile: Reconcile,
    alerts: Alerts, results: Results, schedules: Schedules, money: WrittenMoney, gateway: Gateway,
    providers: InOrder<WrittenProvider>, routes: routes::Routes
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

/// An entry's place, for its errors.
pub(super) struct Place {
    pub key: String,
    pub line: u64,
}

impl Place {
    pub fn error(&self, cause: impl fmt::Display) -> String {
        format!("line {}: {}: {cause}", self.line, self.key)
    }

    pub fn read<T>(
        &self,
        key: &str,
        value: &Value,
        check: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        read(&format!("{}.{key}", self.key), value, check)
    }
}

impl super::Limits {
    /// Takes in what the section `key` says.
    pub(super) fn read(&mut self, key: &str, written: Option<Limits>) -> Result<(), String> {
        let Some(written) = written else { return Ok(()) };
        macro_rules! set {
            ($($field:ident, $check:expr;)*) => {$(
                let value = read(&format!("{key}.{}", stringify!($field)), &written.$field, $check)?;
                self.$field = value.map_or(self.$field, Into::into);
            )*};
        }
        set! {
            credits_per_second, credits_above_zero;
            burst, credits_above_zero;
            burst_seconds, number(0.0, 86_400.0);
            requests_per_second, number(0.001, 1e9);
            concurrency, number(1_u32, 1_000_000);
        }
        if let Some(windows) = written.windows {
            self.windows = bounds::windows(windows)?;
        }
        Ok(())
    }
}

impl super::Timeouts {
    pub(super) fn read(&mut self, key: &str, written: Option<&Timeouts>) -> Result<(), String> {
        let Some(written) = written else { return Ok(()) };
        self.connect =
            read(&format!("{key}.connect"), &written.connect, duration(1))?.unwrap_or(self.connect);
        self.request =
            read(&format!("{key}.request"), &written.request, duration(1))?.unwrap_or(self.request);
        Ok(())
    }
}

impl Config {
    /// Reads a config whose profiles are built in. Paths stay as they are written.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut config =
            Self::read(text, |_| None, |name| Profile::builtin(name).ok_or_else(|| Profile::unknown(name)))?;
        config.assemble().map(|()| config)
    }

    /// `variable` gives the value of each `CREDITFLEET_<KEY>`. `profile_of` finds the profile of that name, and may
    /// spell the name out. The routes come into force with [`assemble`](Self::assemble).
    pub fn read(
        text: &str,
        variable: impl Fn(&str) -> Option<String>,
        mut profile_of: impl FnMut(&mut String) -> Result<Profile, String>,
    ) -> Result<Self, String> {
        let mut file = yaml::parse::<File>(text).map_err(|error| error.to_string())?;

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
        let mut limits = super::Limits::default();
        limits.read("limits", file.limits.take())?;
        let mut config = match file.providers.take() {
            Some(providers) => {
                let of_one = |_: &str| {
                    Err::<String, _>("the config has `providers`, so this goes with one of those".into())
                };
                let mut _unused = String::new();
                set!(provider => _unused, of_one);
                set!(base_url => _unused, of_one);
                set!(catalog => _unused, of_one);
                let mut config = Self::with(Vec::new());
                let defaults = Defaults {
                    limits: &limits,
                    timeouts: file.timeouts.as_ref(),
                    money: file.money.as_ref(),
                };
                config.read_providers(providers, &defaults, profile_of).map(|()| config)?
            }
            None => {
                let mut name = String::from("serpbase");
                set!(provider => name, values::text);
                let profile = profile_of(&mut name)?;
                let mut provider = Provider::implied(name, profile, limits);
                set!(base_url => provider.base_url, values::base_url);
                set!(catalog => provider.catalog_file, values::path);
                provider.timeouts.read("timeouts", file.timeouts.as_ref())?;
                let mut config = Self::with(vec![provider]);
                config.price_the_implied(file.money.as_ref()).map(|()| config)?
            }
        };
        config.routes = file.routes.take().map(routes::read).unwrap_or_default();
        config.join_catalogs();
        let unit = config.unit();
        let amount = |text: &str| unit.amount(text);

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
        key!(lease, duration(500));
        key!(reuse, str::parse::<Reuse>);
        key!(retry.max_attempts, number(1_u32, 1000));
        key!(retry.base_delay, duration(0));
        key!(retry.reserve, number(0.0, 10.0));
        key!(retry.patience, duration(1000));
        key!(budget.daily, amount);
        key!(budget.monthly, amount);
        key!(budget.timezone, values::timezone);
        let low_water = |text: &str| unit.worth(text);
        key!(budget.low_water, low_water);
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
        config.budget.by_tag =
            bounds::allowances(file.budget.and_then(|budget| budget.by_tag).unwrap_or_default(), amount)?;
        config.schedules = file.schedules.unwrap_or_default().check(&config.budget.timezone)?;
        Ok(config)
    }
}
