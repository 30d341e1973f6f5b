//! Tells of a dispatch or a move: in the log, the metrics and an Event.

use jiff::Timestamp;

use super::Shared;
use crate::{
    dispatch::{Cause, Notice},
    server::{Event, Subject},
};

pub fn announce(Notice { job, attempt, worker, cause }: Notice, shared: &Shared) {
    let (reason, occasion, message) = match &cause {
        None => ("Dispatched", format!("{attempt}.dispatched"), format!("Dispatched to worker {worker}")),
        Some((cause, why)) => ("Moving", format!("{attempt}.{cause:?}"), format!("Leaving worker {worker}: {why}")),
    };
    let cause = cause.map(|(cause, _)| cause);
    let is_warning = !matches!(cause, None | Some(Cause::Suspend | Cause::Edit | Cause::Drain));
    tracing::info!(job = %job.key, attempt, "{message}");
    shared.metrics.count_notice(cause);
    let time = Timestamp::now();
    shared.context.events.record(Event {
        subject: Subject::Job,
        object: job,
        occasion,
        is_warning,
        reason,
        message,
        time,
    });
}
