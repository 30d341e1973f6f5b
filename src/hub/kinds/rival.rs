//! Finds out whether MultiKueue is in use on the hub. Both of us would dispatch what has its value of `managedBy`.

use std::time::Duration;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    api::names::{KUEUE, MULTIKUEUE},
    client::{Api, Error, list},
    dispatch::Input,
    text::clean,
};

/// Kueue's CRDs may be missing, and their versions differ, so there is nothing fixed to watch.
const ASK_EVERY: Duration = Duration::from_secs(3);

pub fn follow(api: Api) -> BoxStream<'static, Input> {
    let next = |(api, told): (Api, Option<Option<String>>)| async move {
        loop {
            let rivalry = match admission_check(&api.within(ASK_EVERY)).await {
                Ok(found) => found.map(|name| format!("MultiKueue is in use on the hub, by AdmissionCheck {name}")),
                Err(error) => Some(format!("it cannot tell whether MultiKueue is in use: {error}")),
            };
            if told.as_ref() != Some(&rivalry) {
                match &rivalry {
                    Some(why) => tracing::error!("no new workload with managedBy {MULTIKUEUE} is claimed: {why}"),
                    None => tracing::info!("MultiKueue is not in use, so workloads with its managedBy are claimed"),
                }
                return Some((Input::Rivalry(rivalry.clone()), (api, Some(rivalry))));
            }
            sleep(ASK_EVERY).await;
        }
    };
    stream::unfold((api, None), next).boxed()
}

/// One that is not Active counts too, since it becomes so when one of its clusters answers.
async fn admission_check(api: &Api) -> Result<Option<String>, Error> {
    let group: Value = match api.get(&format!("/apis/{KUEUE}")).await {
        Err(error) if error.code() == Some(404) => return Ok(None),
        answer => serde_json::from_str(&answer?)?,
    };
    let read = |json: &str| {
        let check: Value = serde_json::from_str(json)?;
        let name = check["metadata"]["name"].as_str().filter(|_| check["spec"]["controllerName"] == MULTIKUEUE);
        Ok(name.map(|name| clean(name, 253)))
    };
    for version in group["versions"].as_array().into_iter().flatten().filter_map(|it| it["groupVersion"].as_str()) {
        match list(api, &format!("/apis/{version}/admissionchecks"), &read).await {
            Err(error) if error.code() == Some(404) => {}
            listed => return Ok(listed?.0.into_iter().next()),
        }
    }
    Ok(None)
}
