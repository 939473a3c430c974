//! What credits are worth.

use crate::Credits;

/// The config's `money`.
#[derive(Clone, Debug, PartialEq)]
pub struct Money {
    pub per_credit: f64,
    pub currency: String,
}

impl Money {
    /// Whether a credit is one of the currency.
    pub fn is_the_unit(&self) -> bool {
        self.per_credit == 1.0
    }

    /// With two decimals, or as many as it takes to show two digits of a small amount.
    pub fn amount(&self, credits: Credits) -> String {
        if self.is_the_unit() {
            return credits.to_string();
        }
        let amount = credits.to_f64() * self.per_credit;
        let decimals =
            if amount == 0.0 { 2 } else { (1 - amount.abs().log10().floor() as i32).clamp(2, 10) as usize };
        let text = format!("{amount:.decimals$}");
        let kept = text.trim_end_matches('0').len().max(text.len() + 2 - decimals);
        text[..kept].into()
    }

    /// Such as `9.25 USD`.
    pub fn show(&self, credits: Credits) -> String {
        format!("{} {}", self.amount(credits), self.currency)
    }
}

/// Such as `1 credit`, `37 credits (9.25 USD)`, or where a credit is a dollar `0.03 USD`.
pub fn priced(credits: Credits, money: Option<&Money>) -> String {
    if let Some(money) = money.filter(|money| money.is_the_unit()) {
        return money.show(credits);
    }
    let noun = if credits == Credits::whole(1) { "credit" } else { "credits" };
    let worth = money.map(|money| format!(" ({})", money.show(credits)));
    format!("{credits} {noun}{}", worth.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_amount_is_never_shown_as_nothing() {
        let money = Money { per_credit: 0.0005, currency: "USD".into() };
        let amounts = [0, 1, 37, 200, 18_500].map(|credits| money.amount(Credits::whole(credits)));
        assert_eq!(amounts, ["0.00", "0.0005", "0.018", "0.10", "9.25"]);
        assert_eq!(priced(Credits::whole(1), Some(&money)), "1 credit (0.0005 USD)");
        let dollars = Money { per_credit: 1.0, ..money };
        assert_eq!(priced(Credits::from_micros(31_100), Some(&dollars)), "0.0311 USD");
    }
}
