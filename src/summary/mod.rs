//! What people are told of Jobs, workers and Queues, in tables and on the page. No client, clock or `async`.

mod job;
mod queue;
mod seen;
pub mod why;
mod worker;

use jiff::Timestamp;

pub use self::{
    job::{Claims, JobState, JobSummary},
    queue::{QueueSummary, Share},
    worker::WorkerSummary,
};
use crate::{observe::Labels, time::between};

/// In kubectl's manner: a second unit only while the first is small.
pub fn age(created: Timestamp, now: Timestamp) -> String {
    let seconds = between(created, now).as_secs();
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86400);
    let both = |large, unit, small, small_unit| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    };
    match (minutes, hours) {
        (..2, _) => format!("{seconds}s"),
        (..10, _) => both(minutes, 'm', seconds % 60, 's'),
        (_, ..3) => format!("{minutes}m"),
        (_, ..8) => both(hours, 'h', minutes % 60, 'm'),
        (_, ..48) => format!("{hours}h"),
        (_, ..192) => both(days, 'd', hours % 24, 'h'),
        _ => format!("{days}d"),
    }
}

fn spell(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_read_as_in_kubectl_and_are_never_negative() {
        let after = |seconds| age(Timestamp::UNIX_EPOCH, Timestamp::from_second(seconds).unwrap());
        let ages = [-5, 119, 120, 150, 3600, 11_000, 30_000, 180_000, 900_000].map(after);
        assert_eq!(ages, ["0s", "119s", "2m", "2m30s", "60m", "3h3m", "8h", "2d2h", "10d"]);
    }
}
