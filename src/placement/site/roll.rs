//! Tells which of a workload's sets its bound pods belong to. Pods carry only their workload's UID.

use super::{
    grid::{Grid, Resident, Stay, TenantId},
    probe::Seats,
    tenant::PromisedSet,
};
use crate::placement::Resources;

/// How many pods of each set are not bound yet. A pod counts for the set that it is most like and that still lacks one.
pub fn unbound(grid: &Grid, id: TenantId, bound: &Seats, sets: &[PromisedSet]) -> Vec<u32> {
    let is_own = |resident: &&Resident| resident.tenant == Some(id) && resident.stay == Stay::Bound;
    let on_node = |&(slot, _)| grid.residents(slot).iter().filter(is_own).map(move |resident| (slot, resident));
    let residents: Vec<_> = bound.iter().flat_map(on_node).collect();
    let mut matches = Vec::new();
    for (set, PromisedSet { shape, .. }) in sets.iter().enumerate() {
        let filter = grid.filter(&shape.rules);
        for (position, (slot, resident)) in residents.iter().enumerate() {
            // Sets can differ in their node rules alone. A node may also have changed since, so these only break ties.
            let is_astray = !filter.admitted.contains(*slot);
            let excess = excess(&resident.pod.request, &shape.pod.request);
            matches.extend(excess.map(|excess| (excess, is_astray, set, position)));
        }
    }
    matches.sort_unstable();
    let mut unbound: Vec<_> = sets.iter().map(|set| set.pods).collect();
    let mut uncounted: Vec<_> = residents.iter().map(|(_, resident)| resident.pods).collect();
    for (_, _, set, position) in matches {
        let pods = unbound[set].min(uncounted[position]);
        unbound[set] -= pods;
        uncounted[position] -= pods;
    }
    unbound
}

/// The thousandths of each of a pod's requests that a webhook would have had to add. `None` if it asks for less.
fn excess(pod: &Resources, set: &Resources) -> Option<u128> {
    let added = |(name, amount): (_, i64)| 1000 * u128::from(amount.abs_diff(set.get(name)));
    let parts = pod.iter().map(|each| added(each).div_ceil(each.1.unsigned_abs().into()));
    set.iter().all(|(name, amount)| pod.get(name) >= amount).then(|| parts.sum())
}
