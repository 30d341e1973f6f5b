//! Lets in only the hub's API server, by the client certificate of its front proxy.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::Value;
use tokio::{net::TcpStream, sync::watch};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use x509_cert::{
    Certificate,
    der::{Decode, oid::db::rfc4519::COMMON_NAME},
};

use super::{registration::Identity, single};
use crate::{
    client::{Api, paths::CONFIG_MAPS},
    observe::Key,
};

#[derive(Clone)]
pub struct FrontProxy {
    tls: TlsAcceptor,
    /// The common names that it may have. As in Kubernetes, none means any.
    names: Arc<[String]>,
}

/// The API server publishes its front proxy's authority, and may change it.
pub async fn follow(api: Api, identity: Identity, known: watch::Sender<Option<FrontProxy>>) {
    let key = Key::new("kube-system", "extension-apiserver-authentication");
    single::follow(&api, CONFIG_MAPS, &key, |config| {
        let read = FrontProxy::new(&config["data"], &identity);
        known.send_replace(read.as_ref().ok().cloned());
        std::future::ready(read.map(drop))
    })
    .await;
}

impl FrontProxy {
    fn new(config: &Value, identity: &Identity) -> Result<Self> {
        let authorities = config["requestheader-client-ca-file"].as_str();
        let authorities = authorities.context("the hub's API server runs without --requestheader-client-ca-file")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
        let (certificate, key) = (identity.certificate.contents().to_vec(), identity.key.serialize_der());
        #[expect(deprecated, reason = "kube uses ring, and a second provider would have to be built too")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ServerConfig::builder_with_provider(crypto.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), crypto).build()?)
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key).into())?;
        let names = config["requestheader-allowed-names"].as_str().filter(|names| !names.is_empty());
        let names: Option<Vec<String>> = serde_json::from_str(names.unwrap_or("null"))?;
        Ok(Self { tls: Arc::new(tls).into(), names: names.unwrap_or_default().into() })
    }

    /// `None` for anybody else.
    pub async fn admit(&self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let stream = self.tls.accept(stream).await.ok()?;
        let name = common_name(stream.get_ref().1.peer_certificates()?.first()?);
        let is_allowed = self.names.is_empty() || name.is_some_and(|name| self.names.contains(&name));
        is_allowed.then_some(stream)
    }
}

/// Of several, Kubernetes takes the last.
fn common_name(certificate: &[u8]) -> Option<String> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let name = certificate.tbs_certificate().subject().iter().filter(|field| field.oid == COMMON_NAME).last()?;
    String::from_utf8(name.value.value().into()).ok()
}
