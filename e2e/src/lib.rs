//! A fleet of real Kubernetes control planes on loopback. Only the kubelet is a stand-in.
//!
//! The interface blocks, so that a scenario reads as a story. Requests panic if they fail.
//!
//! `simulation` and `planning` need no control plane: they drive the dispatcher and the scheduler on models.

mod browser;
mod cluster;
pub mod containers;
mod fleet;
pub mod helm;
mod image;
mod kubelet;
mod kubelet_logs;
mod lab;
mod ledger;
pub mod manifests;
pub mod objects;
mod plane;
pub mod planning;
pub mod programs;
mod prometheus;
mod ranks;
mod relay;
mod replica;
pub mod simulation;
mod terminal;
mod views;
mod wait;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

pub use self::{
    browser::{Browser, http},
    cluster::{Cluster, kubeconfig_for, user_with},
    fleet::Fleet,
    image::Image,
    kubelet::{SLOW_EXIT, SLOW_IMAGE},
    kubelet_logs::KubeletLogs,
    lab::{Lab, free_port, output},
    ledger::{Ledger, Run},
    prometheus::Prometheus,
    ranks::{median, quantile},
    relay::{Relay, Traffic},
    replica::Replica,
    terminal::{Running, Terminal},
    views::API_SERVICE,
    wait::{until, within},
};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("an async runtime"));

/// A file of the repository.
pub fn repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}
