//! An amount of a resource, as a bar and in words.

use crate::{
    api::views::Room,
    placement::{Quantity, in_whole_units, is_bytes},
    summary::Share,
};

#[derive(Debug, PartialEq)]
pub struct Gauge {
    pub resource: String,
    /// From 0 to 1. `None` if nothing bounds it.
    pub used: Option<f64>,
    pub text: String,
}

impl Gauge {
    pub fn of_room(Room { resource, allocatable, free }: &Room) -> Self {
        let free = free.clamp(0.0, allocatable.max(0.0));
        let text = format!("{} of {} free", spell(resource, free), spell(resource, *allocatable));
        Self { resource: resource.clone(), used: Some(part(allocatable - free, *allocatable)), text }
    }

    pub fn of_share(Share { resource, used, guaranteed, limit }: &Share) -> Self {
        let amount = |text: &str| {
            in_whole_units(resource, text.parse::<Quantity>().map_or(0, |it| it.amount_of(resource)).into())
        };
        let words = |text: &str| spell(resource, amount(text));
        let text = [
            Some(words(used)),
            limit.as_ref().map(|limit| format!(" of {}", words(limit))),
            Some(" used".into()),
            guaranteed.as_ref().map(|guaranteed| format!(", {} guaranteed", words(guaranteed))),
        ];
        let used = limit.as_ref().or(guaranteed.as_ref()).map(|bound| part(amount(used), amount(bound)));
        Self { resource: resource.clone(), used, text: text.into_iter().flatten().collect() }
    }
}

fn part(used: f64, all: f64) -> f64 {
    if all > 0.0 { (used / all).min(1.0) } else { 1.0 }
}

/// Cores, bytes or pieces, to one decimal.
fn spell(resource: &str, amount: f64) -> String {
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi")].map(|(power, suffix)| (2f64.powi(power), suffix));
    let (unit, suffix) = units.into_iter().find(|(unit, _)| is_bytes(resource) && amount >= *unit).unwrap_or((1.0, ""));
    format!("{}{suffix}", (amount / unit * 10.0).round() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_rounded_and_never_less_than_none() {
        let gauge = |resource: &str, allocatable, free| {
            let Gauge { used, text, .. } = Gauge::of_room(&Room { resource: resource.into(), allocatable, free });
            (used.unwrap(), text)
        };
        assert_eq!(gauge("memory", 6.0 * 2f64.powi(30), 1.5 * 2f64.powi(30)), (0.75, "1.5Gi of 6Gi free".into()));
        assert_eq!(gauge("cpu", 8.0, -2.0), (1.0, "0 of 8 free".into()));
        assert_eq!(gauge("pods", 0.0, 0.0), (1.0, "0 of 0 free".into()));
    }

    #[test]
    fn a_queues_bar_ends_at_its_limit_or_else_at_its_guarantee() {
        let gauge = |guaranteed: Option<&str>, limit: Option<&str>| {
            let (guaranteed, limit) = (guaranteed.map(Into::into), limit.map(Into::into));
            let gauge = Gauge::of_share(&Share { resource: "cpu".into(), used: "1500m".into(), guaranteed, limit });
            (gauge.used, gauge.text)
        };
        assert_eq!(gauge(Some("1"), Some("6")), (Some(0.25), "1.5 of 6 used, 1 guaranteed".into()));
        assert_eq!(gauge(Some("3"), None), (Some(0.5), "1.5 used, 3 guaranteed".into()));
        assert_eq!(gauge(None, None), (None, "1.5 used".into()));
    }
}
