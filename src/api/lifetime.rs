//! When a credential expires, as far as it says so itself.

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use secrecy::ExposeSecret;
use serde::Deserialize;
use x509_cert::{Certificate, der::Decode};

const LONGEST_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetime {
    start: Timestamp,
    pub end: Timestamp,
}

impl Lifetime {
    /// That of the token or the certificate, whichever ends first.
    pub fn of(user: &AuthInfo) -> Option<Self> {
        let token = user.token.as_ref().and_then(|token| Self::of_token(token.expose_secret()));
        let certificate = user.client_certificate_data.as_deref().and_then(Self::of_certificate);
        token.into_iter().chain(certificate).min_by_key(|lifetime| lifetime.end)
    }

    /// Two weeks before the end, or for its last fifth if that is less. Tools that renew do so before that.
    pub fn warn_from(self) -> Timestamp {
        let notice = (self.end.duration_since(self.start) / 5).clamp(SignedDuration::ZERO, LONGEST_NOTICE);
        self.end.checked_sub(notice).unwrap_or(self.end)
    }

    fn of_token(token: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Claims {
            #[serde(default)]
            iat: f64,
            exp: f64,
        }
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        let Claims { iat, exp } = serde_json::from_slice(&claims).ok()?;
        Self::between([iat as i64, exp as i64])
    }

    fn of_certificate(data: &str) -> Option<Self> {
        let all = pem::parse_many(BASE64_STANDARD.decode(data).ok()?).ok()?;
        let first = all.iter().find(|block| block.tag() == "CERTIFICATE")?;
        let validity = *Certificate::from_der(first.contents()).ok()?.tbs_certificate().validity();
        Self::between([validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs() as i64))
    }

    fn between([start, end]: [i64; 2]) -> Option<Self> {
        Some(Self { start: Timestamp::from_second(start).ok()?, end: Timestamp::from_second(end).ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(claims: &str) -> Option<[i64; 2]> {
        let lifetime = Lifetime::of_token(&format!("a.{}.c", BASE64_URL_SAFE_NO_PAD.encode(claims)))?;
        Some([lifetime.warn_from(), lifetime.end].map(Timestamp::as_second))
    }

    #[test]
    fn the_notice_fits_the_lifetime() {
        assert_eq!(times(r#"{"iat": 1000, "exp": 2000}"#), Some([1800, 2000]));
        assert_eq!(times(r#"{"exp": 1e9}"#), Some([1_000_000_000 - 14 * 86_400, 1_000_000_000]));
        assert_eq!(times(r#"{"iat": 3000, "exp": 2000}"#), Some([2000, 2000]));
        assert_eq!([times(r#"{"iat": 1}"#), times(r#"{"exp": 1e300}"#), times("opaque")], [None; 3]);
    }
}
