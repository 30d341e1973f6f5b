//! A `Queue` as the dispatcher sees it.

use internment::ArcIntern;

use crate::{
    api::{QueueSpec, QueueStatus, Selector},
    observe::{Custom, Decoded, Id, objects},
    placement::QueueRules,
};

#[derive(Clone, Debug)]
pub struct Queue {
    pub id: Id,
    pub generation: i64,
    pub namespaces: Selector,
    pub rules: ArcIntern<QueueRules>,
    pub status: QueueStatus,
}
objects!(Queue);

impl Queue {
    pub fn decode(json: &str) -> Decoded<Box<Self>> {
        let Custom::<QueueSpec, QueueStatus> { metadata: meta, spec, status } = serde_json::from_str(json)?;
        let rules = QueueRules::new(&meta.name, &spec);
        Ok(Self { id: meta.id(), generation: meta.generation, namespaces: spec.namespace_selector, rules, status }
            .into())
    }
}
