//! Bounds the requests that reach a worker. An open log holds two connections and their buffers.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use http::StatusCode;

use super::refusal::Refusal;

const MAX_STREAMS: usize = 128;
const MAX_STREAMS_PER_USER: usize = 16;

#[derive(Default)]
pub struct Slots(Mutex<Vec<Weak<str>>>);

/// It holds its user's name, and is free again once it is dropped.
pub type Slot = Arc<str>;

impl Slots {
    pub fn take(&self, user: &str) -> Result<Slot, Refusal> {
        let mut taken = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        taken.retain(|slot| slot.strong_count() > 0);
        let own = taken.iter().filter_map(Weak::upgrade).filter(|holder| **holder == *user).count();
        let full =
            |whose| Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, format!("{whose} logs open, which is the most")));
        if own >= MAX_STREAMS_PER_USER {
            return full(format!("you have {own}"));
        }
        if taken.len() >= MAX_STREAMS {
            return full(format!("this replica has {MAX_STREAMS}"));
        }
        let slot = Slot::from(user);
        taken.push(Arc::downgrade(&slot));
        Ok(slot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_cannot_take_all_and_a_dropped_slot_is_free() {
        let slots = Slots::default();
        let fill = |user: usize| std::iter::from_fn(|| slots.take(&user.to_string()).ok()).collect::<Vec<_>>();
        let mut held: Vec<_> = (0..10).map(fill).collect();
        assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [16, 16, 16, 16, 16, 16, 16, 16, 0, 0]);
        held[0].pop();
        assert_eq!(fill(9).len(), 1);
    }
}
