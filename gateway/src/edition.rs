//! The config in force, with the routes that follow from it.

use std::sync::{Arc, Mutex};

use creditfleet_config::{Config, Watched};
use creditfleet_provider::profile::serving::Serving;

use crate::locked;
use crate::routing::Routes;

pub struct Edition {
    pub config: Arc<Config>,
    pub serving: Serving,
    pub routes: Routes,
}

pub struct Editions {
    config: Watched,
    latest: Mutex<Arc<Edition>>,
}

impl Edition {
    fn new(config: Arc<Config>) -> Arc<Self> {
        let serving = Serving::new(&config.profile);
        Arc::new(Self { routes: Routes::new(&config, &serving), serving, config })
    }
}

impl Editions {
    pub fn new(config: Watched) -> Self {
        Self { latest: Mutex::new(Edition::new(config.current())), config }
    }

    pub fn current(&self) -> Arc<Edition> {
        let (mut latest, config) = (locked(&self.latest), self.config.current());
        if !Arc::ptr_eq(&latest.config, &config) {
            *latest = Edition::new(config);
        }
        latest.clone()
    }
}
