//! What a pod's containers add up to, as the scheduler counts it.

use serde::Deserialize;

use crate::{
    observe::Name,
    placement::{Quantity, Resources, resources::Quantities},
};

/// The fields of a pod spec that decide its request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodResources {
    pub containers: Vec<Requirements>,
    /// Each with whether it is a sidecar.
    pub init_containers: Vec<(Requirements, bool)>,
    pub pod_level: Requirements,
    pub overhead: Quantities,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Quantities,
    pub limits: Quantities,
}

impl Requirements {
    /// The API server fills missing requests from limits on Pods, but not on templates.
    pub fn request_of(&self, resource: &str) -> Option<Quantity> {
        self.requests.get(resource).or(self.limits.get(resource)).copied()
    }

    fn all_requests(&self) -> impl Iterator<Item = (&Name, &Quantity)> {
        self.requests.iter().chain(self.limits.iter().filter(|(name, _)| !self.requests.contains_key(*name)))
    }

    /// Adds what it leaves open. A limit of its own goes before a default request.
    pub fn fill(&mut self, defaults: &Self) {
        self.requests = defaults.requests.iter().chain(self.all_requests()).map(|(k, v)| (k.clone(), *v)).collect();
        self.limits = defaults.limits.iter().chain(&self.limits).map(|(k, v)| (k.clone(), *v)).collect();
    }
}

impl PodResources {
    /// What the scheduler counts for one such pod, its `pods` slot included.
    pub fn request(&self) -> Resources {
        let mut total = self.sum(Requirements::all_requests);
        for (name, limit) in &self.pod_level.limits {
            // Huge pages cannot be overcommitted, so their pod-level limit is always the request.
            if !total.contains_key(name) || name.starts_with("hugepages-") {
                total.insert(name.clone(), *limit);
            }
        }
        total.extend(self.pod_level.requests.clone());
        add(&mut total, self.overhead.iter());
        total.insert("pods".into(), Quantity::ONE);
        total.into()
    }

    /// What a ResourceQuota counts as its limits.
    pub fn limits(&self) -> Resources {
        let mut total = self.sum(|container| container.limits.iter());
        total.extend(self.pod_level.limits.clone());
        let overhead: Vec<_> = self.overhead.iter().filter(|(name, _)| total.contains_key(*name)).collect();
        add(&mut total, overhead.into_iter());
        total.into()
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Requirements> {
        self.containers.iter().chain(self.init_containers.iter().map(|(container, _)| container))
    }

    pub fn fill(&mut self, defaults: &Requirements) {
        let inits = self.init_containers.iter_mut().map(|(container, _)| container);
        self.containers.iter_mut().chain(inits).for_each(|container| container.fill(defaults));
    }

    pub fn is_best_effort(&self) -> bool {
        let mut asked = self.all_containers().chain([&self.pod_level]).flat_map(|each| [&each.requests, &each.limits]);
        !asked.any(|each| ["cpu", "memory"].iter().any(|name| each.get(*name) > Some(&Quantity::default())))
    }

    /// The larger of the running containers and the largest init step.
    fn sum<'a, I>(&'a self, part: impl Fn(&'a Requirements) -> I) -> Quantities
    where
        I: Iterator<Item = (&'a Name, &'a Quantity)>,
    {
        let (mut running, mut peak) = (Quantities::new(), Quantities::new());
        for (init, is_sidecar) in &self.init_containers {
            if *is_sidecar {
                add(&mut running, part(init));
            } else {
                let mut step = running.clone();
                add(&mut step, part(init));
                raise(&mut peak, step);
            }
        }
        self.containers.iter().for_each(|container| add(&mut running, part(container)));
        raise(&mut running, peak);
        running
    }
}

fn add<'a>(total: &mut Quantities, more: impl Iterator<Item = (&'a Name, &'a Quantity)>) {
    for (name, quantity) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.plus(*quantity);
    }
}

fn raise(peak: &mut Quantities, other: Quantities) {
    for (name, quantity) in other {
        let highest = peak.entry(name).or_default();
        *highest = quantity.max(*highest);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::placement::PodSpec;

    fn request(spec: Value) -> Resources {
        serde_json::from_value::<PodSpec>(spec).unwrap().resources().request()
    }

    fn cpu(amount: &str) -> Value {
        json!({"resources": {"requests": {"cpu": amount}}})
    }

    fn sidecar(amount: &str) -> Value {
        json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}})
    }

    #[test]
    fn a_pod_without_requests_takes_a_slot() {
        assert_eq!(
            request(json!({"containers": [{}]})).iter().collect::<Vec<_>>(),
            [(&crate::placement::ResourceName::new("pods"), 1)]
        );
    }

    #[test]
    fn limits_stand_in_for_missing_requests() {
        let resources = json!({"requests": {"cpu": "1"}, "limits": {"cpu": "4", "nvidia.com/gpu": "2"}});
        let request = request(json!({"containers": [{"resources": resources}]}));
        assert_eq!((request.get("cpu"), request.get("nvidia.com/gpu")), (1000, 2));
    }

    #[test]
    fn an_init_step_runs_beside_the_sidecars_before_it() {
        let with = |inits: Value| request(json!({"containers": [cpu("1")], "initContainers": inits})).get("cpu");
        assert_eq!(with(json!([sidecar("2")])), 3000);
        assert_eq!(with(json!([sidecar("2"), cpu("4")])), 6000);
        assert_eq!(with(json!([cpu("4"), sidecar("2")])), 4000);
    }

    #[test]
    fn pod_level_requests_override_and_overhead_adds() {
        let resources = json!({"requests": {"cpu": "3"}, "limits": {"memory": "1Ki"}});
        let request = request(json!({"containers": [cpu("1")], "resources": resources, "overhead": {"cpu": "250m"}}));
        assert_eq!((request.get("cpu"), request.get("memory")), (3250, 1024));
    }
}
