//! The kubeconfig that the hub gets: the worker's address, and a token made for the hub. It never holds the
//! operator's credentials.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Config;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{
    Hub, JoinArgs,
    objects::{self, Account, JOIN, text},
    side::{Side, is_made_by_join, poll},
};
use crate::{
    api::{SecretRef, names},
    cli::output::say,
    client::{
        kubeconfig,
        paths::{CONFIG_MAPS, SECRETS},
    },
    observe::Key,
};

const TOKEN_DEADLINE: Duration = Duration::from_secs(30);

/// The worker's Secret on the hub.
pub struct Stored {
    pub key: Key,
    pub field: String,
    is_foreign: bool,
    context: String,
    /// What it holds now, if that has led to the worker.
    config: Option<Config>,
}

pub struct Address {
    server: String,
    tls_server_name: Option<String>,
    /// PEM. Without any, the hub trusts its system's roots.
    authorities: String,
}

pub struct Token {
    secret: String,
    pub text: String,
}

impl Stored {
    pub async fn find(hub: &Hub, worker: &Side) -> Result<Self> {
        let known = hub.own.as_ref().map(|own| own.spec.kubeconfig_secret_ref.clone());
        let SecretRef { name, key: field } = known.unwrap_or(SecretRef::named(&hub.name));
        let key = Key::new(names::NAMESPACE, &name);
        let secret = hub.side.find(&SECRETS.at(&key)).await?;
        let is_free = hub.own.is_some() || secret.as_ref().is_none_or(is_made_by_join);
        ensure!(is_free, "the hub's Secret {key} is not from a join; delete it, or give the worker another name");
        let config = secret.as_ref().and_then(|secret| kubeconfig::vet(&decoded(&secret["data"][&field])?).ok());
        // An address that has never led to this cluster must not get its token.
        let is_proven = hub.own.as_ref().is_some_and(|own| own.status.cluster_uid.as_deref() == Some(&worker.uid));
        let is_foreign = secret.is_some_and(|secret| !is_made_by_join(&secret));
        Ok(Self { key, field, is_foreign, context: worker.context.clone(), config: config.filter(|_| is_proven) })
    }

    pub fn object(&self, hub: &Hub, kubeconfig: &str) -> Value {
        let labels = json!({names::MADE_BY: JOIN, names::CLUSTER: hub.name});
        // For a `leave` that was interrupted, and finds no `WorkerCluster` any more.
        let annotations = json!({names::JOINED_CONTEXT: self.context});
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.key.name, "namespace": self.key.namespace, "labels": labels, "annotations": annotations},
            "data": {&self.field: BASE64_STANDARD.encode(kubeconfig)},
        })
    }

    /// Returns the kubeconfig's digest. A Secret that was made by hand stays its maker's.
    pub async fn write(&self, hub: &Hub, kubeconfig: &str) -> Result<String> {
        let object = self.object(hub, kubeconfig);
        let secret = match self.is_foreign {
            true => hub.side.patch(&SECRETS.at(&self.key), &json!({"data": object["data"]})).await?,
            false => hub.side.apply(&object, JOIN).await?,
        };
        Ok(kubeconfig::digest(&secret.uid, kubeconfig.as_bytes()))
    }

    fn token(&self) -> Option<&str> {
        Some(self.config.as_ref()?.auth_info.token.as_ref()?.expose_secret())
    }
}

