//! One of the two clusters, under the operator's own credentials.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use kube::Config;
use serde_json::{Value, json};

use super::objects;
use crate::{
    api::names,
    cli::cluster::ClusterArgs,
    client::{Api, Error, cluster_uid, paths::SELF_REVIEWS, user_name, workloads::published_kinds},
    kinds::Kinds,
    observe::{Meta, Uid},
};

const POLL: Duration = Duration::from_millis(100);

pub struct Side {
    /// The context's name, or without one the address.
    pub context: String,
    pub config: Config,
    pub uid: Uid,
    api: Api,
}

impl Side {
    pub async fn open(role: &str, kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self> {
        let args = ClusterArgs { kubeconfig, context };
        let (api, config) = args.connect().with_context(|| format!("cannot find the {role}"))?;
        let uid =
            cluster_uid(&api).await.with_context(|| format!("cannot use the {role} at {}", config.cluster_url))?;
        Ok(Self { context: args.context.unwrap_or(config.cluster_url.to_string()), config, uid, api })
    }

    pub async fn kinds(&self) -> Result<Kinds> {
        published_kinds(&self.api).await.with_context(|| format!("cannot read the kinds of {}", self.context))
    }

    /// Who the operator is there.
    pub async fn user(&self) -> Result<String> {
        self.checked("ask", &SELF_REVIEWS.all(), user_name(&self.api).await)
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>> {
        let found = self.checked("read", path, self.api.find(path).await)?;
        Ok(found.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(self.list_if_served(path).await?.unwrap_or_default())
    }

    /// `None` if the kind has no CRD.
    pub async fn list_if_served(&self, path: &str) -> Result<Option<Vec<Value>>> {
        match self.api.get(path).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => {
                let mut list: Value = serde_json::from_str(&self.checked("list", path, answer)?)?;
                Ok(Some(serde_json::from_value(list["items"].take())?))
            }
        }
    }

    /// Makes `manager`'s fields of an object these, and leaves the others.
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<Meta> {
        let path = objects::path(object);
        Ok(Meta::of(&self.checked("write", &path, self.api.apply(&path, manager, object).await)?)?)
    }

    /// Applies an object unless somebody else has made it. Returns whether it did.
    pub async fn provide(&self, object: &Value, manager: &str) -> Result<bool> {
        let is_ours = self.find(&objects::path(object)).await?.is_none_or(|found| is_made_by_join(&found));
        if is_ours {
            self.apply(object, manager).await?;
        }
        Ok(is_ours)
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Meta> {
        Ok(Meta::of(&self.checked("write", path, self.api.patch(path, patch).await)?)?)
    }

    /// Deletes an object with its dependents, if it exists.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let answer = self.api.delete(path, &json!({"propagationPolicy": "Background"})).await.map(drop);
        self.checked("delete", path, answer.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) }))
    }

    /// Deletes an object if a join has made it.
    pub async fn withdraw(&self, path: &str) -> Result<()> {
        match self.find(path).await? {
            Some(found) if is_made_by_join(&found) => self.delete(path).await,
            _ => Ok(()),
        }
    }

    fn checked<T>(&self, verb: &str, path: &str, answer: Result<T, Error>) -> Result<T> {
        answer.with_context(|| format!("cannot {verb} {path} on {}", self.context))
    }
}

pub fn is_made_by_join(object: &Value) -> bool {
    object["metadata"]["labels"][names::MADE_BY] == objects::JOIN
}

/// Asks until there is an answer.
pub async fn poll<T>(mut ask: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let mut pause = POLL;
    loop {
        if let Some(answer) = ask().await? {
            return Ok(answer);
        }
        tokio::time::sleep(pause).await;
        pause = pause.mul_f32(1.2).min(20 * POLL);
    }
}
