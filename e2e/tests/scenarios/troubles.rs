//! What `kubectl describe job` on the hub says of trouble with the pods.

use crate::prelude::*;

/// Waits for a Warning whose line has all these parts. The first is its reason.
#[track_caller]
pub fn await_warning(hub: &Cluster, job: &Value, parts: &[&str]) {
    let Key { namespace, name, .. } = key(job);
    let is_it = |line: &str| line.contains("Warning") && parts.iter().all(|part| line.contains(part));
    // Cheaper to poll than kubectl.
    let events = paths::with(&paths::EVENTS.within(&namespace), "fieldSelector", format!("involvedObject.name={name}"));
    until(&format!("{name} has a Warning with {parts:?}"), || {
        hub.list(&events).iter().find(|event| event["reason"] == parts[0])?;
        let described = hub.kubectl(&["describe", "job", &name, "--namespace", &namespace]).unwrap();
        described.lines().find(|line| is_it(line)).map(|line| println!("{line}"))
    });
}

fn warnings(stage: &Stage) -> Vec<Value> {
    stage.hub.list(&paths::with(&paths::EVENTS.within(&stage.namespace), "fieldSelector", "type=Warning"))
}

#[test]
fn exits_are_folded_across_leaders_and_pods_that_we_stop_are_no_trouble() {
    let stage = Stage::new();
    let (leader, _standby) = (stage.replica(), stage.add_replica(&[]));
    let stopped = stage.start_on_east("stopped", json!({}));
    stopped.edit(json!({"suspend": true}));
    stopped.await_left(&stage.east);

    let job = stage.submit("job", merged(indexed(3, 3), json!({"backoffLimitPerIndex": 0})));
    let pods = job.await_running(&stage.east, 3);
    pods[..2].iter().for_each(|pod| stage.east.kubelet.exit(pod, 3));
    let parts = |count| ["ContainerFailed", count, "On worker east, pod job-", ": container main exited with code 3"];
    await_warning(&stage.hub, &job.get(), &parts("(x2 "));

    leader.terminate();
    leader.await_exit();
    stage.east.kubelet.exit(&pods[2], 3);
    await_warning(&stage.hub, &job.await_condition("Failed"), &parts("(x3 "));
    assert_eq!(warnings(&stage).len(), 1);
}

#[test]
fn pods_that_are_refused_unschedulable_or_evicted_say_why() {
    let stage = Stage::new();
    let evicted = stage.start_on_east("evicted", json!({}));
    let refused = stage.submit("refused", pod(json!({"hostPID": true})));
    // The hub leaves it to the worker's scheduler to find a pod's companion.
    let term = json!({"labelSelector": {"matchLabels": {"app": "none"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let lonely = stage.submit("lonely", pod(json!({"affinity": affinity})));
    let victim = key(&evicted.running(&stage.east)[0]);
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim.name}});
    stage.east.create(&format!("{}/eviction", PODS.at(&victim)), eviction);

    await_warning(&stage.hub, &evicted.get(), &["Evicted", &victim.name, "(EvictionByEvictionAPI)"]);
    await_warning(&stage.hub, &refused.get(), &["FailedCreate", "violates PodSecurity", "hostPID"]);
    await_warning(&stage.hub, &lonely.get(), &["Unschedulable", "fits no node: 0/1 nodes", "pod affinity"]);
    assert_eq!(warnings(&stage).len(), 3);
}
