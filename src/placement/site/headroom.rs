//! Every node's [`Prospect`] in a few short arrays. A full worker is ruled out without a look at its Jobs.

use fixedbitset::FixedBitSet;

use super::{
    grid::Slot,
    sketch::{Amounts, FREE, Prospect},
};

/// A further priority counts as the next lower one.
const MAX_LEVELS: usize = 8;

#[derive(Debug, Default)]
pub struct Headroom {
    free: Table,
    /// In rising order, each with the room of all Jobs below the next level.
    levels: Vec<(i64, Table)>,
}

/// For each part of [`Amounts`], by slot.
#[derive(Clone, Debug, Default)]
pub struct Table([Vec<i16>; 3]);

impl Headroom {
    pub fn set(&mut self, slot: Slot, prospect: &Prospect) {
        for level in prospect.levels() {
            if let Err(position) = self.levels.binary_search_by_key(&level, |(level, _)| *level)
                // Below the lowest, there is none to count it as.
                && (self.levels.len() < MAX_LEVELS || position == 0)
            {
                self.levels.insert(position, (level, self.below(level).clone()));
            }
        }
        if self.levels.len() > MAX_LEVELS {
            // The last table holds all room, so it can stand in for the one before.
            let excess = self.levels.drain(MAX_LEVELS..).next_back();
            excess.into_iter().for_each(|(_, table)| self.levels[MAX_LEVELS - 1].1 = table);
        }
        self.free.set(slot, prospect.below(FREE));
        for position in 0..self.levels.len() {
            let next = self.levels.get(position + 1).map_or(i64::MAX, |(level, _)| *level);
            self.levels[position].1.set(slot, prospect.below(next));
        }
    }

    /// At least the room that there is without the Jobs below a level.
    pub fn below(&self, level: i64) -> &Table {
        self.levels.iter().rfind(|(other, _)| *other < level).map_or(&self.free, |(_, table)| table)
    }
}

impl Table {
    /// Those of these nodes that may have so much.
    pub fn with<'a>(&'a self, request: Amounts, nodes: &'a FixedBitSet) -> impl Iterator<Item = Slot> {
        let (asked, part) = (request.0.map(rough), request.scarcest());
        let scarce = &self.0[part][..];
        nodes.ones().filter(move |&slot| {
            scarce.get(slot) >= Some(&asked[part]) && self.0.iter().zip(asked).all(|(all, asked)| all[slot] >= asked)
        })
    }

    /// Whether any node may have enough of what rules out the most. Many nodes are compared at once.
    pub fn has_any(&self, request: Amounts) -> bool {
        let part = request.scarcest();
        self.0[part].iter().fold(0, |most, amount| most.max(*amount)) >= rough(request.0[part])
    }

    fn set(&mut self, slot: Slot, amounts: Amounts) {
        for (all, amount) in self.0.iter_mut().zip(amounts.0) {
            all.resize(all.len().max(slot + 1), 0);
            all[slot] = rough(amount);
        }
    }
}

/// The leading bits of a float. They keep the order of amounts, but for those within a percent of each other.
fn rough(amount: i64) -> i16 {
    ((amount.max(0) as f32).to_bits() >> 16) as i16
}
