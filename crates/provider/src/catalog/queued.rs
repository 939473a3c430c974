//! An endpoint's queued twin, which is cheaper and slower.

use creditfleet_model::chain::Then;

use super::naming::Leg;
use super::{Catalog, Endpoint};
use crate::batch_api::BatchApi;

/// What a twin that goes by a Batch API is called after its endpoint, unless `queued` names it.
const SUFFIX: &str = "/queued";

impl Endpoint {
    /// The name that its provider's catalog has for its twin. `own` is its own name there.
    fn twins_name(&self, own: &str) -> Option<String> {
        let usual = || self.batch_api.map(|_| format!("{own}{SUFFIX}"));
        self.queued.clone().or_else(usual).filter(|_| !self.is_a_twin)
    }

    /// The twin that `batch_api` gives it, with that twin's name.
    pub(super) fn batch_twin(&self, own: &str) -> Option<(String, Self)> {
        let name = self.batch_api.and(self.twins_name(own))?;
        let usage = Some(self.usage.as_ref()?.in_a_batch());
        Some((name, Self { usage, batch: None, is_a_twin: true, ..self.clone() }))
    }

    /// The Batch API that its own calls go to.
    pub fn goes_by(&self) -> Option<BatchApi> {
        self.batch_api.filter(|_| self.is_a_twin)
    }

    /// Whether its answers come later than the reply to a call.
    pub fn is_queued(&self) -> bool {
        self.is_a_twin || self.collect.is_some()
    }
}

impl Catalog {
    /// The full name of the twin of what `name` stands for, or of that itself if it is queued. A route's is a route.
    fn twin_of(&self, name: &str) -> Option<String> {
        let full = self.first_choice(name)?;
        match self.route(name) {
            _ if self.entry(full)?.is_queued() => Some(name.into()),
            Some(_) => Some(format!("{name}{SUFFIX}")).filter(|twin| self.route(twin).is_some()),
            None => self.entrys_twin(full),
        }
    }

    fn entrys_twin(&self, full: &str) -> Option<String> {
        let own = self.own_name(full);
        let twin = format!("{}{}", &full[..full.len() - own.len()], self.entry(full)?.twins_name(own)?);
        self.entry(&twin).map(|_| twin)
    }

    /// Gives each route whose first choice has a twin a route of its legs' twins, unless the config has that.
    pub fn add_queued_routes(&mut self) {
        for (name, legs) in self.routes().clone() {
            let queued = |leg: &Leg| Some(Leg { endpoint: self.entrys_twin(&leg.endpoint)?, ..leg.clone() });
            let name = format!("{name}{SUFFIX}");
            if queued(&legs[0]).is_some() && self.route(&name).is_none() {
                self.add_route(name, legs.iter().filter_map(queued).collect());
            }
        }
    }

    /// Has a task, and all that follows it, call the twins that there are. Returns whether there is any.
    pub fn queue(&self, endpoint: &mut String, then: Option<&mut Then>) -> bool {
        let mut has_one = false;
        let mut change = |name: &mut String| {
            if let Some(twin) = self.twin_of(name) {
                (*name, has_one) = (twin, true);
            }
        };
        change(endpoint);
        then.into_iter().for_each(|then| then.change_levels(&mut |level| change(&mut level.endpoint)));
        has_one
    }
}
