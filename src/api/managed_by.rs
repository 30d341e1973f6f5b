//! A `spec.managedBy` value that we may claim.

use std::str::FromStr;

use super::names::{JOB_CONTROLLER, is_dns_label};

const MAX_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct ManagedBy(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is reserved for the built-in Job controller")]
    Reserved,
    #[error("it is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("it must be a lower-case domain, a slash and a path, such as example.com/dispatcher")]
    Malformed,
}

impl ManagedBy {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ManagedBy {
    type Err = Error;

    /// Accepts what the API server accepts, since no Job could carry any other value.
    fn from_str(value: &str) -> Result<Self, Error> {
        if value == JOB_CONTROLLER {
            return Err(Error::Reserved);
        }
        if value.len() > MAX_BYTES {
            return Err(Error::TooLong);
        }
        match value.split_once('/') {
            Some((domain, path)) if domain.split('.').all(is_dns_label) && is_path(path) => Ok(Self(value.into())),
            _ => Err(Error::Malformed),
        }
    }
}

impl TryFrom<String> for ManagedBy {
    type Error = Error;

    fn try_from(value: String) -> Result<Self, Error> {
        value.parse()
    }
}

fn is_path(path: &str) -> bool {
    !path.is_empty() && path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_a_delegated_job_can_carry_are_accepted() {
        assert!("kueue.x-k8s.io/multikueue".parse::<ManagedBy>().is_ok());
        assert_eq!(JOB_CONTROLLER.parse::<ManagedBy>(), Err(Error::Reserved));
        assert_eq!(format!("a.io/{}", "x".repeat(59)).parse::<ManagedBy>(), Err(Error::TooLong));
        for value in ["", "argo-workflows-controller", "a.io/", "/x", "A.io/x", "a..io/x", "-a.io/x", "a.io/x y"] {
            assert_eq!(value.parse::<ManagedBy>(), Err(Error::Malformed), "{value:?}");
        }
    }
}
