//! The duties that keep the budgets and the books.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`cover`] | reservations after retries and price rises |
//! | [`clients`] | each client's allowance |
//! | [`balance`], [`reconciliation`] | the provider's balance, and the books against it |

pub mod balance;
pub mod clients;
pub mod cover;
pub mod reconciliation;
