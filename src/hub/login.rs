//! Gets a link its credentials, from the worker's Secret or from a plugin, and renews a plugin's in time.

use std::{future::pending, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::sleep;

use super::links::Source;
use crate::{
    api::Lifetime,
    client::{
        Api,
        kubeconfig::{self, address, has_credentials},
        plugin::{Issued, Plugin, Plugins},
    },
    dispatch::{Credential, Outage},
    time::between,
};

/// A plugin may hand out its cached token until the last moment, or fail at once.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Login {
    source: Source,
    plugins: Arc<Plugins>,
    /// Kept between connections, so that a worker that is away costs no runs of its plugin.
    issued: Option<(Plugin, Issued)>,
}

pub struct Access {
    pub api: Api,
    pub server: String,
    pub credential: Credential,
}

impl Login {
    pub fn new(source: Source, plugins: &Arc<Plugins>) -> Self {
        Self { source, plugins: plugins.clone(), issued: None }
    }

    pub async fn access(&mut self) -> Result<Access, Outage> {
        let unusable = |error| Outage::new("BadKubeconfig", format!("The kubeconfig cannot be used: {error}."));
        let (bytes, digest) = self.source.clone()?;
        let mut config = kubeconfig::vet(&bytes).map_err(unusable)?;
        let (server, lifetime) = (address(&config.cluster_url), Lifetime::of(&config.auth_info));
        if !has_credentials(&config.auth_info) {
            let plugin = self.plugins.find(&server).ok_or(kubeconfig::NO_CREDENTIALS).map_err(unusable)?.clone();
            let kept = self.issued.take().filter(|(_, issued)| issued.expires.is_none_or(|end| Timestamp::now() < end));
            let issued = if let Some((_, issued)) = kept { issued } else { plugin.run().await.map_err(failed)? };
            config = issued.config.clone();
            self.issued = Some((plugin, issued));
        }
        Ok(Access {
            api: Api::new(&config).map_err(|_| unusable(kubeconfig::Error::Tls))?,
            server,
            credential: Credential { digest, lifetime },
        })
    }

    /// The worker has not accepted the credential.
    pub fn distrust(&mut self) {
        self.issued = None;
    }

    /// Gives the client new tokens. It ends if the worker needs a new connection: for a new certificate, or with
    /// an error once the credential has run out.
    pub async fn renew(&mut self, api: &Api) -> Result<(), Outage> {
        let Some((plugin, issued)) = &mut self.issued else { return pending().await };
        while let Some(end) = issued.expires {
            let left = between(Timestamp::now(), end);
            sleep((left / 2).max(SHORTEST_PAUSE)).await;
            match plugin.run().await {
                Ok(new) => {
                    let old = std::mem::replace(issued, new).config.auth_info;
                    if old.client_certificate_data != issued.config.auth_info.client_certificate_data {
                        return Ok(());
                    }
                    api.set_token(issued.config.auth_info.token.clone());
                }
                Err(why) if Timestamp::now() >= end => return Err(failed(why)),
                Err(why) => tracing::warn!("cannot renew a worker's credential yet: {why}"),
            }
        }
        pending().await
    }
}

fn failed(why: String) -> Outage {
    Outage::new("PluginFailed", format!("The credential plugin failed: {why}."))
}
