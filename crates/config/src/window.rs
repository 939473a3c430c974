//! Limits on what any span of a certain length may hold: `limits.windows`.

use std::fmt;
use std::time::Duration;

use creditfleet_model::Credits;
use creditfleet_model::units::show_duration;
use creditfleet_provider::quote::Quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub most: Amount,
    pub per: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Requests(u64),
    /// The sum of the meters.
    Usage(u64),
    Credits(Credits),
}

impl Window {
    pub(crate) fn credits(&self) -> Option<Credits> {
        if let Amount::Credits(most) = self.most { Some(most) } else { None }
    }

    /// Refuses a task that no window of these could ever hold.
    pub fn check_all(windows: &[Self], quote: &Quote) -> Result<(), String> {
        let price = quote.least.unwrap_or(quote.price);
        windows.iter().try_for_each(|window| {
            let needs = match window.most {
                Amount::Usage(most) if quote.units > most => format!("use {}", quote.units),
                Amount::Credits(most) if price > most => format!("cost {price} credits"),
                _ => return Ok(()),
            };
            Err(format!("the call may {needs}, which never fits the window of {window}; lower its bound, or raise limits.windows"))
        })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = show_duration(self.per);
        match self.most {
            Amount::Requests(most) => write!(f, "{most} requests per {per}"),
            Amount::Usage(most) => write!(f, "{most} units of usage per {per}"),
            Amount::Credits(most) => write!(f, "{most} credits per {per}"),
        }
    }
}
