//! What all keys share. One key holds at most a quarter of it, or what one request needs if that is more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::locked;

pub const SHARES: usize = 4;

#[derive(Clone)]
pub struct Pool(Arc<Mutex<Stock>>);

struct Stock {
    whole: usize,
    free: usize,
    /// By the key's hash.
    held: HashMap<String, usize>,
}

/// One request's part, until it is dropped.
pub struct Held {
    pool: Pool,
    key: String,
    amount: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Short {
    /// The key has its share.
    Share,
    Pool,
}

impl Pool {
    pub fn new(whole: usize) -> Self {
        Self(Arc::new(Mutex::new(Stock { whole, free: whole, held: HashMap::new() })))
    }

    /// Nothing yet.
    pub fn open(&self, key: &str) -> Held {
        Held { pool: self.clone(), key: key.into(), amount: 0 }
    }
}

impl Held {
    pub fn grow_to(&mut self, amount: usize) -> Result<(), Short> {
        self.grow_within(amount, usize::MAX)
    }

    /// Where the key's share is no more than `most`.
    pub fn grow_within(&mut self, amount: usize, most: usize) -> Result<(), Short> {
        let more = amount.saturating_sub(self.amount);
        if more == 0 {
            return Ok(());
        }
        let mut stock = locked(&self.pool.0);
        let others = stock.held.get(&self.key).map_or(0, |held| held - self.amount);
        if others > 0 && others + amount > most.min(stock.whole / SHARES) {
            return Err(Short::Share);
        }
        stock.free = stock.free.checked_sub(more).ok_or(Short::Pool)?;
        stock.held.insert(self.key.clone(), others + amount);
        self.amount = amount;
        Ok(())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut stock = locked(&self.pool.0);
        stock.free += self.amount;
        match stock.held.get_mut(&self.key) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => _ = stock.held.remove(&self.key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_holds_a_quarter_or_one_request() {
        let pool = Pool::new(40);
        let take = |key, amount| {
            let mut held = pool.open(key);
            held.grow_to(amount).map(|()| held)
        };
        let (mut first, second) = (take("a", 6).unwrap(), take("a", 4).unwrap());
        assert_eq!([take("a", 1).err(), first.grow_to(7).err()], [Some(Short::Share), Some(Short::Share)]);
        drop(second);
        assert_eq!(first.grow_to(30), Ok(()));
        assert_eq!([take("b", 10).err(), take("b", 11).err()], [None, Some(Short::Pool)]);
        drop(first);
        assert!(take("b", 40).is_ok() && locked(&pool.0).held.is_empty());
    }
}
