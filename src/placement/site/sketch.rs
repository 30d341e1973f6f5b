//! A rough and quick test of whether a pod can fit on a node. It rules out most waiting groups when room is freed.

use super::{
    grid::{Resident, Slot},
    room::{Room, Tier},
    tenant::Role,
};
use crate::placement::{Resources, resources::is_device};

/// CPU, memory, and all devices together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sketch([i64; 3]);

/// The most that one node can offer to each priority.
pub struct Prospect {
    free: Sketch,
    /// With the room of all Jobs up to each priority, in rising order.
    steps: Vec<(i64, Sketch)>,
}

impl Sketch {
    pub fn of(request: &Resources) -> Self {
        let mut sketch = Self::default();
        request.iter().for_each(|(name, amount)| sketch.add(name, amount));
        sketch
    }

    fn add(&mut self, resource: &str, amount: i64) {
        let (part, amount) = match resource {
            "cpu" => (0, amount),
            "memory" => (1, amount),
            // A lack of one device takes nothing from another.
            _ if is_device(resource) => (2, amount.max(0)),
            _ => return,
        };
        self.0[part] = self.0[part].saturating_add(amount);
    }
}

impl Prospect {
    pub fn new(room: &Room, slot: Slot) -> Self {
        let (grid, mut free) = (room.grid(Tier::Nodes), Sketch::default());
        grid.columns().iter().for_each(|column| free.add(&column.name, column.free.get(slot).copied().unwrap_or(0)));
        let level = |resident: &Resident| {
            let tenant = &room.tenants[resident.tenant?];
            let yields = tenant.promise.as_ref().filter(|promise| promise.role != Role::Fixed);
            if tenant.is_departing() { Some(i64::MIN) } else { yields.map(|promise| promise.priority.into()) }
        };
        let mut movable: Vec<_> = grid.residents(slot).iter().filter_map(|each| Some((level(each)?, each))).collect();
        movable.sort_by_key(|(level, _)| *level);
        let steps = movable.into_iter().scan(free, |sum, (level, resident)| {
            let amounts = resident.pod.request.iter();
            amounts.for_each(|(name, amount)| sum.add(name, amount.saturating_mul(resident.pods.into())));
            Some((level, *sum))
        });
        Self { free, steps: steps.collect() }
    }

    /// Whether such a pod may fit, if it can displace the Jobs below a priority.
    pub fn may_fit(&self, pod: &Sketch, priority: i64) -> bool {
        let step = self.steps.iter().take_while(|(other, _)| *other < priority).last();
        let most = step.map_or(&self.free, |(_, most)| most);
        pod.0.iter().zip(most.0).all(|(asked, most)| *asked <= most.max(0))
    }
}
