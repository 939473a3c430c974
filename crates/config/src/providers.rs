//! `providers` and `money`, as they are written.

use std::fmt;
use std::marker::PhantomData;

use creditfleet_model::money::Money;
use creditfleet_model::suggest::excerpt;
use creditfleet_provider::profile::Profile;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use crate::provider::{Account, KeyPlace, Provider, USUAL_KEY};
use crate::values::{self, credits, number};
use crate::written::{self, Place, Value, read, section};
use crate::{Config, Limits};

/// A claim may look at each.
const MAX_ACCOUNTS: usize = 64;
const USUAL_CURRENCY: &str = "USD";

section!(WrittenMoney { per_credit, currency });
section!(OwnBudget { daily, monthly });
section!(WrittenAccount { key_env, key_file, per_credit; limits: written::Limits, budget: OwnBudget });
section!(WrittenProvider {
    profile, base_url, catalog, key_env, key_file, per_credit;
    timeouts: written::Timeouts, limits: written::Limits, budget: OwnBudget, accounts: InOrder<WrittenAccount>
});

/// A map's entries in their order, with the line of each name.
pub(super) struct InOrder<T>(pub Vec<(Spanned<String>, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for InOrder<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = InOrder<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of names to their settings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<InOrder<T>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(InOrder)
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

/// What `providers` is read against.
pub(super) struct Defaults<'a> {
    pub limits: &'a Limits,
    pub timeouts: Option<&'a written::Timeouts>,
    pub money: Option<&'a WrittenMoney>,
}

impl Place {
    fn of(section: &str, name: &Spanned<String>) -> Result<Self, String> {
        let place = Self { key: format!("{section}.{}", excerpt(&name.value)), line: name.referenced.line() };
        let is_plain = name.value.starts_with(|letter: char| letter.is_ascii_alphabetic());
        match values::fleet(&name.value) {
            Ok(_) if is_plain => Ok(place),
            _ => {
                Err(place
                    .error("a name begins with a letter, and has up to 64 letters, digits, `-`, `_` or `.`"))
            }
        }
    }
}

/// `per_credit` and `currency`.
fn money(written: Option<&WrittenMoney>) -> Result<(Option<f64>, Option<String>), String> {
    let Some(written) = written else { return Ok((None, None)) };
    let per_credit = read("money.per_credit", &written.per_credit, number(0.0, 1e9))?;
    let currency = read("money.currency", &written.currency, values::text)?;
    currency
        .map(|currency| (per_credit, Some(currency)))
        .ok_or_else(|| "money: it needs `currency`, as in { per_credit: 0.0005, currency: USD }".into())
}

/// The price of a credit of the profile's, where that is one of the currency.
fn own_price(profile: &Profile, currency: &str) -> Option<f64> {
    profile.currency.as_ref().filter(|own| own.eq_ignore_ascii_case(currency)).map(|_| 1.0)
}

impl Config {
    /// Gives the one account of a config without `providers` its price.
    pub(super) fn price_the_implied(&mut self, written: Option<&WrittenMoney>) -> Result<(), String> {
        let ((per_credit, currency), provider) = (money(written)?, &mut self.providers[0]);
        let Some(currency) = currency.or_else(|| provider.profile.currency.clone()) else { return Ok(()) };
        let per_credit = per_credit.or(own_price(&provider.profile, &currency));
        let per_credit =
            per_credit.ok_or("money: it needs both keys, as in { per_credit: 0.0005, currency: USD }")?;
        provider.accounts[0].per_credit = Some(per_credit);
        self.money = Some(Money { per_credit, currency, is_the_most: false });
        Ok(())
    }

    pub(super) fn read_providers(
        &mut self,
        written: InOrder<WrittenProvider>,
        defaults: &Defaults,
        mut profile_of: impl FnMut(&mut String) -> Result<Profile, String>,
    ) -> Result<(), String> {
        let (usual_price, currency) = money(defaults.money)?;
        let currency = currency.unwrap_or_else(|| USUAL_CURRENCY.into());
        let (mut providers, mut places) = (Vec::<Provider>::new(), Vec::<(Place, Account)>::new());
        let is_alone = written.0.len() == 1;
        for (name, mut entry) in written.0 {
            let place = Place::of("providers", &name)?;
            let mut profile_name =
                place.read("profile", &entry.profile, values::text)?.unwrap_or(name.value.clone());
            let profile = profile_of(&mut profile_name).map_err(|cause| place.error(cause))?;
            let mut provider = Provider::implied(profile_name, profile, defaults.limits.clone());
            provider.name.clone_from(&name.value);
            provider.base_url =
                place.read("base_url", &entry.base_url, values::base_url)?.unwrap_or(provider.base_url);
            provider.catalog_file = place.read("catalog", &entry.catalog, values::path)?;
            provider.timeouts.read("timeouts", defaults.timeouts)?;
            provider.timeouts.read(&format!("{}.timeouts", place.key), entry.timeouts.as_ref())?;

            let mut like = provider.accounts.remove(0);
            like.limits.read(&format!("{}.limits", place.key), entry.limits.take())?;
            like.per_credit = match place.read("per_credit", &entry.per_credit, number(0.0, 1e9))? {
                None if provider.profile.currency.is_some() => own_price(&provider.profile, &currency),
                own => own.or(usual_price),
            };
            let (WrittenProvider { key_env, key_file, budget, accounts, .. }, first) = (entry, places.len());
            let accounts = match accounts {
                Some(_) if key_env.is_some() || key_file.is_some() || budget.is_some() => {
                    return Err(
                        place.error("it has `accounts`, so the key and the budget go with each of those")
                    );
                }
                Some(InOrder(accounts)) if accounts.is_empty() => {
                    return Err(place.error("`accounts` lists none"));
                }
                Some(InOrder(accounts)) => {
                    let section = format!("{}.accounts", place.key);
                    let placed = |(name, entry)| Ok((Place::of(&section, &name)?, name.value, entry));
                    accounts.into_iter().map(placed).collect::<Result<_, String>>()?
                }
                None => {
                    vec![(
                        place,
                        name.value,
                        WrittenAccount { key_env, key_file, per_credit: None, limits: None, budget },
                    )]
                }
            };
            let may_have_no_key = is_alone && accounts.len() == 1;
            for (place, name, entry) in accounts {
                let account = read_account(&place, Account { name, ..like.clone() }, entry, may_have_no_key)?;
                check_beside(&place, &account, &places)?;
                places.push((place, account));
            }
            provider.accounts = places[first..].iter().map(|(_, account)| account.clone()).collect();
            provider.accounts.sort_by(|a, b| {
                a.per_credit.unwrap_or_default().total_cmp(&b.per_credit.unwrap_or_default())
            });
            providers.push(provider);
        }
        let needs_prices =
            providers.len() > 1 || places.iter().any(|(_, account)| account.per_credit.is_some());
        if let Some((place, _)) =
            places.iter().find(|(_, account)| needs_prices && account.per_credit.is_none())
        {
            return Err(
                place.error(format!("it needs `per_credit`: what one of its credits costs in {currency}"))
            );
        }
        self.money = match &mut providers[..] {
            [] => return Err("providers: it lists none".into()),
            [sole] => {
                let is_the_most = sole.accounts[0].per_credit != sole.dearest();
                sole.dearest().map(|per_credit| Money { per_credit, currency, is_the_most })
            }
            several => {
                // A whole credit has a whole number of millionths for its worth, and a free one the least.
                let weight = |price: f64| (price * 1e6 - 1e-6).ceil().max(1.0) / 1e6;
                several
                    .iter_mut()
                    .for_each(|provider| provider.weight = weight(provider.dearest().unwrap_or_default()));
                Some(Money { per_credit: 1.0, currency, is_the_most: false })
            }
        };
        (self.providers, self.names_its_providers) = (providers, true);
        Ok(())
    }
}

fn read_account(
    place: &Place,
    mut account: Account,
    entry: WrittenAccount,
    may_have_no_key: bool,
) -> Result<Account, String> {
    let variable = place.read("key_env", &entry.key_env, values::variable)?.map(KeyPlace::Variable);
    let file = place.read("key_file", &entry.key_file, values::path)?.map(|path| KeyPlace::File(path, 0));
    account.key = match (variable, file) {
        (Some(key), None) | (None, Some(key)) => key,
        (None, None) if may_have_no_key => KeyPlace::Variable(USUAL_KEY.into()),
        (None, None) => return Err(place.error("it needs `key_env` or `key_file`, to say where its key is")),
        (Some(_), Some(_)) => return Err(place.error("it has `key_env` and `key_file`; keep one")),
    };
    account.per_credit =
        place.read("per_credit", &entry.per_credit, number(0.0, 1e9))?.or(account.per_credit);
    account.limits.read(&format!("{}.limits", place.key), entry.limits)?;
    if let Some(budget) = entry.budget {
        account.daily = place.read("budget.daily", &budget.daily, credits)?;
        account.monthly = place.read("budget.monthly", &budget.monthly, credits)?;
    }
    Ok(account)
}

fn check_beside(place: &Place, account: &Account, earlier: &[(Place, Account)]) -> Result<(), String> {
    if earlier.len() == MAX_ACCOUNTS {
        return Err(place.error(format!("a fleet may have at most {MAX_ACCOUNTS} accounts")));
    }
    match earlier.iter().find(|(_, other)| other.name == account.name || other.key == account.key) {
        Some((its, other)) if other.name == account.name => {
            Err(place.error(format!("the account on line {} has this name too; give each its own", its.line)))
        }
        Some((its, _)) => Err(place.error(format!(
            "the account on line {} has its key in the same place; give each its own",
            its.line
        ))),
        None => Ok(()),
    }
}
