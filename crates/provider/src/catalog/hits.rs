//! What a search endpoint's hits are, and where each has its link.

use creditfleet_model::chain::is_unset;
use creditfleet_model::json;
use creditfleet_model::json::Pointer;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::yaml::one_or_many;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::paging::Paging;
use super::when::{When, field};

/// How many of a reply's members a message names.
const NAMES_SHOWN: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hits {
    /// Unset, it is as in `paging`.
    #[serde(skip_serializing_if = "is_unset")]
    pub items: Option<Pointer>,
    /// Which items are hits. The others, such as adverts, are neither matched nor counted.
    #[serde(skip_serializing_if = "is_unset")]
    only: Option<When>,
    /// The first that an item has counts.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "is_unset")]
    pub link: Vec<Pointer>,
    /// A hit with no link has no site, as a place may have no website.
    #[serde(skip_serializing_if = "is_unset")]
    pub link_optional: bool,
    /// The site as the search page shows it.
    #[serde(skip_serializing_if = "is_unset")]
    pub shown: Option<Pointer>,
    #[serde(skip_serializing_if = "is_unset")]
    pub title: Option<Pointer>,
    #[serde(skip_serializing_if = "is_unset")]
    pub snippet: Option<Pointer>,
    /// When a reply that lacks the list means "no results".
    #[serde(skip_serializing_if = "is_unset")]
    empty: Option<When>,
}

/// What a reply that can be read holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Listed<'a> {
    Hits(Vec<&'a str>),
    NoResults,
}

impl Hits {
    /// The error says what the reply has in place of hits.
    pub fn listed<'a>(&self, paging: Option<&Paging>, body: &'a str) -> Result<Listed<'a>, String> {
        let at = self.items.as_ref().or(paging.map(|paging| &paging.items));
        let at = at.ok_or("the catalog does not say where the hits are")?;
        let parsed = |json| serde_json::from_str::<Value>(json).unwrap_or_default();
        let items = at.items(body);
        if items.is_empty() && at.find(body).is_none() {
            return match self.empty.as_ref().is_some_and(|empty| empty.holds(&parsed(body))) {
                true => Ok(Listed::NoResults),
                false => Err(format!("the reply has no list at {at}. It has {}", contents(body))),
            };
        }
        let (Some(only), Some(first)) = (&self.only, items.first()) else { return Ok(Listed::Hits(items)) };
        let values: Vec<_> = items.iter().map(|item| parsed(item)).collect();
        if let Some(name) = only.fields().find(|name| values.iter().all(|item| field(item, name).is_none())) {
            return Err(format!("no item has {name}. The first has {}", contents(first)));
        }
        let hits = items.iter().zip(&values).filter(|(_, value)| only.holds(value));
        Ok(Listed::Hits(hits.map(|(item, _)| *item).collect()))
    }
}

impl Listed<'_> {
    pub fn is_empty(&self) -> bool {
        !matches!(self, Self::Hits(hits) if !hits.is_empty())
    }
}

/// The pointers to an object's members, or else the start of its text, for a message.
pub fn contents(json: &str) -> String {
    match json::members(json).filter(|members| !members.is_empty()) {
        Some(members) => {
            let names = members.iter().take(NAMES_SHOWN).map(|(name, _)| format!("/{}", excerpt(name)));
            names.collect::<Vec<_>>().join(", ")
        }
        None => format!("only `{}`", excerpt(json)),
    }
}
