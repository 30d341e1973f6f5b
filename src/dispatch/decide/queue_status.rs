//! The status of a `Queue`.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::Decision;
use crate::{
    api::{ObjectCondition, QueueStatus},
    dispatch::{
        model::{queue::Queue, step::Step},
        state::Queues,
    },
    observe::Name,
    placement::{Totals, spell},
    time::after,
};

/// Its figures change with every Job, so they are written at most this often.
const INTERVAL: Duration = Duration::from_secs(1);
const MAX_NAMED_NAMESPACES: usize = 10;

pub fn decide(queue: &Queue, queues: &Queues, used: &Totals, now: Timestamp) -> Decision {
    let name = &queue.id.key.name;
    if let Some(due) = queues.status_written.get(name).map(|last| after(*last, INTERVAL)).filter(|due| now < *due) {
        return Decision::default().wake_by(Some(due));
    }
    let (tally, rules) = (queues.tallies.get(name).copied().unwrap_or_default(), &queue.rules);
    let bounded: BTreeSet<&str> = rules.guaranteed.names().chain(rules.limit.names()).map(|name| &**name).collect();
    let in_use: BTreeSet<&str> = used.iter().map(|(name, _)| &**name).collect();
    // A merge patch keeps the keys that it leaves out, so those that were shown stay, at zero.
    let listed = in_use.union(&bounded).copied().chain(queue.status.used.keys().map(String::as_str));
    let figure = |resource: &str| {
        let limit = rules.limit.get(resource).map(|limit| format!("/{}", spell(resource, limit.into())));
        format!("{resource}={}{}", spell(resource, used.get(resource)), limit.unwrap_or_default())
    };
    let summary = if bounded.is_empty() { &in_use } else { &bounded }.iter().map(|resource| figure(resource));
    let status = QueueStatus {
        conditions: vec![overlap(queue, queues, now)],
        used: listed.map(|resource| (resource.into(), spell(resource, used.get(resource)))).collect(),
        summary: summary.collect::<Vec<_>>().join(","),
        running: tally.running,
        waiting: tally.waiting,
        namespaces: queues.selecting.values().filter(|names| names.first() == Some(name)).count() as i64,
    };
    (status != queue.status).then(|| Step::WriteQueueStatus(queue.id.clone(), status.into())).into()
}

fn overlap(queue: &Queue, queues: &Queues, now: Timestamp) -> ObjectCondition {
    let shared = queues.selecting.iter().filter(|(_, names)| names.len() > 1 && names.contains(&queue.id.key.name));
    let sentence = |(namespace, names): (&Name, &Vec<Name>)| {
        format!("Namespace {namespace} is selected by {}, and belongs to {}.", names.join(" and "), names[0])
    };
    let sentences: Vec<_> = shared.take(MAX_NAMED_NAMESPACES).map(sentence).collect();
    let (status, reason, message) = match sentences.is_empty() {
        true => ("False", "NoOverlap", "No other Queue selects its namespaces.".into()),
        false => ("True", "SharedNamespace", sentences.join(" ")),
    };
    ObjectCondition {
        kind: "Overlap".into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: queue.generation,
        last_transition_time: ObjectCondition::since(&queue.status.conditions, status, now),
    }
}
