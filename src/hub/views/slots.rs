//! Bounds the requests that reach a worker. An open log holds two connections and their buffers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use http::StatusCode;

use super::refusal::Refusal;
use crate::observe::Name;

const MAX_STREAMS: usize = 128;
const MAX_STREAMS_PER_USER: usize = 16;
/// A tenant can make any number of service accounts.
const MAX_STREAMS_PER_NAMESPACE: usize = 48;

#[derive(Default)]
pub struct Slots(Mutex<Vec<Weak<[Name; 2]>>>);

/// It holds its user and its Job's namespace, and is free again once it is dropped.
pub type Slot = Arc<[Name; 2]>;

impl Slots {
    pub fn take(&self, user: &str, namespace: &str) -> Result<Slot, Refusal> {
        let mut taken = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        taken.retain(|slot| slot.strong_count() > 0);
        let slot = Slot::new([user.into(), namespace.into()]);
        let [own, shared] =
            [0, 1].map(|part| taken.iter().filter_map(Weak::upgrade).filter(|other| other[part] == slot[part]).count());
        let full =
            |whose| Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, format!("{whose} logs open, which is the most")));
        if own >= MAX_STREAMS_PER_USER {
            return full(format!("you have {own}"));
        }
        if shared >= MAX_STREAMS_PER_NAMESPACE {
            return full(format!("namespace {namespace} has {shared}"));
        }
        if taken.len() >= MAX_STREAMS {
            return full(format!("this replica has {MAX_STREAMS}"));
        }

        taken.push(Arc::downgrade(&slot));
        Ok(slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_user_or_namespace_can_take_all_and_a_dropped_slot_is_free() {
        let slots = Slots::default();
        let fill = |user: usize| {
            std::iter::from_fn(|| slots.take(&user.to_string(), &(user / 4).to_string()).ok()).collect::<Vec<_>>()
        };
        let mut held: Vec<_> = (0..11).map(fill).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [16, 16, 16, 0, 16, 16, 16, 0, 16, 16, 0]);
        held[0].pop();
        assert_eq!(fill(10).len(), 1);
    }
}
