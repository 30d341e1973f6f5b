//! Benchmarks of a build as a black box, and what they read of its process.

pub mod commands;
pub mod dispatch;
mod driver;
mod lists;
mod rig;
pub mod scale;
pub mod views;
mod workload;

use std::fs;

use anyhow::{Context, Result};
use sandbox::Cluster;
use serde_json::Value;

/// Linux shows times in `/proc` in these units on every machine.
const TICKS_PER_SECOND: f64 = 100.0;

/// A field of the process's status, in MiB.
fn memory(process: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("the process has ended")?;
    Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1024.0)
}

/// In user and system mode, since the process began.
fn cpu_seconds(process: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("a process's name")?;
    after_name.split_whitespace().skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()? / TICKS_PER_SECOND)).sum()
}

/// The administrator's kubeconfig, without the relay, which would slow one side only.
fn direct(cluster: &Cluster) -> Result<Value> {
    Ok(serde_json::from_str(&fs::read_to_string(&cluster.kubeconfig_file)?)?)
}

fn load_average() -> Result<String> {
    Ok(fs::read_to_string("/proc/loadavg")?.split(' ').next().unwrap_or_default().into())
}
