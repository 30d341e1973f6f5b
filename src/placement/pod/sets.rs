//! The kinds of pod of a workload that has several, such as a head and its workers.

use std::cmp::Reverse;

use internment::ArcIntern;

use super::Template;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSet {
    pub template: ArcIntern<Template>,
    pub pods: u32,
}

/// The sets that must fit on one worker beside a workload's lead set, the hardest to place first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Companions(Option<ArcIntern<Vec<PodSet>>>);

impl PodSet {
    /// Merges equal templates, drops empty sets (unless all are empty: then the first leads with 0 pods), and picks
    /// the set that is hardest to place. `None` for no sets.
    pub fn lead(sets: Vec<Self>) -> Option<(Self, Companions)> {
        let (first, mut merged) = (sets.first()?.clone(), Vec::<Self>::new());
        for set in sets.into_iter().filter(|set| set.pods > 0) {
            match merged.iter_mut().find(|known| known.template == set.template) {
                Some(known) => known.pods = known.pods.saturating_add(set.pods),
                None => merged.push(set),
            }
        }
        merged.sort_by_key(|set| Reverse(set.difficulty()));
        let lead = if merged.is_empty() { first } else { merged.remove(0) };
        Some((lead, Companions((!merged.is_empty()).then(|| merged.into()))))
    }

    /// The number of pods is no part of it, so that scaling a set does not change the order.
    fn difficulty(&self) -> [i64; 3] {
        let request = self.template.request();
        [request.device().map_or(0, |(_, amount)| amount), request.get("cpu"), request.get("memory")]
    }
}

impl Companions {
    pub fn iter(&self) -> impl Iterator<Item = &PodSet> {
        self.0.as_deref().map_or(&[][..], Vec::as_slice).iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{observe::Labels, placement::PodSpec};

    fn set(resource: &str, pods: u32) -> PodSet {
        let spec = json!({"containers": [{"resources": {"limits": {resource: "2"}}}]});
        let template = serde_json::from_value::<PodSpec>(spec).unwrap().into_template(&"team".into(), &Labels::new());
        PodSet { template, pods }
    }

    fn led(sets: Vec<PodSet>) -> Vec<PodSet> {
        let (lead, companions) = PodSet::lead(sets).unwrap();
        [&lead].into_iter().chain(companions.iter()).cloned().collect()
    }

    #[test]
    fn equal_sets_merge_empty_ones_go_and_the_hardest_leads() {
        let sets = vec![set("cpu", 1), set("memory", 0), set("a/gpu", 3), set("a/gpu", 5)];
        assert_eq!(led(sets), [set("a/gpu", 8), set("cpu", 1)]);
        assert_eq!(led(vec![set("cpu", 0), set("a/gpu", 0)]), [set("cpu", 0)]);
        assert_eq!(PodSet::lead(Vec::new()), None);
        assert_eq!(size_of::<Companions>(), size_of::<usize>());
    }
}
