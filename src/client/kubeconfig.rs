//! Vets a worker's kubeconfig. Only the fields named in the structs here reach the client, so
//! nothing in it can run a program or read a file. No error quotes a value, which may be a credential.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use kube::{Config, config::AuthInfo};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::Deserialize;
use serde_json::Value;

use crate::digest::fnv;

const RUNS_A_PROGRAM: &str =
    "it would run a program on the hub; use an inline token, or the hub's --credential-plugins";
const IMPERSONATES: &str = "impersonation is not supported; use that account's own token";
const PASSWORD: &str = "API servers take no passwords; use an inline token or client certificate";

/// Ignoring one of these would connect in another way than the file says.
const REFUSED: [(&str, &str); 14] = [
    ("exec", RUNS_A_PROGRAM),
    ("auth-provider", RUNS_A_PROGRAM),
    ("tokenFile", "it would read a file on the hub; use token"),
    ("client-certificate", "it would read a file on the hub; use client-certificate-data"),
    ("client-key", "it would read a file on the hub; use client-key-data"),
    ("certificate-authority", "it would read a file on the hub; use certificate-authority-data"),
    ("insecure-skip-tls-verify", "anyone could pose as the worker; use certificate-authority-data"),
    ("proxy-url", "proxies are not supported"),
    ("username", PASSWORD),
    ("password", PASSWORD),
    ("as", IMPERSONATES),
    ("as-uid", IMPERSONATES),
    ("as-groups", IMPERSONATES),
    ("as-user-extra", IMPERSONATES),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not valid YAML or JSON in the form of a kubeconfig{0}")]
    Syntax(String),
    #[error("the field {0} is refused: {1}")]
    Refused(&'static str, &'static str),
    #[error("the field {0} {1}")]
    Invalid(&'static str, &'static str),
    #[error("its certificates, key or tls-server-name cannot be used for TLS")]
    Tls,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named<Context>>>,
    clusters: Option<Vec<Named<Cluster>>>,
    users: Option<Vec<Named<User>>>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: Option<String>,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    entry: Option<T>,
}

#[derive(Default, Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    certificate_authority_data: Option<String>,
    tls_server_name: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub const NO_CREDENTIALS: Error =
    Error::Invalid("token", "or a client certificate is needed, since the hub has no credential plugin for its server");

/// The form in which a server's address is compared and shown.
pub fn address(url: &Uri) -> String {
    url.to_string().trim_end_matches('/').into()
}

/// Tells the contents of a Secret apart in a status. Only those who can read the Secret know its UID, so
/// nobody else can test a guess at the credential.
pub fn digest(secret_uid: &str, bytes: &[u8]) -> String {
    format!("{:08x}", fnv(&[secret_uid.as_bytes(), bytes]) >> 32)
}

pub fn has_credentials(user: &AuthInfo) -> bool {
    user.token.is_some() || user.client_certificate_data.is_some()
}

/// The current context. It may have no credentials.
pub fn vet(mut bytes: &[u8]) -> Result<Config, Error> {
    // As for kubectl, only the first document counts.
    let file = serde_saphyr::read(&mut bytes).next().transpose().map_err(syntax)?;
    let (cluster, user) = select(file.unwrap_or_default())?;
    let is_set = |field| cluster.others.get(field).into_iter().chain(user.others.get(field)).any(has_effect);
    if let Some((field, why)) = REFUSED.into_iter().find(|(field, _)| is_set(*field)) {
        return Err(Error::Refused(field, why));
    }
    let mut config = Config::new(server(cluster.server)?);
    config.tls_server_name = filled(cluster.tls_server_name);
    if let Some(pem) = decoded("certificate-authority-data", cluster.certificate_authority_data)? {
        config.root_cert = Some(certificates("certificate-authority-data", &pem)?);
    }
    add_credentials(&mut config, user)?;
    Ok(config)
}

fn syntax(error: serde_saphyr::Error) -> Error {
    let place = error.location().map(|at| format!(" (line {}, column {})", at.line(), at.column()));
    Error::Syntax(place.unwrap_or_default())
}

fn select(file: File) -> Result<(Cluster, User), Error> {
    let mut contexts = file.contexts.unwrap_or_default();
    let context = match (filled(file.current_context), contexts.len()) {
        (_, 0) => return Err(Error::Invalid("contexts", "is missing or empty")),
        (None, 1) => contexts.remove(0).entry.unwrap_or_default(),
        (None, _) => return Err(Error::Invalid("current-context", "is needed when there are several contexts")),
        (name, _) => find(Some(contexts), name).ok_or(Error::Invalid("current-context", "names no known context"))?,
    };
    let cluster =
        find(file.clusters, context.cluster).ok_or(Error::Invalid("clusters", "lacks the context's cluster"))?;
    let user = filled(context.user).map_or(Some(User::default()), |name| find(file.users, Some(name)));
    Ok((cluster, user.ok_or(Error::Invalid("users", "lacks the context's user"))?))
}

fn find<T: Default>(entries: Option<Vec<Named<T>>>, name: Option<String>) -> Option<T> {
    let name = filled(name);
    entries?.into_iter().find(|named| filled(named.name.clone()) == name).map(|named| named.entry.unwrap_or_default())
}

