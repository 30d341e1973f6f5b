//! Which cluster a client talks to, and as whom.

use serde_json::{Value, json};

use super::{
    Api, Error,
    paths::{NAMESPACES, SELF_REVIEWS},
};
use crate::observe::{Key, Meta, Uid};

/// The UID of its `kube-system` namespace.
pub async fn cluster_uid(api: &Api) -> Result<Uid, Error> {
    let uid = Meta::of(&api.get(&NAMESPACES.at(&Key::new("", "kube-system"))).await?)?.uid;
    // It is stored in records and labels.
    let is_label = (1..=63).contains(&uid.len()) && uid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if is_label { Ok(uid) } else { Err(Error::Undecodable) }
}

pub async fn user_name(api: &Api) -> Result<String, Error> {
    let review: Value = serde_json::from_str(&api.create(&SELF_REVIEWS.all(), &json!({})).await?)?;
    Ok(review["status"]["userInfo"]["username"].as_str().unwrap_or_default().into())
}
