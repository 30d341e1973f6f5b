//! How commands and servers find their cluster.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use kube::{
    Config,
    config::{Kubeconfig, KubeconfigError},
};

use crate::client::Api;

#[derive(clap::Args, Clone)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in it [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterArgs {
    /// As kubectl does: a kubeconfig comes first, and then the pod's own cluster.
    pub fn config(&self) -> Result<Config> {
        let config = from_file(self.kubeconfig.as_deref(), self.context.as_deref());
        match (&self.kubeconfig, &self.context, std::env::var_os("KUBECONFIG")) {
            (None, None, None) => config.or_else(|error| Config::incluster().map_err(|_| error)),
            _ => config,
        }
    }

    pub fn connect(&self) -> Result<(Api, Config)> {
        let config = self.config()?;
        Ok((Api::for_command(config.clone()).context("cannot use the kubeconfig")?, config))
    }
}

/// A server prefers the pod's own cluster to a kubeconfig that nobody named.
pub fn server_config(kubeconfig: Option<&Path>) -> Result<Config> {
    match (kubeconfig, Config::incluster()) {
        (None, Ok(config)) => Ok(config),
        _ => from_file(kubeconfig, None),
    }
}

pub fn read(path: Option<&Path>) -> Result<Kubeconfig> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(explain)
}

fn from_file(path: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let mut file = read(path)?;
    if let Some(context) = context {
        let known: Vec<_> = file.contexts.iter().map(|each| each.name.as_str()).collect();
        anyhow::ensure!(known.contains(&context), "the kubeconfig has no context {context:?}, only {known:?}");
        file.current_context = Some(context.into());
    }
    Config::try_from(file).map_err(explain)
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's own message quotes the file, credentials included.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" (line {})", at.line())).unwrap_or_default();
            anyhow!("the kubeconfig is not valid YAML{line}")
        }
        error => anyhow!("cannot load the kubeconfig (name one with --kubeconfig or KUBECONFIG): {error}"),
    }
}