impl Address {
    pub async fn choose(args: &JoinArgs, stored: &Stored, worker: &Side) -> Result<Self> {
        let known = stored.config.as_ref().unwrap_or(&worker.config);
        let (url, tls_server_name) = match &args.server {
            Some(url) => (url, args.tls_server_name.clone()),
            None => (&known.cluster_url, known.tls_server_name.clone()),
        };
        let server = kubeconfig::address(&kubeconfig::server(Some(url.to_string())).context("pass --server")?);
        let same = [known, &worker.config].into_iter().find(|config| config.cluster_url == *url);
        if same.is_some_and(|config| config.root_cert.is_none() && !config.accept_invalid_certs) {
            return Ok(Self { server, tls_server_name, authorities: String::new() });
        }
        // The context may lead through a proxy with an authority of its own, and the address past it.
        let root = worker.find(&CONFIG_MAPS.at(&Key::new("kube-system", "kube-root-ca.crt"))).await?;
        let root = pem::parse_many(root.as_ref().map_or("", |root| text(&root["data"]["ca.crt"])))?;
        let given = [same, Some(&worker.config)].into_iter().flatten().flat_map(|config| config.root_cert.clone());
        let mut all: Vec<_> = given.flatten().chain(root.into_iter().map(pem::Pem::into_contents)).collect();
        all.sort();
        all.dedup();
        let all: Vec<_> = all.into_iter().map(|der| pem::Pem::new("CERTIFICATE", der)).collect();
        Ok(Self { server, tls_server_name, authorities: pem::encode_many(&all) })
    }

    pub fn kubeconfig(&self, token: Option<&str>) -> String {
        let cluster = json!({
            "server": self.server,
            "tls-server-name": self.tls_server_name,
            "certificate-authority-data": BASE64_STANDARD.encode(&self.authorities),
        });
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "worker",
            "contexts": [{"name": "worker", "context": {"cluster": "worker", "user": "hub"}}],
            "clusters": [{"name": "worker", "cluster": cluster}],
            "users": [{"name": "hub", "user": {"token": token}}],
        });
        format!("{file:#}")
    }
}

/// The token that the hub has, or another that exists, unless a new one is wanted. `None` for a plugin's user.
pub async fn token(worker: &Side, account: &Account, stored: &Stored, is_rotating: bool) -> Result<Option<Token>> {
    if account.plugin_user.is_some() {
        return Ok(None);
    }
    let all = tokens(worker, account).await?;
    let kept = all.iter().find(|token| Some(token.text.as_str()) == stored.token()).or(all.first());
    let secret = match kept.filter(|_| !is_rotating) {
        Some(token) => token.secret.clone(),
        None => {
            let mut secret = account.token_secret()?;
            // A Secret that had this name before would get the same token, which may have been revoked for a reason.
            let name = format!("{}-{:08x}", text(&secret["metadata"]["name"]), fastrand::u32(..));
            secret["metadata"]["name"] = json!(name);
            worker.apply(&secret, &account.name).await.map(|_| name)?
        }
    };
    let is_filled = |token: &Token| token.secret == secret && !token.text.is_empty();
    let filled = poll(async || Ok(tokens(worker, account).await?.into_iter().find(is_filled)));
    let late = || format!("the worker's token controller has not filled in the Secret {secret}");
    tokio::time::timeout(TOKEN_DEADLINE, filled).await.with_context(late)?.map(Some)
}

pub async fn revoke_others(worker: &Side, account: &Account, kept: Option<&Token>) -> Result<()> {
    for Token { secret, .. } in tokens(worker, account).await? {
        if kept.is_none_or(|kept| kept.secret != secret) {
            worker.delete(&SECRETS.at(&Key::new(names::NAMESPACE, &secret))).await?;
            say(format!("Revoked the token in the worker's Secret {secret}."));
        }
    }
    Ok(())
}

async fn tokens(worker: &Side, account: &Account) -> Result<Vec<Token>> {
    let secrets = worker.list(&objects::in_our_namespace(SECRETS)).await?;
    let is_ours = |secret: &&Value| {
        is_made_by_join(secret)
            && secret["metadata"]["annotations"]["kubernetes.io/service-account.name"] == account.name
    };
    let token = |secret: &Value| Token {
        secret: text(&secret["metadata"]["name"]).into(),
        text: decoded(&secret["data"]["token"]).and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default(),
    };
    Ok(secrets.iter().filter(is_ours).map(token).collect())
}

fn decoded(data: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(data.as_str()?).ok()
}
