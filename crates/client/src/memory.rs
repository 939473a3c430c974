//! A bound on the memory that replies take, however large they are.
//!
//! Replies share a budget. One that finds it used up waits its turn to overdraw it, and only one does so at a time,
//! so replies that are half read cannot block each other for ever.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BUDGET_BYTES: usize = 96 << 20;
/// So much of each reply is outside the budget, so small replies never wait for large ones.
const FREE_BYTES: usize = 64 << 10;

/// What all of a worker's replies may take.
pub struct Memory {
    budget: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
}

/// One reply's part of the memory. It is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Share(Arc<(Arc<Memory>, Mutex<Taken>)>);

#[derive(Default)]
struct Taken {
    bytes: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Memory {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { budget: Semaphore::new(BUDGET_BYTES).into(), overdraft: Semaphore::new(1).into() })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share(Arc::new((self.clone(), Mutex::default())))
    }

    /// How many of `calls` it is wise to start: all while half the budget is free, and then ever fewer.
    pub fn room_for(&self, calls: usize) -> usize {
        calls.min(calls * 2 * self.budget.available_permits() / BUDGET_BYTES)
    }
}

impl Share {
    /// Waits until the reply may be this long.
    pub(crate) async fn grow_to(&self, length: usize) {
        let (memory, taken) = &*self.0;
        let taken = || taken.lock().unwrap_or_else(PoisonError::into_inner);
        let lacking = match &*taken() {
            Taken { overdraft: Some(_), .. } => 0,
            Taken { bytes, .. } => length
                .saturating_sub(FREE_BYTES + bytes.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)),
        };
        if lacking == 0 {
            return;
        }
        tokio::select! {
            biased;
            Ok(mut more) = memory.budget.clone().acquire_many_owned(lacking as u32) => {
                let mut taken = taken();
                taken.bytes.take().into_iter().for_each(|earlier| more.merge(earlier));
                taken.bytes = Some(more);
            }
            turn = memory.overdraft.clone().acquire_owned() => taken().overdraft = turn.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    fn can_grow(share: &Share, length: usize) -> bool {
        pin!(share.grow_to(length)).poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    #[test]
    fn past_the_budget_one_large_reply_goes_on_and_small_ones_never_wait() {
        let memory = Memory::new();
        let [first, second, third, small] = std::array::from_fn(|_| memory.share());
        assert!(can_grow(&first, FREE_BYTES + BUDGET_BYTES / 2));
        assert_eq!(memory.room_for(128), 128);
        assert!(can_grow(&first, FREE_BYTES + BUDGET_BYTES / 4 * 3));
        assert_eq!(memory.room_for(128), 64);
        assert!(can_grow(&first, FREE_BYTES + BUDGET_BYTES));
        assert_eq!(memory.room_for(128), 0);

        assert!(can_grow(&second, 1 << 20) && can_grow(&second, 32 << 20));
        assert!(!can_grow(&third, 1 << 20));
        assert!(can_grow(&small, FREE_BYTES));
        drop(second);
        assert!(can_grow(&third, 1 << 20));
        drop(first);
        assert_eq!(memory.room_for(128), 128);
    }
}
