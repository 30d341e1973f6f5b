//! Puts together a Job's status, the dispatcher's reasons, and the trouble that its pods show.

use std::{cmp::Reverse, collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::time::timeout;

use super::{Views, access::User, refusal::Refusal, worker::JobsWorker};
use crate::{
    api::views::Why,
    dispatch::{HubJob, Outcome, Status},
    observe::Key,
    summary::why::summarize,
    trouble::Sign,
};

/// The rest of the answer must not wait long for a worker that hangs.
const PODS_DEADLINE: Duration = Duration::from_secs(2);
const MAX_TROUBLES: usize = 3;

pub async fn explain(views: &Views, user: &User, key: &Key) -> Result<Why, Refusal> {
    let (job, json) = views.read_job(key).await?;
    let mut why = summarize(key.kind, &json, Timestamp::now()).map_err(|error| Refusal::from_hub(error.into()))?;
    if may_have_trouble(&job.status) || (key.kind.is_some() && job.place().is_some()) {
        let found = timeout(PODS_DEADLINE, troubles(views, user, &job)).await.ok().and_then(Result::ok);
        let unread = "Its pods could not be read just now; kubectl describe job shows their trouble.";
        why.summary.extend(found.unwrap_or(Vec::from_iter(job.place().map(|_| unread.into()))));
    }
    views.ask(move |hub, now| hub.dispatcher.explain(&job, why, now)).await
}

fn may_have_trouble(job: &Status) -> bool {
    job.outcome() != Some(Outcome::Success) && (job.progress.failed > 0 || job.active > job.ready.unwrap_or(0))
}

/// One of each kind. Those that last come first, and then the newest.
async fn troubles(views: &Views, user: &User, job: &HubJob) -> Result<Vec<String>, Refusal> {
    let (_slot, worker) = (views.slots.take(&user.name, &job.id.key.namespace)?, JobsWorker::find(views, job).await?);
    let mut signs: Vec<_> = worker.list_pods(None, Sign::in_pod).await?.into_iter().flatten().collect();
    signs.sort_by_key(|sign| sign.time.map(Reverse));
    let mut seen = HashSet::new();
    let kinds = signs.iter().filter(|sign| seen.insert((sign.reason, sign.variant))).take(MAX_TROUBLES);
    Ok(kinds.map(|sign| format!("Trouble with {}", worker.connection.api.scrub(&sign.text))).collect())
}
