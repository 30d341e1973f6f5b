//! A request's failure, as the `Status` that kubectl and our commands show.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::json;

use super::routes::reply;
use crate::{api::views::NOT_STARTED, client::Error, text::clean};

const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    code: StatusCode,
    pub reason: String,
    pub message: String,
}

impl Refusal {
    pub fn new(code: StatusCode, message: impl AsRef<str>) -> Self {
        let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
        Self { code, reason, message: clean(message.as_ref(), MAX_MESSAGE_BYTES) }
    }

    pub fn bad_request(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unavailable(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn not_started(message: impl AsRef<str>) -> Self {
        Self { reason: NOT_STARTED.into(), ..Self::bad_request(message) }
    }

    pub fn from_hub(error: Error) -> Self {
        Self::unavailable(format!("jobferry cannot ask the hub's API server: {error}"))
    }

    /// The worker's own code is not passed on: its 401 or 403 is not about the user.
    pub fn from_worker(worker: &str, error: Error) -> Self {
        match error {
            Error::Status { code: 400, message, .. } => Self::bad_request(format!("worker {worker}: {message}")),
            error => Self::unavailable(format!("worker {worker}: {error}")),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { code, reason, message } = self;
        let status = json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": message});
        (code, reply("v1", "Status", status)).into_response()
    }
}
