//! Who may see the page. It shows what the user's credentials can read, and any local user or web site can reach
//! a loopback port.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderName, HeaderValue, header, uri::Authority};
use subtle::ConstantTimeEq;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// On every answer.
pub const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

#[derive(Clone)]
pub struct Gate {
    /// The first part of each path. A cookie would also go to the other ports of this host, whoever listens there.
    secret: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("This page answers only to 127.0.0.1 and localhost.")]
    Host,
    #[error("Another site cannot open this page. Paste its address into the address bar.")]
    Site,
    #[error("Use the whole address that `jobferry ui` printed. It changes with each start.")]
    Secret,
}

impl Gate {
    pub fn new() -> Result<Self, getrandom::Error> {
        let mut bytes = [0; 18];
        getrandom::fill(&mut bytes)?;
        Ok(Self { secret: BASE64_URL_SAFE_NO_PAD.encode(bytes) })
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn admit(&self, path: &str, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let only = |name: HeaderName, allowed: &[&str]| {
            headers.get_all(name).iter().all(|value: &HeaderValue| allowed.iter().any(|each| value == each))
        };
        let is_own = only(header::ORIGIN, &[&format!("http://{host}")])
            && only(HeaderName::from_static("sec-fetch-site"), &["none", "same-origin"]);
        let secret = path.split('/').nth(1).unwrap_or_default();
        match (is_loopback(host), is_own, bool::from(secret.as_bytes().ct_eq(self.secret.as_bytes()))) {
            (false, ..) => Err(Refusal::Host),
            (_, false, _) => Err(Refusal::Site),
            (.., false) => Err(Refusal::Secret),
            (true, true, true) => Ok(()),
        }
    }
}

/// A site that points its own name at loopback still sends that name. Any port will do, for the sake of `ssh -L`.
fn is_loopback(host: &str) -> bool {
    let is_named = |authority: Authority| ["127.0.0.1", "localhost", "[::1]"].contains(&authority.host());
    !host.contains('@') && host.parse().is_ok_and(is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(path: &str, headers: &[(&'static str, &'static str)]) -> Result<(), Refusal> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Gate { secret: "s3cret".into() }.admit(path, &headers.collect())
    }

    #[test]
    fn a_request_needs_a_loopback_name_our_own_origin_and_the_secret() {
        let host = ("host", "localhost:9");
        assert_eq!(admit("/s3cret/job", &[host, ("origin", "http://localhost:9"), ("sec-fetch-site", "none")]), Ok(()));
        for other in ["", "site.example:9", "localhost.site.example", "127.0.0.1.site.example", "a@localhost"] {
            assert_eq!(admit("/s3cret/", &[("host", other)]), Err(Refusal::Host), "{other}");
        }
        for other in [("origin", "http://localhost:8"), ("origin", "null"), ("sec-fetch-site", "same-site")] {
            assert_eq!(admit("/s3cret/", &[host, other]), Err(Refusal::Site), "{other:?}");
        }
        for path in ["", "/", "//s3cret/", "/s3cre/", "/s3crets/", "/job/s3cret"] {
            assert_eq!(admit(path, &[host]), Err(Refusal::Secret), "{path}");
        }
        assert_ne!(Gate::new().unwrap().secret(), Gate::new().unwrap().secret());
    }
}