/// Tools write unused fields as empty or `false`.
fn has_effect(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Bool(true) | Value::Number(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

fn filled(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn server(text: Option<String>) -> Result<Uri, Error> {
    let text = filled(text).ok_or(Error::Invalid("server", "is missing"))?;
    let url: Uri = text.parse().map_err(|_| Error::Invalid("server", "is not a URL"))?;
    if url.scheme_str() != Some("https") {
        return Err(Error::Refused(
            "server",
            "it must start with https://, as plain HTTP would expose the credentials",
        ));
    }
    // The address is shown in the WorkerCluster's status.
    if text.contains(['@', '?', '#']) {
        return Err(Error::Refused("server", "it must hold no user, password or query"));
    }
    Ok(url)
}

fn add_credentials(config: &mut Config, user: User) -> Result<(), Error> {
    let token = filled(user.token);
    if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Error::Invalid("token", "holds a space, a line break or a character that is not ASCII"));
    }
    let certificate = decoded("client-certificate-data", user.client_certificate_data)?;
    match (certificate, decoded("client-key-data", user.client_key_data)?) {
        (Some(certificate), Some(key)) => {
            certificates("client-certificate-data", &certificate)?;
            PrivateKeyDer::from_pem_slice(&key).map_err(|_| Error::Invalid("client-key-data", "holds no PEM key"))?;
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        (Some(_), None) => return Err(Error::Invalid("client-key-data", "is missing")),
        (None, Some(_)) => return Err(Error::Invalid("client-certificate-data", "is missing")),

        (None, None) => {}
    }
    config.auth_info.token = token.map(Into::into);
    Ok(())
}

/// `base64` wraps its output in lines, and kubectl accepts that.
fn decoded(field: &'static str, text: Option<String>) -> Result<Option<Vec<u8>>, Error> {
    let decode = |text: String| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    filled(text).map(decode).transpose().map_err(|_| Error::Invalid(field, "is not base64"))
}

fn certificates(field: &'static str, pem: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec())).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or(Error::Invalid(field, "holds no PEM certificate"))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const FILE: &str = "\
current-context: second
contexts:
- {name: first, context: {cluster: local, user: person}}
- {name: second, context: {cluster: 123, user: robot}}
clusters:
- {name: local, cluster: {server: 'http://localhost'}}
- name: 123
  cluster:
    server: https://east.example
    #cluster
users:
- {name: person, user: {exec: {command: login}}}
- name: robot
  user:
    token: s3cret
    #user
";

    fn outcome(bytes: impl AsRef<[u8]>) -> Result<(String, String), String> {
        let config = vet(bytes.as_ref()).map_err(|error| error.to_string())?;
        Ok((config.cluster_url.to_string(), config.auth_info.token.unwrap().expose_secret().into()))
    }

    #[test]
    fn files_as_people_save_them_work_like_a_clean_one() {
        let as_json = serde_saphyr::from_str::<Value>(&FILE.replace("123", "east")).unwrap().to_string();
        let utf16 = format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            FILE.into(),
            FILE.replace('\n', "\r\n"),
            format!("\u{feff}{FILE}"),
            format!("\u{feff}{as_json}"),
            format!("---\n{FILE}---\n"),
            FILE.replace("token: s3cret", "token: |\n      s3cret"),
            FILE.replace("#user", "exec: null\n    as-user-extra: {}\n    client-key-data: ''"),
            FILE.replace("#cluster", "insecure-skip-tls-verify: false\n    extensions: [{name: x}]"),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let expected = Ok(("https://east.example/".into(), "s3cret".into()));
            assert_eq!(outcome(&bytes), expected, "{}", String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn each_dangerous_field_is_refused_by_name() {
        let of_user = ["exec: {command: x}", "auth-provider: {name: x}", "tokenFile: /x", "client-key: /x", "as: x"];
        let of_cluster = ["certificate-authority: /x", "insecure-skip-tls-verify: true", "proxy-url: http://x"];
        let edits = of_user.map(|line| ("#user", line)).into_iter().chain(of_cluster.map(|line| ("#cluster", line)));
        let servers = ["server: http://east.example", "server: east.example", "server: https://a:b@east.example"];
        for (mark, line) in edits.chain(servers.map(|line| ("server: https://east.example", line))) {
            let (error, field) = (outcome(FILE.replace(mark, line)).unwrap_err(), line.split(':').next().unwrap());
            assert!(error.starts_with(&format!("the field {field} is refused")), "{line}: {error}");
        }
    }

    #[test]
    fn errors_name_the_cause_and_quote_nothing() {
        let cases = [
            (FILE.replace("token: s3cret", "token: [s3cret"), "line 15"),
            (FILE.replace("token: s3cret", "token: s3cret s3cret"), "token holds a space"),
            (FILE.replace("token: s3cret", "client-key-data: s3cret"), "client-key-data is not base64"),
            (FILE.replace("#cluster", "certificate-authority-data: czNjcmV0"), "holds no PEM certificate"),
            (FILE.replace("current-context: second", "current-context: s3cret"), "names no known context"),
            (FILE.replace("current-context: second", ""), "current-context is needed"),
            ("s3cret".into(), "not valid YAML"),
        ];
        for (text, cause) in cases {
            let error = outcome(text).unwrap_err();
            assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
        }
    }
}
