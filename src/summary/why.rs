//! What a Job's own status says of it, in plain words.

use jiff::Timestamp;

use super::{age, seen::Seen};
use crate::{
    api::{names, views::Why},
    dispatch::{Outcome, Record, Status},
    kinds::KindRef,
    observe::{Decoded, Key},
};

/// `json` is any Job of the hub or any workload of this kind, ours or not.
pub fn summarize(kind: Option<KindRef>, json: &str, now: Timestamp) -> Decoded<Why> {
    let seen = Seen::decode(kind, json)?;
    let (key, status) = (seen.key(), &seen.status);
    let (job, said) = (title(&key), status.condition(names::DISPATCHED));
    let ago = |then: Option<Timestamp>| age(then.unwrap_or(now), now);
    let logs = format!("jobferry logs {} -n {}", key.argument(), key.namespace);
    // The condition is False both while the Job is suspended and while it waits.
    let resumed = status.condition("Suspended").and_then(|suspended| suspended.last_transition_time);
    let state = said.map(|said| (&*said.reason, ago(said.last_transition_time.max(resumed))));
    let ending =
        ending(status).filter(|_| status.is_finished() || said.is_none_or(|said| said.reason != "StatusStale"));
    let has_ended = ending.is_some();
    let (headline, remedy) = match (ending, state) {
        (_, None) => return Ok(unclaimed(&key, seen.spec.managed_by.as_deref().unwrap_or_default())),
        (Some((Outcome::Success, words)), _) => (format!("{job} {words}"), None),
        (Some((Outcome::Failure, words)), _) => {
            // Kubernetes deletes the pods that run into a deadline.
            let has_pods = (status.progress.failed > 0 || kind.is_some()) && !words.contains("(DeadlineExceeded)");
            let output = if has_pods { format!(" For its output, run: {logs}") } else { String::new() };
            let remedy = format!("A failed {} does not run again: submit it anew.{output}", key.kind_name());
            (format!("{job} {words}"), Some(remedy))
        }
        (None, Some(("Waiting", since))) => (format!("{job} has been waiting for {since}."), None),
        (None, Some(("Suspended", _))) => {
            let field = kind.map_or("spec.suspend".into(), |kind| kind.suspend.to_string());
            (format!("{job} is suspended."), Some(format!("Set its {field} to false.")))
        }
        (None, Some(("Dispatched", _))) if seen.is_running() => (format!("{job} is running."), None),
        (None, Some(("Dispatched", _))) => {
            let describe =
                format!("kubectl describe {} {} -n {}", key.kind_name().to_lowercase(), key.name, key.namespace);
            (
                format!("{job} has a worker, and no pod of it is ready."),
                Some(format!("If that lasts, see the Events in: {describe}")),
            )
        }
        (None, Some(("Moving", _))) => (format!("{job} is leaving its worker."), None),
        (None, Some(("StatusStale", since))) => (format!("There has been no news of {job} for {since}."), None),
        (None, Some(_)) => (format!("{job} is on no worker."), None),
    };
    // It would only repeat the worker of a Job that has ended.
    let detail = said.filter(|_| !has_ended).map(|said| said.message.clone());
    let summary = [Some(headline), detail, count_pods(status)];
    Ok(Why { summary: summary.into_iter().flatten().collect(), remedy, workers: Vec::new() })
}

fn title(key: &Key) -> String {
    format!("{} {}", key.kind_name(), key.name)
}

fn unclaimed(key: &Key, manager: &str) -> Why {
    let (job, claim) = (title(key), key.kind.and_then(|kind| kind.claim.as_ref()).map(|claim| claim.as_str()));
    let is_hubs = ["", names::JOB_CONTROLLER].contains(&manager) || claim.is_some_and(|claim| claim != manager);
    let field = key.kind.map_or("spec.managedBy".into(), |kind| kind.managed_by.to_string());
    let (summary, remedy) = match (!is_hubs).then_some(manager) {
        None => (
            format!("{job} is not jobferry's: the hub's own {} controller runs it.", key.kind_name()),
            format!("Submit it anew with {field}: {}", claim.unwrap_or(names::DISPATCHER)),
        ),
        Some(manager) => (
            format!("jobferry has not taken up {job}."),
            format!("If that lasts, the operator should check that jobferry hub runs, and claims {manager}."),
        ),
    };
    Why { summary: vec![summary], remedy: Some(remedy), workers: Vec::new() }
}

fn ending(status: &Status) -> Option<(Outcome, String)> {
    let outcome = status.outcome()?;
    let worker =
        Record::read(status).and_then(|record| record.place).map(|place| format!(" on worker {}", place.worker));
    let worker = worker.unwrap_or_default();
    let words = match outcome {
        Outcome::Success => format!("has succeeded{worker}."),
        Outcome::Failure => {
            let cause = outcome.conditions().into_iter().find_map(|kind| status.condition(kind))?;
            format!("has failed{worker}: {} ({}).", cause.message.trim_end_matches('.'), cause.reason)
        }
    };
    Some((outcome, words))
}

fn count_pods(status: &Status) -> Option<String> {
    let (ready, progress) = (status.ready.unwrap_or(0), &status.progress);
    let counts = [
        (ready, "ready"),
        (status.active.saturating_sub(ready), "not ready"),
        (status.terminating.unwrap_or(0), "stopping"),
        (progress.succeeded, "succeeded"),
        (progress.failed, "failed"),
    ];
    let counts: Vec<_> =
        counts.iter().filter(|each| each.0 > 0).map(|(count, state)| format!("{count} {state}")).collect();
    (!counts.is_empty()).then(|| format!("Pods: {}.", counts.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn summary(manager: Option<&str>, status: Value) -> Vec<String> {
        let job = json!({"metadata": {"name": "a"}, "spec": {"managedBy": manager}, "status": status});
        summarize(None, &job.to_string(), "2027-01-01T02:05:09Z".parse().unwrap()).unwrap().summary
    }

    fn said(reason: &str) -> Value {
        json!({"type": names::DISPATCHED, "reason": reason, "message": "So.", "lastTransitionTime": "2027-01-01T00:00:00Z"})
    }

    #[test]
    fn each_state_has_its_own_words() {
        let ours = |status| summary(Some(names::DISPATCHER), status);
        assert_eq!(ours(json!({"conditions": [said("Waiting")]})), ["Job a has been waiting for 125m.", "So."]);
        let running = json!({"conditions": [said("Dispatched")], "active": 3, "ready": 1, "failed": 4});
        assert_eq!(ours(running), ["Job a is running.", "So.", "Pods: 1 ready, 2 not ready, 4 failed."]);
        let failed = json!({"type": "Failed", "status": "True", "reason": "DeadlineExceeded", "message": "Too late"});
        assert_eq!(
            ours(json!({"conditions": [said("Ended"), failed]}))[0],
            "Job a has failed: Too late (DeadlineExceeded)."
        );
        let resumed = json!({"type": "Suspended", "status": "False", "lastTransitionTime": "2027-01-01T02:05:00Z"});
        assert_eq!(ours(json!({"conditions": [said("Waiting"), resumed]}))[0], "Job a has been waiting for 9s.");
        let ending = json!({"type": "FailureTarget", "status": "True"});
        assert!(ours(json!({"conditions": [said("StatusStale"), ending]}))[0].starts_with("There has been no news"));
        assert_eq!(ours(json!({})), ["jobferry has not taken up Job a."]);
        assert!(summary(None, json!({}))[0].contains("the hub's own Job controller"));
    }
}
