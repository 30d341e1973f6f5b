//! What a pod asks for: from its spec to the values that fit is decided on.

mod footprint;
mod request;
mod rules;
mod sets;
mod size;
mod template;

pub use self::{
    footprint::{Footprint, GENERATED_LABELS, Scope},
    request::{PodResources, Requirements},
    rules::{NodeRules, Obstacle, Toleration},
    sets::{Companions, PodSet},
    size::Size,
    template::{PodSpec, Runtime, Shape, Template},
};
