//! Credentials that expire, and those that come from a plugin on the hub.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;

use crate::prelude::*;

/// It prints the file that is its argument, with an expiry two seconds ahead, and counts its runs.
const PLUGIN: &str = r#"echo "$KUBERNETES_EXEC_INFO $GREETING" >> "$0.runs"
read -r credential < "$0" || { echo "please log in" >&2; exit 3; }
printf '{"status": {%s, "expirationTimestamp": "%s"}}' "$credential" "$(/bin/date -u -d '2 seconds' +%FT%TZ)""#;

/// Starts the hub with a plugin for east, and returns the file that the plugin reads.
fn start_with_plugin(stage: &Stage) -> PathBuf {
    let file = stage.hub.lab.write(&format!("{}.credential", stage.namespace), "").unwrap();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/bin/sh",
        "args": ["-c", PLUGIN, file],
        "env": [{"name": "GREETING", "value": "hello"}],
    });
    let plugins = stage.hub.lab.write("plugins", &stage.east.kubeconfig(json!({"exec": exec})).to_string()).unwrap();
    stage.add_replica(&["--credential-plugins", plugins.to_str().unwrap()]);
    file
}

fn issue(file: &Path, credential: Value) {
    let (fields, draft) = (credential.to_string(), file.with_extension("draft"));
    fs::write(&draft, format!("{}\n", &fields[1..fields.len() - 1])).unwrap();
    fs::rename(draft, file).unwrap();
}

fn runs(file: &Path) -> Vec<String> {
    fs::read_to_string(format!("{}.runs", file.display())).unwrap_or_default().lines().map(String::from).collect()
}

#[test]
fn a_plugins_token_is_renewed_without_a_new_connection() {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({}));
    let file = start_with_plugin(&stage);
    stage.set_kubeconfig("east", stage.east.kubeconfig(json!({})));
    stage.add_worker_cluster("east", json!({"lostAfter": "1s"}));
    assert_contains(stage.await_reason("east", "PluginFailed"), "exit status: 3");
    assert_contains(stage.replica().log(), "please log in");

    issue(&file, json!({"token": stage.east.token("jobferry-worker")}));
    let job = stage.start_on_east("kept", json!({}));
    let before = runs(&file).len();
    until("it has run again", || (runs(&file).len() > before + 1).then_some(()));
    assert!(runs(&file)[0].contains(r#""interactive":false"#) && runs(&file)[0].ends_with("hello"));
    assert_eq!(stage.replica().log().matches("worker is Ready").count(), 1);

    issue(&file, json!({"token": "not-a-token"}));
    stage.await_reason("east", "Unauthorized");
    issue(&file, json!({"token": stage.east.token("jobferry-worker")}));
    job.assert_undisturbed();
}

#[test]
fn a_joined_user_gets_a_certificate_from_the_plugin_and_no_other_server_does() {
    let stage = Stage::empty();
    stage.east.add_node("east-1", json!({}));
    let (file, terminal, user) = (start_with_plugin(&stage), stage.terminal(), "cloud'robot\"");
    stage.set_kubeconfig("west", stage.west.kubeconfig(json!({})));
    stage.add_worker_cluster("west", json!({}));
    assert_contains(stage.await_reason("west", "BadKubeconfig"), "no credential plugin for its server");
    assert_eq!(runs(&file).len(), 0);

    let (certificate, key) = stage.hub.lab.certify(user, "none").unwrap();
    issue(&file, json!({"clientCertificateData": certificate, "clientKeyData": key}));
    terminal.run(&format!("join east --user {user}")).unwrap();
    assert_contains(terminal.run("join east").unwrap(), user);
    stage.settle();
    let patch = ["label", "namespace", "kube-public", "a=b", "--dry-run=server", "--as", user];
    assert_contains(stage.east.kubectl(&patch).unwrap_err().to_string(), "only objects that it made");
    terminal.run("leave east").unwrap();
}

#[test]
fn a_bad_plugin_file_stops_the_hub() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("plugins");
    let good = "contexts: [{name: c, context: {cluster: c, user: u}}]\nclusters: [{name: c, cluster: {server: 'https://c.example'}}]\n\
                users: [{name: u, user: {exec: {apiVersion: v1, command: login}}}]";
    let cases = [
        (good.replace("https", "http"), "https://"),
        (good.replace("server:", "insecure-skip-tls-verify: true, server:"), "insecure-skip-tls-verify"),
        (good.replace(", command: login", ""), "needs a command"),
        (good.replace("exec: {apiVersion: v1, command: login}", "token: x"), "no context whose user has `exec`"),
    ];
    for (text, cause) in cases {
        fs::write(&file, text).unwrap();
        assert_contains(complaint(&["hub", "--credential-plugins", file.to_str().unwrap()]), cause);
    }
}

#[test]
fn an_expiry_shows_in_the_status_and_in_a_metric() {
    let stage = Stage::new();
    let expiry = |worker: &Value| text(&worker["status"]["credentialExpires"]).parse::<Timestamp>().unwrap();
    let east = stage.hub.get(&worker_cluster("east"));
    assert_eq!((expiry(&east).duration_since(Timestamp::now()).as_hours() + 1) / 24, 30);
    assert_eq!(condition(&east, "Ready")["reason"], "Connected");

    let (user, day) = ("system:serviceaccount:jobferry-system:jobferry-worker", Duration::from_hours(24));
    let user = sandbox::user_with(stage.east.lab.certify_for(user, "none", day).unwrap());
    stage.set_kubeconfig("east", stage.east.kubeconfig(user));
    assert_contains(stage.await_reason("east", "CredentialExpiring"), "jobferry join east --rotate");
    let end = expiry(&stage.hub.get(&worker_cluster("east")));
    assert_eq!(end.duration_since(Timestamp::now()).as_hours(), 23);
    let metric = "jobferry_worker_credential_expiry_timestamp_seconds{worker=\"east\"}";
    until("the metric shows it", || (stage.replica().metric(metric) == end.as_second() as u64).then_some(()));
}
