//! Kubernetes quantities, without floating point.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, de::Error};

/// A non-negative quantity in thousandths, rounded up as the API server rounds a pod's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a quantity")]
pub struct Malformed;

impl Quantity {
    pub const ONE: Self = Self(1000);

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The scheduler's unit: thousandths of a CPU, and whole units of all else, rounded up.
    pub fn amount_of(self, resource: &str) -> i64 {
        let amount = if resource == "cpu" { self.0 } else { self.0.div_ceil(1000) };
        amount.try_into().unwrap_or(i64::MAX)
    }

    pub fn from_amount(resource: &str, amount: i64) -> Self {
        Self(u128::from(amount.unsigned_abs()) * if resource == "cpu" { 1 } else { 1000 })
    }
}

pub fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// An amount in the scheduler's unit, as people write it.
pub fn spell(resource: &str, amount: i128) -> String {
    let units: &[(i128, &str)] = match resource {
        "cpu" => &[(1000, ""), (1, "m")],
        _ if is_bytes(resource) && amount > 0 => &[(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi"), (1_000_000, "M")],
        _ => &[],
    };
    let (unit, suffix) = units.iter().find(|(unit, _)| amount % unit == 0).unwrap_or(&(1, ""));
    format!("{}{suffix}", amount / unit)
}

impl FromStr for Quantity {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(Malformed);
        }
        let (factor, exponent) = scale(suffix)?;
        if text.starts_with('-') {
            return Ok(Self(0));
        }
        let fraction = fraction.trim_end_matches('0');
        let append = |sum: u128, digit: u8| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0'));
        let digits = whole.bytes().chain(fraction.bytes()).fold(0, append).saturating_mul(factor);
        let shift = i64::from(exponent) + 3 - fraction.len() as i64;
        let power = 10u128.saturating_pow(shift.unsigned_abs().try_into().unwrap_or(u32::MAX));
        Ok(Self(if shift < 0 { digits.div_ceil(power) } else { digits.saturating_mul(power) }))
    }
}

/// A suffix's binary factor and decimal exponent.
fn scale(suffix: &str) -> Result<(u128, i32), Malformed> {
    if let Some(i) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|s| *s == suffix) {
        return Ok((1024 << (10 * i), 0));
    }
    if let Some(i) = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|s| *s == suffix) {
        return Ok((1, 3 * i as i32 - 9));
    }
    let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse().ok());
    exponent.map(|exponent| (1, exponent)).ok_or(Malformed)
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

/// An amount in cores, bytes or pieces.
pub fn in_whole_units(resource: &str, amount: i128) -> f64 {
    amount as f64 / if resource == "cpu" { 1000.0 } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn milli(text: &str) -> u128 {
        text.parse::<Quantity>().unwrap().0
    }

    #[test]
    fn known_values() {
        let known = [
            ("100m", 100),
            ("0.1", 100),
            (".5", 500),
            ("5.", 5000),
            ("+1e3", 1_000_000),
            ("1E", 10u128.pow(21)),
            ("1E-2", 10),
            ("1.5Gi", 1_610_612_736_000),
            ("1n", 1),
            ("1001u", 2),
            ("9007199254740993", 9_007_199_254_740_993_000),
            ("-3", 0),
            ("1e2000000000", u128::MAX),
            ("1e-2000000000", 1),
        ];
        for (text, expected) in known {
            assert_eq!(milli(text), expected, "{text}");
        }
    }

    #[test]
    fn malformed_values_are_refused() {
        for text in ["", ".", "Gi", "1K", "1GB", "1.2.3", "1e", "1 ", "1e1.5", "--1"] {
            assert_eq!(text.parse::<Quantity>(), Err(Malformed), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_amount_is_read_back_as_it_was_spelled(n in 0..1i64 << 20, shift in 0..42u32, resource in "cpu|memory|a/b") {
            let text = spell(&resource, (n << shift).into());
            prop_assert_eq!(text.parse::<Quantity>().unwrap().amount_of(&resource), n << shift);
        }

        #[test]
        fn every_spelling_of_a_value_is_equal(n in 0..u64::MAX) {
            let spellings = [format!("{n}m"), format!("{n}e-3"), format!("{n}000u"), format!("{}.{:03}", n / 1000, n % 1000)];
            for text in spellings {
                prop_assert_eq!(milli(&text), u128::from(n));
            }
            prop_assert_eq!(milli(&format!("{n}Mi")), milli(&format!("{}Ki", u128::from(n) * 1024)));
            prop_assert_eq!(milli(&format!("{n}G")), milli(&format!("{n}000M")));
        }
    }
}
