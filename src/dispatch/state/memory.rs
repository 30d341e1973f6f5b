//! What we know of a Job beyond what the clusters store. Losing it costs requests, never safety.

use jiff::Timestamp;

use super::queues::Tally;
use crate::{
    dispatch::model::mirror::Mirror,
    observe::{Key, Name, Uid},
    placement::{Grant, Terms, Ticket},
};

#[derive(Debug)]
pub struct Memory {
    pub ticket: Ticket,
    pub terms: Terms,
    /// The room that was chosen, until the record names it.
    pub assigned: Option<Box<Grant>>,
    /// When room was last chosen, until the mirror is runnable.
    pub chosen: Option<Timestamp>,
    /// Its terms have changed since it was last decided. `assigned` counts only while its record is on the way.
    pub has_new_terms: bool,
    /// What it adds to its Queue's figures.
    pub counted: Option<(Name, Tally)>,
    /// The hub refused a status for this version of the Job.
    pub is_refused: bool,
    pub attempt: AttemptMemory,
}

/// Starts blank with each attempt.
#[derive(Debug, Default)]
pub struct AttemptMemory {
    /// We wrote the record ourselves, and no create of ours can have taken effect since.
    pub is_unsent: bool,
    /// The mirror as it was when it vanished. Its last counters may not be on the hub yet.
    pub departed: Option<Box<Mirror>>,
    pub inspection: Option<Inspection>,
    pub trouble: Option<Trouble>,
    pub had_bound_pod: bool,
    /// When one of the Job's pods last came, went or was bound; before that, when we learned of the attempt.
    pub pods_changed: Timestamp,
    /// When we saw the oldest change of the mirror's status that is not on its way to the hub.
    pub news: Option<Timestamp>,
    /// The Event for this dispatch has been sent.
    pub is_announced: bool,
    /// How many pods the scheduler lets it run, if that has changed since the attempt began.
    pub width: Option<u32>,
    /// The Job that it has to make room for.
    pub preempted_by: Option<Key>,
    /// An edit of the workload is on its way to the mirror.
    pub is_editing: bool,
    pub refused_status: Option<Box<RefusedStatus>>,
}

/// A mirror's status that is not valid for the hub's CRD.
#[derive(Debug)]
pub struct RefusedStatus {
    pub digest: u64,
    pub why: String,
    /// It is tried again then, since the CRD may have been upgraded.
    pub until: Timestamp,
}

/// What a fresh read of the worker found.
#[derive(Debug)]
pub struct Inspection {
    /// The mirror that the record named before the read. Of one recorded later, the read says nothing.
    pub recorded: Option<Uid>,
    /// The UID of the Job that has our name.
    pub occupant: Option<Uid>,
    pub unfinished_pods: usize,
}

/// Why our last request to the worker failed.
#[derive(Debug)]
pub struct Trouble {
    pub message: String,
    pub is_refusal: bool,
}

impl Memory {
    pub fn queue(&self) -> Option<Name> {
        self.terms.payer.queue().map(|queue| queue.name.clone())
    }
}

impl Trouble {
    pub fn new(message: &str, is_refusal: bool) -> Self {
        Self { message: message.into(), is_refusal }
    }
}

impl AttemptMemory {
    pub fn new(now: Timestamp) -> Self {
        Self { pods_changed: now, ..Self::default() }
    }
}
