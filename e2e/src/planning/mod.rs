//! Drives the real scheduler against a model of workers whose pods take time, without the rest of the hub.
//!
//! Its tests, the placement benchmark and the replay all use this one model.

mod baseline;
pub mod benchmark;
#[cfg(test)]
mod choices;
mod cluster;
mod jobs;
#[cfg(test)]
mod pod_sets;
#[cfg(test)]
mod properties;
pub mod replay;
mod world;
