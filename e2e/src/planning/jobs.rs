//! Builds the model's Jobs, Queues and nodes.

use std::time::Duration;

use jobferry::{
    api::names,
    observe::{Labels, Meta},
    placement::{Payer, PodSpec, QueueRules, Terms, Wishes},
};
use serde_json::{Value, json};

use crate::objects::{GPU, merged, node};

pub const FOREVER: Duration = Duration::from_hours(1_000_000);

/// A Job whose pods all run at once if they can, and each for the same time.
#[derive(Clone, Debug)]
pub struct Spec {
    pub terms: Terms,
    pub pods: u32,
    pub duration: Duration,
}

impl Spec {
    /// One endless pod with these fields, in the namespace `team`.
    pub fn new(pod: Value, annotations: Value) -> Self {
        let meta = Meta::of(&json!({"metadata": {"annotations": annotations}}).to_string()).expect("metadata");
        let pod: PodSpec = serde_json::from_value(pod).expect("a pod's spec");
        let template = pod.into_template(&"team".into(), &Labels::from([("app".into(), "a".into())]));
        let wishes = Wishes::read(&meta, &template, false);
        let (payer, companions) = (Payer::Namespace("team".into()), <_>::default());
        let terms = Terms { payer, priority: 0, may_preempt: true, template, companions, wishes };
        Self { terms, pods: 1, duration: FOREVER }
    }

    pub fn gpus(count: u32) -> Self {
        Self::new(gpu_pod(count), json!({}))
    }

    pub fn gang(pods: u32, gpus: u32) -> Self {
        Self::new(gpu_pod(gpus), json!({names::ALL_AT_ONCE: "true"})).times(pods)
    }

    /// One workload with the pods of all these. It ends as a whole.
    #[cfg(test)]
    pub fn sets(specs: impl IntoIterator<Item = Self>) -> Self {
        use jobferry::placement::PodSet;
        let sets = specs.into_iter().map(|spec| PodSet { template: spec.terms.template, pods: spec.pods });
        let (PodSet { template, pods }, companions) = PodSet::lead(sets.collect()).expect("a set");
        let gang = Self::gang(pods, 0);
        Self { terms: Terms { template, companions, ..gang.terms }, ..gang }
    }

    pub fn times(self, pods: u32) -> Self {
        Self { pods, ..self }
    }

    pub fn lasting(self, seconds: u64) -> Self {
        Self { duration: Duration::from_secs(seconds), ..self }
    }

    pub fn priority(mut self, priority: i32) -> Self {
        self.terms.priority = priority;
        self
    }

    pub fn paid_by(mut self, payer: &Payer) -> Self {
        self.terms.payer = payer.clone();
        self
    }

    pub fn gpus_each(&self) -> i64 {
        self.terms.template.request().get(GPU)
    }
}

pub fn asking(limits: Value) -> Value {
    json!({"containers": [{"resources": {"limits": limits}}]})
}

/// With the CPUs and memory that usually go with so many GPUs.
pub fn gpu_pod(gpus: u32) -> Value {
    asking(json!({GPU: gpus.to_string(), "cpu": (6 * gpus).to_string(), "memory": format!("{}Gi", 48 * gpus)}))
}

pub fn gpu_node(name: &str, gpus: u32) -> Value {
    let (cpu, memory) = ((8 * gpus.max(1)).to_string(), format!("{}Gi", 64 * gpus.max(1)));
    node(name, json!({GPU: gpus.to_string(), "cpu": cpu, "memory": memory}))
}

pub fn queue(name: &str, spec: Value) -> Payer {
    let spec = serde_json::from_value(merged(json!({"namespaceSelector": {}}), spec)).expect("a Queue's spec");
    Payer::Queue(QueueRules::new(&name.into(), &spec))
}
