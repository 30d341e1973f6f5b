//! What the hub says of pods that fail under a real kubelet.

use sandbox::containers::{Machine, isolated};

use crate::{prelude::*, troubles::await_warning};

fn shell(line: &str) -> Value {
    json!({"name": "main", "image": "busybox:sandbox", "command": ["sh", "-c", line]})
}

fn with_main(fields: Value) -> Value {
    json!({"containers": [merged(shell("true"), fields)]})
}

/// Each has a Job's name, its pod's spec, and the parts of its Warning.
fn cases(registry: u16) -> [(&'static str, Value, &'static [&'static str]); 6] {
    let image = json!({"image": format!("127.0.0.1:{registry}/none:1")});
    let variable = json!({"name": "RATE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "rate"}}});
    let volume = json!({"name": "files", "configMap": {"name": "settings", "items": [{"key": "seed", "path": "x"}]}});
    let mounting = with_main(json!({"volumeMounts": [{"name": "files", "mountPath": "/files"}]}));
    let greedy =
        merged(shell("x=x; while true; do x=$x$x; done"), json!({"resources": {"limits": {"memory": "32Mi"}}}));
    let init = merged(shell("exit 7"), json!({"name": "fetch"}));
    [
        ("image", with_main(image), &["ImagePullFailed", "container main cannot get its image", "/none:1"]),
        ("key", with_main(json!({"env": [variable]})), &["CannotStart", "couldn't find key rate in ConfigMap"]),
        ("volume", merged(mounting, json!({"volumes": [volume]})), &["FailedMount", "non-existent config key: seed"]),
        ("memory", with_main(greedy), &["OOMKilled", "container main ran out of memory"]),
        (
            "exit",
            with_main(shell("echo no input > /dev/termination-log; exit 3")),
            &["ContainerFailed", "container main exited with code 3: no input"],
        ),
        (
            "init",
            merged(with_main(json!({})), json!({"initContainers": [init], "restartPolicy": "OnFailure"})),
            &["ContainerFailed", "(x2 ", "init container fetch exited with code 7"],
        ),
    ]
}

#[test]
#[ignore = "run by make test-containers"]
fn each_real_failure_shows_its_cause_on_the_hub() {
    isolated(|| {
        let stage = Stage::empty();
        let machine = Machine::start(&stage.east, json!([])).unwrap();
        machine.add_network_plugin().unwrap();
        stage.open(json!({}));
        let settings = json!({"metadata": {"name": "settings"}, "data": {"other": "1"}});
        stage.east.create(&paths::CONFIG_MAPS.within("default"), settings.clone());
        stage.hub.create(&paths::CONFIG_MAPS.within("default"), settings);
        // The worker's API server stands in for a registry that refuses.
        let jobs = cases(stage.east.relay.port).map(|(name, spec, parts)| {
            let spec = pod(merged(spec, json!({"hostNetwork": true})));
            (stage.submit_with(json!({"name": name, "namespace": "default"}), spec), parts)
        });
        jobs.iter().for_each(|(job, parts)| await_warning(&stage.hub, &job.get(), parts));
    });
}
