//! Runs Helm on our chart.

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use jobferry::api::names;

use crate::{Cluster, lab::output, programs, repository};

const VERSION: &str = "4.2.0";
const RELEASE: &str = "jobferry";

/// What the chart renders without a cluster.
pub fn template(flags: &[&str]) -> Result<String> {
    output(helm()?.args(["template", RELEASE]).arg(repository("manifests/chart")).args(flags))
}

/// Installs the chart, or upgrades it.
pub fn install(cluster: &Cluster, flags: &[&str]) -> Result<String> {
    let install = ["upgrade", "--install", "--create-namespace", RELEASE];
    output(helm_for(cluster)?.args(install).arg(repository("manifests/chart")).args(flags))
}

/// It returns once the chart's hooks have run.
pub fn uninstall(cluster: &Cluster) -> Result<String> {
    output(helm_for(cluster)?.args(["uninstall", RELEASE, "--timeout=1m"]))
}

fn helm_for(cluster: &Cluster) -> Result<Command> {
    let mut helm = helm()?;
    helm.env("HOME", &cluster.lab.folder).env("KUBECONFIG", &cluster.kubeconfig_file);
    Ok(helm)
}

pub(crate) fn program() -> Result<PathBuf> {
    Ok(programs::install(&format!("helm-{VERSION}"), &[&format!("kubernetes-helm={VERSION}")])?.join("helm"))
}

fn helm() -> Result<Command> {
    let mut helm = Command::new(program()?);
    helm.env_clear().env("HOME", repository("target/helm-home")).args(["--namespace", names::NAMESPACE]);
    Ok(helm)
}
