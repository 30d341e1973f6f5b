//! This replica's certificate, and the APIService that makes the API server trust it.
//!
//! The key never leaves the process, so there is nothing to store, share or renew.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use pem::Pem;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::single;
use crate::{
    api::{names, views},
    client::{
        Api,
        paths::{API_SERVICES, CLUSTER_ROLES},
    },
    observe::{Key, Meta},
    text::clean,
    time::{after, between},
};

/// The name of the Service, and of the ClusterRole that lets us register.
const NAME: &str = "jobferry-views";
/// Those of ended replicas drop out in time. A live replica whose certificate drops out adds it again.
const MAX_CERTIFICATES: usize = 32;
const PATIENCE: Duration = Duration::from_mins(1);
const CLOCK_SKEW: Duration = Duration::from_secs(10);
const WITHDRAWAL: Duration = Duration::from_mins(10);

/// Since when the APIService is unavailable, and why.
type Outage = (Timestamp, String);

#[derive(Clone)]
pub struct Identity {
    pub certificate: Pem,
    pub key: Arc<KeyPair>,
    port: u16,
}

impl Identity {
    pub fn new(port: u16) -> Result<Self> {
        let mut params = CertificateParams::new([format!("{NAME}.{}.svc", names::NAMESPACE)])?;
        params.distinguished_name.push(DnType::CommonName, NAME);
        let key = KeyPair::generate()?;
        let certificate = Pem::new("CERTIFICATE", params.self_signed(&key)?.der().to_vec());
        Ok(Self { certificate, key: key.into(), port })
    }
}

/// While the API server cannot reach any replica, as behind a firewall, it cannot delete namespaces either. So
/// we then withdraw for most of the time.
pub async fn keep(api: &Api, identity: &Identity) {
    let key = &Key::new("", &format!("{}.{}", views::VERSION, views::GROUP));
    loop {
        let (outages, mut outage) = watch::channel(None);
        tokio::select! {
            () = register(api, key, identity, &outages) => {}
            () = last(&mut outage) => {}
        }
        let why = outage.borrow().as_ref().map(|(_, why)| why.clone()).unwrap_or_default();
        tracing::warn!("the API server cannot reach the aggregated API, so it is off for {WITHDRAWAL:?}: {why}");
        // The other replicas must have stopped too, or they would register again.
        sleep(CLOCK_SKEW).await;
        if let Err(error) = api.delete(&API_SERVICES.at(key), &json!({})).await
            && !error.is_not_found()
        {
            tracing::warn!("cannot withdraw the aggregated API: {error}");
        }
        sleep(WITHDRAWAL).await;
    }
}

/// Replicas may overwrite each other. Each then sees that its certificate is missing, and adds it again.
async fn register(api: &Api, key: &Key, identity: &Identity, outages: &watch::Sender<Option<Outage>>) {
    let start = Timestamp::now();
    single::follow(api, API_SERVICES, key, |known| async move {
        // The time before this replica was there says nothing about it.
        outages.send_replace(outage_of(&known).map(|(since, why)| (since.max(start), why)));
        let Some(bundle) = bundle_with(&identity.certificate, &known["spec"]["caBundle"]) else { return Ok(()) };
        let role = Meta::of(&api.get(&CLUSTER_ROLES.at(&Key::new("", NAME))).await?)?;
        api.apply(&API_SERVICES.at(key), NAME, &api_service(key, &role, identity.port, &bundle)).await?;
        tracing::info!("registered for the aggregated API");
        Ok(())
    })
    .await;
}

/// Ends once an outage has lasted too long.
async fn last(outage: &mut watch::Receiver<Option<Outage>>) {
    loop {
        let since = outage.borrow_and_update().as_ref().map(|(since, _)| *since);
        let left = since.map_or(Duration::MAX, |since| between(Timestamp::now(), after(since, PATIENCE)));
        if timeout(left, outage.changed()).await.is_err() {
            return;
        }
    }
}

fn outage_of(service: &Value) -> Option<Outage> {
    let conditions = service["status"]["conditions"].as_array()?;
    let failed = conditions.iter().find(|each| each["type"] == "Available" && each["status"] == "False")?;
    Some((failed["lastTransitionTime"].as_str()?.parse().ok()?, clean(failed["message"].as_str()?, 1024)))
}

/// `None` if the bundle has the certificate.
fn bundle_with(ours: &Pem, bundle: &Value) -> Option<String> {
    let text = BASE64_STANDARD.decode(bundle.as_str().unwrap_or_default()).unwrap_or_default();
    let mut all = pem::parse_many(text).unwrap_or_default();
    (!all.contains(ours)).then(|| {
        all.insert(0, ours.clone());
        all.truncate(MAX_CERTIFICATES);
        BASE64_STANDARD.encode(pem::encode_many(&all))
    })
}

fn api_service(key: &Key, role: &Meta, port: u16, bundle: &str) -> Value {
    // However jobferry is uninstalled, the garbage collector then deletes this.
    let owner =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": NAME, "uid": role.uid});
    json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": key.name, "ownerReferences": [owner]},
        "spec": {
            "group": views::GROUP,
            "version": views::VERSION,
            // Below those of CRDs, so that a bare `workers` in kubectl keeps its meaning.
            "groupPriorityMinimum": 100,
            "versionPriority": 1,
            "service": {"namespace": names::NAMESPACE, "name": NAME, "port": port},
            "caBundle": bundle,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_keeps_the_newest_certificates() {
        let certificate = |number: usize| Pem::new("CERTIFICATE", number.to_be_bytes());
        let add = |bundle: Value, number| json!(bundle_with(&certificate(number), &bundle).unwrap());
        let bundle = (0..=MAX_CERTIFICATES).fold(json!("not base64"), add);
        assert!((1..=MAX_CERTIFICATES).all(|number| bundle_with(&certificate(number), &bundle).is_none()));
        assert!(bundle_with(&certificate(0), &bundle).is_some());
    }
}
