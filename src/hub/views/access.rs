//! Who asks, and whether the hub's authorizer allows it.
//!
//! The API server has checked the request's path. Checking what we made of that path leaves no gap between the two.

use std::collections::BTreeMap;

use axum::extract::FromRequestParts;
use http::{HeaderMap, StatusCode, request::Parts};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Value, json};

use super::refusal::Refusal;
use crate::{
    api::views::{GROUP, VERSION},
    client::{Api, paths::SUBJECT_REVIEWS},
    observe::Key,
};

/// As the front proxy names it. Nobody else gets a connection.
#[derive(Debug, Default, Serialize)]
pub struct User {
    #[serde(rename = "user")]
    pub name: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl User {
    fn read(headers: &HeaderMap) -> Option<Self> {
        let mut user = Self::default();
        for (name, value) in headers {
            let Some(field) = name.as_str().strip_prefix("x-remote-") else { continue };
            let value = String::from_utf8(value.as_bytes().into()).ok()?;
            match (field, field.strip_prefix("extra-")) {
                ("user", _) => user.name = value,
                ("uid", _) => user.uid = value,
                ("group", _) => user.groups.push(value),
                (_, Some(key)) => {
                    user.extra.entry(percent_decode_str(key).decode_utf8().ok()?.into()).or_default().push(value)
                }
                (_, None) => {}
            }
        }
        (!user.name.is_empty()).then_some(user)
    }

    pub async fn may_get(&self, api: &Api, job: &Key, subresource: &str) -> Result<(), Refusal> {
        let Key { namespace, name, .. } = job;
        let wish = json!({"verb": "get", "resource": "jobs", "subresource": subresource, "namespace": namespace, "name": name});
        self.review(api, wish, &format!("get jobs/{subresource} in the namespace {namespace}")).await
    }

    pub async fn may_list_workers(&self, api: &Api) -> Result<(), Refusal> {
        self.review(api, json!({"verb": "list", "resource": "workers"}), "list workers").await
    }

    async fn review(&self, api: &Api, mut wish: Value, in_words: &str) -> Result<(), Refusal> {
        (wish["group"], wish["version"]) = (GROUP.into(), VERSION.into());
        let mut spec = json!(self);
        spec["resourceAttributes"] = wish;
        let review = api.create(&SUBJECT_REVIEWS.all(), &json!({"spec": spec})).await.map_err(Refusal::from_hub)?;
        match serde_json::from_str::<Value>(&review).is_ok_and(|review| review["status"]["allowed"] == true) {
            true => Ok(()),
            false => Err(Refusal::new(StatusCode::FORBIDDEN, format!("user {:?} cannot {in_words}", self.name))),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Self::read(&request.headers).ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "the request names no user"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_review_gets_all_that_the_front_proxy_says_of_the_user() {
        let mut headers = HeaderMap::new();
        headers.append("X-Remote-Group", "a".parse().unwrap());
        headers.append("X-Remote-Group", "b, c".parse().unwrap());
        headers.append("X-Remote-Extra-Example.com%2fScope", "read".parse().unwrap());
        assert!(User::read(&headers).is_none());
        headers.append("X-Remote-User", http::HeaderValue::from_bytes("zoë".as_bytes()).unwrap());
        let user = json!({"user": "zoë", "uid": "", "groups": ["a", "b, c"], "extra": {"example.com/scope": ["read"]}});
        assert_eq!(json!(User::read(&headers)), user);
    }
}
