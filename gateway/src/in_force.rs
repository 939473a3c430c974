//! The config in force, with the routes that follow from it.

use std::sync::{Arc, Mutex};

use creditfleet_config::{Config, Watched};
use creditfleet_provider::profile::serving::Serving;

use crate::locked;
use crate::routing::Routes;

pub struct InForce {
    pub config: Arc<Config>,
    pub serving: Serving,
    pub routes: Routes,
}

pub struct Configs {
    config: Watched,
    latest: Mutex<Arc<InForce>>,
}

impl InForce {
    fn new(config: Arc<Config>) -> Arc<Self> {
        let serving = Serving::new(&config.profile);
        Arc::new(Self { routes: Routes::new(&config, &serving), serving, config })
    }
}

impl Configs {
    pub fn new(config: Watched) -> Self {
        Self { latest: Mutex::new(InForce::new(config.current())), config }
    }

    pub fn current(&self) -> Arc<InForce> {
        let (mut latest, config) = (locked(&self.latest), self.config.current());
        if !Arc::ptr_eq(&latest.config, &config) {
            *latest = InForce::new(config);
        }
        latest.clone()
    }
}
