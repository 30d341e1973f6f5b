//! Why a request failed.

use std::time::Duration;

use crate::agenda::Failure;

/// Far more than a cluster holds of one kind, so that a server cannot fill our memory without end.
pub const MAX_OBJECTS: usize = 500_000;
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// Admission may use any code, but it comes before storage, so the request had no effect.
const ADMISSION_MARKS: [&str; 3] = ["denied the request", "denied request", "failed calling webhook"];

/// Its text is safe to show: short, on one line, and without the client's token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{message} (HTTP {code})")]
    Status {
        code: u16,
        /// Empty unless an API server wrote the answer.
        reason: String,
        message: String,
        retry_after: Option<Duration>,
    },
    /// Something answered, and one side did not accept the other.
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("{0}")]
    NoAnswer(String),
    #[error("the answer is too large")]
    TooLarge,
    #[error("there are more than {MAX_OBJECTS} of one kind, which is jobferry's limit")]
    TooMany,
    /// It holds no detail, since a parser's message may quote a Secret.
    #[error("the answer cannot be decoded")]
    Undecodable,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Tls(_) | Self::NoAnswer(_) | Self::TooLarge | Self::TooMany | Self::Undecodable => None,
        }
    }

    /// How long to wait, if the server has turned the request away as one too many.
    pub fn pause(&self) -> Option<Duration> {
        if let Self::Status { code: 429, retry_after, .. } = self {
            retry_after.map(|wait| wait.clamp(DEFAULT_RETRY_AFTER, LONGEST_RETRY_AFTER))
        } else {
            None
        }
    }

    /// The API server itself says that the object does not exist. A proxy's 404 proves nothing.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { code: 404, reason, .. } if reason == "NotFound")
    }

    /// For a request about a Secret, which admission may quote. Quotas and the authorizer do not.
    pub fn without_quotes(mut self) -> Self {
        let is_plain = self.is_lack_of_permission();
        if let Self::Status { message, .. } = &mut self {
            match ADMISSION_MARKS.iter().find(|mark| message.contains(*mark)) {
                Some(mark) => *message = format!("admission {mark}"),
                None if is_plain || message.contains("exceeded quota") => {}
                None => *message = "the worker did not take it".into(),
            }
        }
        self
    }

    /// The API server's own validation has refused to change a field.
    pub fn is_about_immutable_field(&self) -> bool {
        matches!(self, Self::Status { code: 422, message, .. } if message.contains("field is immutable") && !is_admission(message))
    }

    /// The authorizer refused, not admission or a quota, which share its code.
    pub fn is_lack_of_permission(&self) -> bool {
        matches!(self, Self::Status { code: 403, message, .. } if message.contains("\" cannot ") && !is_admission(message))
    }
}

fn is_admission(message: &str) -> bool {
    ADMISSION_MARKS.iter().any(|mark| message.contains(mark))
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Undecodable
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let Error::Status { code, message, retry_after, .. } = &error else {
            return Failure::Unknown(error.to_string());
        };
        match code {
            _ if is_admission(message) => Failure::Refused(message.clone()),
            404 | 409 => Failure::Outdated,
            400 | 403 | 413 | 422 => Failure::Refused(message.clone()),
            401 | 429 => Failure::Deferred(retry_after.unwrap_or(DEFAULT_RETRY_AFTER).min(LONGEST_RETRY_AFTER)),
            _ => Failure::Unknown(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(code: u16, message: &str) -> Failure {
        let retry_after = Some(Duration::from_hours(1));
        Failure::from(Error::Status { code, reason: String::new(), message: message.into(), retry_after })
    }

    #[test]
    fn admission_cannot_pass_for_the_api_server() {
        let message =
            "admission webhook \"x\" denied the request: \"s3cret\" cannot be: field is immutable, exceeded quota";
        for code in [403, 422] {
            let error = Error::Status { code, reason: String::new(), message: message.into(), retry_after: None };
            assert!(!error.is_lack_of_permission() && !error.is_about_immutable_field());
            assert_eq!(Failure::from(error.without_quotes()), Failure::Refused("admission denied the request".into()));
        }
    }

    #[test]
    fn only_answers_from_before_storage_count_as_without_effect() {
        std::assert_matches!(failure(500, "etcdserver: request timed out"), Failure::Unknown(_));
        std::assert_matches!(failure(504, "Timeout: request did not complete"), Failure::Unknown(_));
        std::assert_matches!(
            failure(500, "Internal error occurred: failed calling webhook \"x\""),
            Failure::Refused(_)
        );
        std::assert_matches!(failure(409, "admission webhook \"x\" denied the request: no"), Failure::Refused(_));
        assert_eq!(failure(429, "Too many requests"), Failure::Deferred(LONGEST_RETRY_AFTER));
    }
}
