//! What the chart renders, without a cluster.

use std::fs;

use sandbox::{helm, manifests, repository};

use crate::prelude::*;

fn render(values: Value) -> anyhow::Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&helm::template(&["--set-json", &values.to_string()])?)?)
}

fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

#[test]
fn generated_manifests_are_current() {
    for (path, text) in manifests::generate().unwrap() {
        let stored = fs::read_to_string(repository(&format!("manifests/{path}"))).unwrap_or_default();
        assert!(stored == text, "manifests/{path} is out of date; run: make manifests");
    }
}

#[test]
fn the_chart_has_the_programs_version_and_keeps_all_its_crds() {
    let chart: Value =
        serde_saphyr::from_str(&fs::read_to_string(repository("manifests/chart/Chart.yaml")).unwrap()).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);

    let objects = render(json!({"agent": {"enabled": true}})).unwrap();
    for crd in serde_saphyr::from_multiple::<Value>(&jobferry::api::crds().unwrap()).unwrap() {
        let annotations = &named(&objects, "CustomResourceDefinition", &key(&crd).name)["metadata"]["annotations"];
        assert_eq!(annotations["helm.sh/resource-policy"], "keep");
    }
}

#[test]
fn mistakes_in_the_values_are_refused() {
    let mistakes = [
        ("--namespace=default", "pass --namespace jobferry-system"),
        ("--set=hub.enabled=false", "nothing to install"),
        ("--set=hub.replica=3", "'replica' not allowed"),
        ("--set=hub.views.port=8080", "must differ"),
        ("--set=agent.port=80", "/agent/port"),
        ("--set=image.repository=registry.example:5000/jobferry:1", "/image/repository"),
        ("--set=apiServer.host=https://10.0.0.1", "/apiServer/host"),
        ("--set=hub.managedBy={dispatcher}", "/hub/managedBy"),
        ("--set=admissionPolicy.enabled=true", "serves no MutatingAdmissionPolicy"),
        (
            "--set=admissionPolicy.enabled=true,admissionPolicy.version=v1,agent.enabled=true,hub.enabled=false",
            "needs hub",
        ),
    ];
    for (flag, message) in mistakes {
        assert_contains(helm::template(&[flag]).unwrap_err().to_string(), message);
    }
}

#[test]
fn credential_plugins_are_mounted_and_a_change_restarts_the_hub() {
    let with_plugin = |command: &str| {
        let plugins = json!({"users": [{"name": "cloud", "user": {"exec": {"command": command}}}]});
        let objects = render(json!({"hub": {"credentialPlugins": plugins}})).unwrap();
        let file = &named(&objects, "ConfigMap", "jobferry-hub")["data"]["credential-plugins.yaml"];
        assert_eq!(serde_saphyr::from_str::<Value>(text(file)).unwrap(), plugins);
        named(&objects, "Deployment", "jobferry-hub")["spec"]["template"].clone()
    };
    let (before, after) = (with_plugin("/plugins/one"), with_plugin("/plugins/two"));
    assert_ne!(before["metadata"], after["metadata"]);

    let hub = &after["spec"]["containers"][0];
    let flag = format!("--credential-plugins={}/credential-plugins.yaml", text(&hub["volumeMounts"][0]["mountPath"]));
    assert!(items(&hub["args"]).contains(&flag.into()), "{hub}");
    assert_eq!(hub["env"][0], json!({"name": "HOME", "value": hub["volumeMounts"][1]["mountPath"]}));
}

#[test]
fn alerts_and_the_dashboard_are_shipped_unchanged() {
    let values = json!({"podMonitor": true, "prometheusRule": true, "dashboard": true, "labels": {"release": "mine"}});
    let objects = render(json!({"monitoring": values})).unwrap();
    let [monitor, rule, dashboard] =
        ["PodMonitor", "PrometheusRule", "ConfigMap"].map(|kind| named(&objects, kind, "jobferry-monitoring"));
    let file = |name| fs::read_to_string(repository(&format!("manifests/chart/files/{name}"))).unwrap();
    assert_eq!(rule["spec"], serde_saphyr::from_str::<Value>(&file("alerts.yaml")).unwrap());
    assert_eq!(dashboard["data"]["jobferry.json"], file("dashboard.json"));
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!([monitor, rule, dashboard].map(|object| &object["metadata"]["labels"]["release"]), ["mine"; 3]);

    let pod = &named(&objects, "Deployment", "jobferry-hub")["spec"]["template"];
    let labels = &pod["metadata"]["labels"];
    assert_eq!(&merged(labels.clone(), monitor["spec"]["selector"]["matchLabels"].clone()), labels);
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["name"]);
}

#[test]
fn nothing_of_the_aggregated_api_is_left_when_it_is_off_or_has_no_replica() {
    let has_views = |hub| render(json!({"hub": hub})).unwrap().iter().any(|all| all.to_string().contains("views"));
    assert_eq!(
        [json!({}), json!({"views": {"enabled": false}}), json!({"replicas": 0})].map(has_views),
        [true, false, false]
    );
}
