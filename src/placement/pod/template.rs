//! A pod spec, and the shape that a Job's pods get from it.
//!
//! Many Jobs and pods are alike, so these values are interned: shared, and compared by address.

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

use super::{
    Footprint, GENERATED_LABELS, NodeRules, PodResources, Requirements, Scope, Size, Toleration, footprint::PodTerm,
    rules::Term,
};
use crate::{
    digest::fnv,
    observe::{Labels, Name, PackedLabels},
    placement::{Resources, resources::Quantities},
};

/// Pods of equal shape fit on the same nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rules: ArcIntern<NodeRules>,
    pub pod: ArcIntern<Footprint>,
}

/// A Job's pod template, before a worker's policies add to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Template {
    pub shape: Shape,
    pub resources: PodResources,
    pub runtime_class: Option<Name>,
    pub never_preempts: bool,
}

/// What a RuntimeClass adds to a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runtime {
    pub overhead: Quantities,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

/// The fields of a pod spec that decide where it can run.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Quantities,
    pub node_name: Option<Name>,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<Toleration>,

    host_network: bool,
    pub subdomain: String,
    runtime_class_name: Option<Name>,
    priority_class_name: Option<Name>,
    preemption_policy: String,
    active_deadline_seconds: Option<i64>,
}

impl PodSpec {
    pub fn resources(&self) -> PodResources {
        PodResources {
            containers: self.containers.iter().map(|each| each.resources.clone()).collect(),
            init_containers: self.init_containers.iter().map(|c| (c.resources.clone(), c.is_sidecar())).collect(),
            pod_level: self.resources.clone(),
            overhead: self.overhead.clone(),
        }
    }

    /// The footprint of a pod that exists.
    pub fn footprint(&self, namespace: &Name, labels: &Labels) -> ArcIntern<Footprint> {
        // These differ between the pods of one owner, which could then share nothing.
        let is_shared = |key: &str| !key.ends_with("-index") && key != "statefulset.kubernetes.io/pod-name";
        let packed = PackedLabels::new(labels, is_shared);
        Footprint { labels: packed, ..self.unlabelled(namespace, labels, &self.resources()) }.into()
    }

    pub fn into_template(self, namespace: &Name, labels: &Labels) -> ArcIntern<Template> {
        let resources = self.resources();
        let mut pod = self.unlabelled(namespace, labels, &resources);
        // Labels often name the one run, and would give each waiting Job a group of its own.
        if !pod.avoids.is_empty() {
            let is_kept = |key: &str| !GENERATED_LABELS.contains(&key) || pod.avoids.iter().any(|term| term.reads(key));
            pod.labels = PackedLabels::new(labels, is_kept);
        }
        let rules = NodeRules {
            node_name: self.node_name,
            node_selector: self.node_selector,
            affinity: self.affinity.node_affinity.required.map(|required| required.node_selector_terms),
            tolerations: self.tolerations,
        };
        ArcIntern::new(Template {
            shape: Shape { rules: rules.into(), pod: pod.into() },
            resources,
            runtime_class: self.runtime_class_name.filter(|name| !name.is_empty()),
            never_preempts: self.preemption_policy == "Never",
        })
    }

    fn unlabelled(&self, namespace: &Name, labels: &Labels, resources: &PodResources) -> Footprint {
        let running = self.containers.iter().chain(self.init_containers.iter().filter(|init| init.is_sidecar()));
        let ports = running.flat_map(|container| &container.ports);
        // On the host's network, the API server fills in host ports on Pods, but not on templates.
        let on_host = |port: &Port| if self.host_network { port.container_port } else { port.host_port };
        let terms = self.affinity.pod_anti_affinity.required.iter().flatten();
        Footprint {
            namespace: namespace.clone(),
            request: resources.request(),
            limits: resources.limits(),
            scope: Scope {
                has_deadline: self.active_deadline_seconds.is_some(),
                is_best_effort: resources.is_best_effort(),
                priority_class: self.priority_class_name.clone().filter(|name| !name.is_empty()),
            },
            host_ports: ports.map(|port| (on_host(port), port.protocol.clone())).filter(|port| port.0 > 0).collect(),
            labels: PackedLabels::default(),
            avoids: terms.filter_map(|term| term.for_pod(labels)).collect(),
        }
    }
}

impl Template {
    pub fn request(&self) -> &Resources {
        &self.shape.pod.request
    }

    pub fn namespace(&self) -> &Name {
        &self.shape.pod.namespace
    }

    pub fn priority_class(&self) -> Option<&Name> {
        self.shape.pod.scope.priority_class.as_ref()
    }

    pub fn resized(template: &ArcIntern<Self>, size: &Size) -> ArcIntern<Self> {
        if size.is_empty() {
            return template.clone();
        }
        let mut resized = Self::clone(template);
        size.apply(&mut resized.resources);
        resized.recount(template.priority_class());
        resized.into()
    }

    /// The same, but for its request.
    pub fn asking(&self, request: Resources) -> ArcIntern<Self> {
        let pod = Footprint { request, ..Footprint::clone(&self.shape.pod) };
        Self { shape: Shape { rules: self.shape.rules.clone(), pod: pod.into() }, ..self.clone() }.into()
    }

    /// As a worker's admission completes it. `None` if its selector and the RuntimeClass's conflict.
    pub fn admitted(&self, defaults: &Requirements, runtime: &Runtime, priority_class: Option<&Name>) -> Option<Self> {
        let (mut admitted, mut rules) = (self.clone(), NodeRules::clone(&self.shape.rules));
        for (key, value) in &runtime.node_selector {
            (rules.node_selector.entry(key.clone()).or_insert(value.clone()) == value).then_some(())?;
        }
        rules.tolerations.extend(runtime.tolerations.clone());
        admitted.shape.rules = rules.into();
        admitted.resources.fill(defaults);
        admitted.resources.overhead.extend(runtime.overhead.clone());
        admitted.recount(priority_class);
        Some(admitted)
    }

    fn recount(&mut self, priority_class: Option<&Name>) {
        let mut pod = Footprint::clone(&self.shape.pod);
        (pod.request, pod.limits) = (self.resources.request(), self.resources.limits());
        pod.scope.is_best_effort = self.resources.is_best_effort();
        pod.scope.priority_class = priority_class.cloned();
        self.shape.pod = pod.into();
    }

    /// Stored in placement records, to notice a template that was edited while we were away.
    pub fn digest(&self) -> u32 {
        #[derive(Serialize)]
        struct Editable<'a> {
            request: &'a Resources,
            #[serde(flatten)]
            rules: &'a NodeRules,
        }
        let editable = Editable { request: self.request(), rules: &self.shape.rules };
        fnv(&[&serde_json::to_vec(&editable).unwrap_or_default()]) as u32
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: String,
    ports: Vec<Port>,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    container_port: u16,
    host_port: u16,
    protocol: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Required<NodeTerms>,
    pod_anti_affinity: Required<Vec<PodTerm>>,
}

#[derive(Debug, Default, Deserialize)]
struct Required<T> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeTerms {
    node_selector_terms: Vec<Term>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records hold this digest. If it changed, an edit after an upgrade would move the Job.
    #[test]
    fn the_digest_is_stable() {
        let spec = r#"{"nodeSelector": {"a": "b"}, "containers": [{"resources": {"limits": {"cpu": "2"}}}]}"#;
        let template = serde_json::from_str::<PodSpec>(spec).unwrap().into_template(&"team".into(), &Labels::new());
        assert_eq!(template.digest(), 3_313_786_804);
    }
}
