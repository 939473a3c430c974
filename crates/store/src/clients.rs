//! Reading where clients stand with their allowances. lua/modules/money/allowances.lua keeps the figures.

use std::collections::{BTreeMap, HashMap};

use creditfleet_model::Credits;
use creditfleet_model::allowance::{Allowance, Allowances, Client, EACH_OTHER, Standing};
use redis::FromRedisValue;

use crate::state::State;
use crate::{Result, Store};

const FIELDS_A_READ: usize = 2000;

/// A client's name in the scripts.
pub(crate) fn name_of(client: &Client) -> String {
    format!("{}={}", client.tag, client.value)
}

fn client_named(name: &str, allowances: &Allowances) -> Option<Client> {
    let (tag, value) = name.split_once('=').filter(|(tag, _)| allowances.0.contains_key(*tag))?;
    Some(Client { tag: tag.into(), value: value.into() })
}

impl Store {
    pub async fn client_standing(&self, allowances: &Allowances, client: &Client) -> Result<Standing> {
        let mut figures = [Credits::ZERO; 3];
        for (figure, key) in figures.iter_mut().zip(self.figure_keys(&self.state().await?)) {
            let micros: Option<i64> = self.ask("HGET", (key, name_of(client))).await?;
            *figure = Credits::from_micros(micros.unwrap_or_default());
        }
        let [spent_today, spent_this_month, reserved] = figures;
        Ok(Standing { allowance: allowances.of(client), spent_today, spent_this_month, reserved })
    }

    /// Every client that the config names, or that has spent this month or has credits reserved.
    pub async fn client_standings(&self, allowances: &Allowances) -> Result<BTreeMap<Client, Standing>> {
        if allowances.is_empty() {
            return Ok(BTreeMap::new());
        }
        let [today, month, reserved] = self.figure_keys(&self.state().await?);
        let read = tokio::try_join!(self.fields(&today), self.fields(&month), self.fields(&reserved))?;
        let named = allowances.named().filter(|(client, _)| client.value != EACH_OTHER);
        let mut all: HashMap<_, _> = named.map(|(client, _)| (name_of(&client), [0; 3])).collect();
        for (index, figures) in <[_; 3]>::from(read).into_iter().enumerate() {
            figures.into_iter().for_each(|(name, micros)| all.entry(name).or_default()[index] = micros);
        }
        let standing = |(name, figures): (String, [i64; 3])| {
            let client = client_named(&name, allowances)?;
            let [spent_today, spent_this_month, reserved] = figures.map(Credits::from_micros);
            let allowance = allowances.of(&client);
            Some((client, Standing { allowance, spent_today, spent_this_month, reserved }))
        };
        Ok(all.into_iter().filter_map(standing).collect())
    }

    /// What is reserved for a job in each of its clients' allowances.
    pub async fn allotments(&self, job: &str, allowances: &Allowances) -> Result<BTreeMap<Client, Credits>> {
        let allotment = |(name, micros): (String, i64)| {
            Some((client_named(&name, allowances)?, Credits::from_micros(micros)))
        };
        Ok(self.fields(&self.keys().allotted(job)).await?.into_iter().filter_map(allotment).collect())
    }

    /// The allowances that the coordinator has put in force.
    pub async fn published_allowances(&self) -> Result<Allowances> {
        let (mut all, limit) =
            (Allowances::default(), |micros: &str| micros.parse().ok().map(Credits::from_micros));
        for (name, limits) in self.fields::<String>(&self.keys().allowances()).await? {
            if let Some(((tag, value), (daily, monthly))) = name.split_once('=').zip(limits.split_once(' ')) {
                let allowance = Allowance { daily: limit(daily), monthly: limit(monthly) };
                all.0.entry(tag.into()).or_default().insert(value.into(), allowance);
            }
        }
        Ok(all)
    }

    /// How many clients have spent this month.
    pub async fn clients_this_month(&self, state: &State) -> Result<usize> {
        self.ask("HLEN", &self.figure_keys(state)[1]).await
    }

    /// The clients of whom some task has found too little left today.
    pub async fn denied_clients(&self, allowances: &Allowances, state: &State) -> Result<Vec<Client>> {
        let denied: Vec<(String, i64)> =
            self.fields(&self.keys().allowance_denied(&state.today.to_string())).await?;
        Ok(denied.iter().filter_map(|(name, _)| client_named(name, allowances)).collect())
    }

    fn figure_keys(&self, state: &State) -> [String; 3] {
        let spent = |period: u64| self.keys().allowance_spent(&period.to_string());
        [spent(state.today), spent(state.today - state.today % 100), self.keys().allowance_reserved()]
    }

    /// All of a hash, in commands that are each short. A field may come twice.
    pub(crate) async fn fields<T: FromRedisValue>(&self, key: &str) -> Result<Vec<(String, T)>> {
        let (mut all, mut cursor) = (Vec::new(), 0_u64);
        loop {
            let page: Vec<(String, T)>;
            (cursor, page) = self.ask("HSCAN", (key, cursor, "COUNT", FIELDS_A_READ)).await?;
            all.extend(page);
            if cursor == 0 {
                return Ok(all);
            }
        }
    }
}
