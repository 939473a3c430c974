//! How to talk to one provider. A profile is data: the built-in ones are in `profiles/`.

mod format;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use self::format::{BalanceCall, BatchShape, Key, LimitHeaders, ReplyShape, RequestShape};
use crate::catalog::{Catalog, FieldType};
use crate::yaml;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    pub base_url: Option<String>,
    #[serde(default)]
    key: Key,
    #[serde(default)]
    request: RequestShape,
    #[serde(default)]
    reply: ReplyShape,
    #[serde(default)]
    limit: LimitHeaders,
    #[serde(default)]
    batch: BatchShape,
    balance: Option<BalanceCall>,
    #[serde(default)]
    fields: BTreeMap<String, FieldType>,
    #[serde(default)]
    catalog: Catalog,
}

impl Profile {
    pub const BUILTIN: &[&str] =
        &["serpbase", "serper", "serpapi", "scrapingbee", "firecrawl", "dataforseo", "plain"];

    pub fn builtin_text(name: &str) -> Option<&'static str> {
        Some(match name {
            "serpbase" => include_str!("../profiles/serpbase.yaml"),
            "serper" => include_str!("../profiles/serper.yaml"),
            "serpapi" => include_str!("../profiles/serpapi.yaml"),
            "scrapingbee" => include_str!("../profiles/scrapingbee.yaml"),
            "firecrawl" => include_str!("../profiles/firecrawl.yaml"),
            "dataforseo" => include_str!("../profiles/dataforseo.yaml"),
            "plain" => include_str!("../profiles/plain.yaml"),
            _ => return None,
        })
    }

    pub fn builtin(name: &str) -> Option<Self> {
        Self::builtin_text(name).map(|text| Self::parse(text).expect("built-in profiles are valid"))
    }

    pub fn parse(text: &str) -> Result<Self, yaml::Error> {
        yaml::parse(text)
    }

    /// The profile's own prices.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// How a CSV cell is typed: by `catalog`, else by this profile, so a plain price list loses no types.
    pub fn field_type(&self, catalog: &Catalog, endpoint: &str, field: &str) -> Option<FieldType> {
        let by = |catalog: &Catalog| catalog.get(endpoint)?.field_type(field);
        by(catalog).or_else(|| by(&self.catalog)).or_else(|| self.fields.get(field).copied())
    }

    /// The least time between two balance reads. `None` where there is no balance call.
    pub fn balance_interval(&self) -> Option<Duration> {
        self.balance.as_ref().map(|call| call.interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_builtin_profile_is_valid() {
        for name in Profile::BUILTIN {
            assert_eq!(
                Profile::parse(Profile::builtin_text(name).unwrap()).map(|p| p.name),
                Ok((*name).into())
            );
        }
    }
}
