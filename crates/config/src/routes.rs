//! `routes`, as they are written, and the catalog of all providers that they are part of.

use std::fmt;

use creditfleet_provider::catalog::Catalog;
use creditfleet_provider::catalog::additions::Addition;
use creditfleet_provider::catalog::naming::{Leg, MAX_LEGS};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use crate::Config;
use crate::providers::InOrder;

/// A route whose endpoints have yet to be looked up. It and each of its legs have their line.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    name: String,
    line: u64,
    legs: Vec<(u64, Leg)>,
}

pub(crate) struct WrittenLeg(Leg);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Details {
    #[serde(rename = "use")]
    endpoint: String,
    #[serde(default)]
    set: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    any_shape: bool,
}

// By hand, because an untagged enum would lose the line of an error.
impl<'de> Deserialize<'de> for WrittenLeg {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Leg;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an endpoint, or details with `use`")
            }

            fn visit_str<E: de::Error>(self, endpoint: &str) -> Result<Leg, E> {
                Ok(Leg { endpoint: endpoint.into(), ..Leg::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Leg, A::Error> {
                let Details { endpoint, set, any_shape } =
                    Details::deserialize(MapAccessDeserializer::new(map))?;
                let set = set.into_iter().map(|(place, value)| Addition(place, value)).collect();
                Ok(Leg { endpoint, set, any_shape })
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}

pub(crate) type Routes = InOrder<Vec<Spanned<WrittenLeg>>>;

pub(crate) fn read(written: Routes) -> Vec<Route> {
    let route = |(name, legs): (Spanned<String>, Vec<Spanned<WrittenLeg>>)| Route {
        line: name.referenced.line(),
        name: name.value,
        legs: legs.into_iter().map(|leg| (leg.referenced.line(), leg.value.0)).collect(),
    };
    written.0.into_iter().map(route).collect()
}

impl Config {
    /// Makes `catalog` anew from the providers' own, without the routes.
    pub(crate) fn join_catalogs(&mut self) {
        let parts = self.providers.iter().map(|provider| (provider.home(), &provider.catalog));
        self.catalog = Catalog::joined(parts, self.names_its_providers);
    }

    /// The same, with them.
    pub fn assemble(&mut self) -> Result<(), String> {
        self.join_catalogs();
        for Route { name, line, legs } in &self.routes {
            let at = |line: &u64, cause: String| format!("line {line}: routes.{name}: {cause}");
            self.catalog.check_route_name(name).map_err(|cause| at(line, cause))?;
            if legs.is_empty() || legs.len() > MAX_LEGS {
                return Err(at(line, format!("a route lists 1 to {MAX_LEGS} endpoints")));
            }
            let mut found = Vec::<Leg>::new();
            for (line, leg) in legs {
                let endpoint = self.catalog.full_name(&leg.endpoint).map_err(|cause| at(line, cause))?.into();
                let leg = Leg { endpoint, ..leg.clone() };
                if found.iter().any(|other| (&other.endpoint, &other.set) == (&leg.endpoint, &leg.set)) {
                    return Err(at(line, format!("it has `{}` twice; keep one", leg.endpoint)));
                }
                found.push(leg);
            }
            self.catalog.add_route(name.clone(), found);
        }
        self.catalog.add_queued_routes();
        Ok(())
    }
}
