//! Credential plugins, which the hub's operator configures for the addresses of workers.
//!
//! kube can run them too, but without a deadline, on the runtime's threads, and with their output in its errors.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use anyhow::{Context, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use kube::{
    Config,
    config::{AuthInfo, ExecConfig, Kubeconfig},
};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::kubeconfig::{address, server};
use crate::text::clean;

const DEADLINE: Duration = Duration::from_secs(30);

/// By the address of the server.
#[derive(Default)]
pub struct Plugins(BTreeMap<String, Plugin>);

#[derive(Clone)]
pub struct Plugin {
    /// It has no credentials. Its authorities decide who gets the plugin's, whatever a Secret says.
    config: Config,
    exec: ExecConfig,
}

#[derive(Clone)]
pub struct Issued {
    pub config: Config,
    pub expires: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Output {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugins {
    /// Takes the contexts whose user has `exec`.
    pub fn new(file: &Kubeconfig) -> anyhow::Result<Self> {
        let mut plugins = BTreeMap::new();
        for name in file.contexts.iter().map(|context| &context.name) {
            let chosen = Kubeconfig { current_context: Some(name.clone()), ..file.clone() };
            let plugin = Plugin::new(chosen).with_context(|| format!("its context {name} cannot be used"))?;
            if let Some(twin) = plugin.and_then(|plugin| plugins.insert(address(&plugin.config.cluster_url), plugin)) {
                bail!("two of its contexts have a plugin for {}", twin.config.cluster_url);
            }
        }
        anyhow::ensure!(!plugins.is_empty(), "it has no context whose user has `exec`");
        Ok(Self(plugins))
    }

    pub fn find(&self, server: &str) -> Option<&Plugin> {
        self.0.get(server)
    }
}

impl Plugin {
    fn new(file: Kubeconfig) -> anyhow::Result<Option<Self>> {
        let mut config = Config::try_from(file)?;
        let Some(exec) = std::mem::take(&mut config.auth_info).exec else { return Ok(None) };
        server(Some(config.cluster_url.to_string()))?;
        anyhow::ensure!(!config.accept_invalid_certs, "with insecure-skip-tls-verify, anyone could get the credential");
        anyhow::ensure!(
            exec.command.is_some() && exec.api_version.is_some(),
            "`exec` needs a command and an apiVersion"
        );
        Ok(Some(Self { config, exec }))
    }

    /// The error is safe to show in a status.
    pub async fn run(&self) -> Result<Issued, String> {
        let program = self.exec.command.as_deref().unwrap_or_default();
        let output = tokio::time::timeout(DEADLINE, self.command(program).output()).await;
        let output = output.map_err(|_| format!("{program} gave no answer within {DEADLINE:?}"))?;
        let output = output.map_err(|error| format!("{program} cannot be started: {error}"))?;
        if !output.status.success() {
            tracing::warn!("{program} says: {}", clean(&String::from_utf8_lossy(&output.stderr), 1024));
            return Err(format!("{program} ended with {}; the hub's log has its message", output.status));
        }
        let issued = serde_json::from_slice(&output.stdout).ok().and_then(|Output { status }| self.issued(status));
        issued.ok_or(format!("{program} printed no ExecCredential with a token or a certificate"))
    }

    fn command(&self, program: &str) -> Command {
        let ExecConfig { api_version, args, env, cluster, provide_cluster_info, .. } = &self.exec;
        let spec = json!({"interactive": false, "cluster": cluster.as_ref().filter(|_| *provide_cluster_info)});
        let info = json!({"apiVersion": api_version, "kind": "ExecCredential", "spec": spec});
        let variables = env.iter().flatten().filter_map(|each| Some((each.get("name")?, each.get("value")?)));
        let mut command = Command::new(program);
        command.args(args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    fn issued(&self, credential: Credential) -> Option<Issued> {
        let encoded = |pem: Option<String>| pem.filter(|pem| !pem.is_empty()).map(|pem| BASE64_STANDARD.encode(pem));
        let auth_info = AuthInfo {
            token: credential.token.filter(|token| !token.is_empty()).map(Into::into),
            client_certificate_data: encoded(credential.client_certificate_data),
            client_key_data: encoded(credential.client_key_data).map(Into::into),
            ..AuthInfo::default()
        };
        let mut config = self.config.clone();
        config.auth_info = Some(auth_info).filter(super::kubeconfig::has_credentials)?;
        Some(Issued { config, expires: credential.expiration_timestamp })
    }
}
