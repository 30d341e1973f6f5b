//! One cluster of the sandbox, as its administrator uses it.

use std::{fs::File, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use jobferry::{
    client::{Api, Error, kubeconfig, paths},
    observe::Key,
    time::whole_seconds,
};
use serde_json::{Value, json};

use crate::{
    Lab, Ledger, RUNTIME, Relay,
    kubelet::Kubelet,
    lab::output,
    objects::{holds, items, key, merged, node, text},
    plane::Plane,
    repository, until,
    wait::poll,
};

const START_DEADLINE: Duration = Duration::from_mins(3);
/// Deleting a large collection on a busy machine takes long.
const REQUEST_DEADLINE: Duration = Duration::from_mins(1);

pub struct Cluster {
    pub name: String,
    pub api: Api,
    /// The administrator's. It bypasses the relay.
    pub kubeconfig_file: PathBuf,
    /// jobferry reaches the cluster through it.
    pub relay: Relay,
    pub kubelet: Kubelet,
    pub lab: Arc<Lab>,
    plane: Plane,
}

impl Cluster {
    pub fn start(lab: &Arc<Lab>, name: &str, flags: &[&str], ledger: &Ledger) -> Result<Self> {
        let mut cluster = Self::without_controllers(lab, name, flags, ledger)?;
        cluster.plane.start_controllers(&cluster.kubeconfig_file)?;
        await_path(&mut cluster.plane, &cluster.api, name, "/api/v1/namespaces/default/serviceaccounts/default")?;
        Ok(cluster)
    }

    /// Only an API server, so no Job gets pods.
    pub fn without_controllers(lab: &Arc<Lab>, name: &str, flags: &[&str], ledger: &Ledger) -> Result<Self> {
        let _runtime = RUNTIME.enter();
        let mut plane = Plane::start(lab, name, flags)?;
        let admin =
            kubeconfig_for(lab, name, plane.port, user_with(lab.certify("admin", "system:masters")?)).to_string();
        let kubeconfig_file = lab.write(&format!("{name}.kubeconfig"), &admin)?;
        let api = Api::new(&kubeconfig::vet(admin.as_bytes())?)?.within(REQUEST_DEADLINE);
        await_path(&mut plane, &api, name, "/readyz")?;
        let (relay, kubelet) = (Relay::start(plane.port)?, Kubelet::start(name, &api, ledger));
        Ok(Self { name: name.into(), api, kubeconfig_file, relay, kubelet, lab: lab.clone(), plane })
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.plane.pids()
    }

    /// A cluster with nothing installed, in a lab of its own.
    pub fn bare(flags: &[&str]) -> Result<Self> {
        Self::start(&Arc::new(Lab::start()?), "bare", flags, &Ledger::default())
    }

    /// A kubeconfig that leads through the relay, with this entry for its user.
    pub fn kubeconfig(&self, user: Value) -> Value {
        kubeconfig_for(&self.lab, &self.name, self.relay.port, user)
    }

    /// The same past the relay, which would cost time.
    pub fn direct_kubeconfig(&self, user: Value) -> Value {
        kubeconfig_for(&self.lab, &self.name, self.plane.port, user)
    }

    /// A user's entry with a client certificate.
    pub fn certified(&self, user: &str, group: &str) -> Value {
        user_with(self.lab.certify(user, group).expect("a client certificate"))
    }

    /// A token of one of jobferry's service accounts.
    pub fn token(&self, account: &str) -> String {
        let path = format!("/api/v1/namespaces/jobferry-system/serviceaccounts/{account}/token");
        let issued = self.create(&path, json!({"spec": {"expirationSeconds": 30 * 24 * 3600}}));
        issued["status"]["token"].as_str().expect("a token").into()
    }

    /// `Null` if there is no such object.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let found = async { self.api.find(path).await.map(|json| json.unwrap_or("null".into())) };
        self.answer(path, found)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap_or_default()
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: Value) -> Value {
        self.answer(path, self.api.create(path, &object))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.answer(path, self.api.patch(path, &patch))
    }

    /// Deletes an object or a collection, with its dependents, if it exists.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.delete_with(path, json!({"propagationPolicy": "Background"}));
    }

    #[track_caller]
    pub fn delete_with(&self, path: &str, options: Value) {
        let outcome = RUNTIME.block_on(self.api.delete(path, &options));
        assert!(outcome.as_ref().err().is_none_or(Error::is_not_found), "{} {path}: {outcome:?}", self.name);
    }

    #[track_caller]
    fn answer(&self, path: &str, request: impl Future<Output = Result<String, Error>>) -> Value {
        match RUNTIME.block_on(request) {
            Ok(json) => serde_json::from_str(&json).expect("JSON"),
            Err(error) => panic!("{} {path}: {error}", self.name),
        }
    }

    /// Waits until the object exists and passes the check.
    #[track_caller]
    pub fn await_object(&self, path: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        until(&format!("{path} on {} {what}", self.name), || Some(self.get(path)).filter(|o| !o.is_null() && check(o)))
    }

    #[track_caller]
    pub fn await_gone(&self, path: &str) {
        until(&format!("{path} is gone from {}", self.name), || self.get(path).is_null().then_some(()));
    }

    /// A Ready node with 8 CPUs, 32 GiB and 110 pods, unless `resources` says otherwise.
    pub fn add_node(&self, name: &str, resources: Value) {
        self.create(&paths::NODES.all(), node(name, resources));
    }

    /// Waits until the API server serves them.
    pub fn install_crds(&self, yaml: &str) -> Result<()> {
        self.apply(yaml)?;
        for crd in self.list(&paths::DEFINITIONS.all()) {
            self.await_object(&paths::DEFINITIONS.at(&key(&crd)), "is established", |crd| holds(crd, "Established"));
        }
        Ok(())
    }

    /// Its Secret has the same name, unless `spec` says otherwise.
    pub fn add_worker_cluster(&self, name: &str, spec: Value) {
        let spec = merged(json!({"kubeconfigSecretRef": {"name": name}}), spec);
        let object = json!({"apiVersion": "jobferry.io/v1alpha1", "kind": "WorkerCluster", "metadata": {"name": name}, "spec": spec});
        self.create(&paths::WORKER_CLUSTERS.all(), object);
    }

    /// Reports a condition with a fresh heartbeat, as Node Problem Detector does.
    pub fn set_condition(&self, node: &str, kind: &str, status: &str) {
        let (path, now) = (paths::NODES.status_at(&Key::new("", node)), whole_seconds(Timestamp::now()));
        let mut conditions = items(&self.get(&path)["status"]["conditions"]).to_vec();
        conditions.retain(|condition| condition["type"] != kind);
        conditions.push(json!({"type": kind, "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now}));
        self.patch(&path, json!({"status": {"conditions": conditions}}));
    }

    /// Applies one of the files in `manifests/`.
    pub fn install(&self, manifest: &str) -> Result<String> {
        self.apply(&std::fs::read_to_string(repository(&format!("manifests/{manifest}.yaml")))?)
    }

    /// Takes from one of jobferry's accounts all but these verbs on a resource, and waits until that is in force.
    pub fn set_verbs(&self, account: &str, resource: &str, verbs: &[&str]) {
        let path = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{account}");
        let mut rules = items(&self.get(&path)["rules"]).to_vec();
        let rule = rules.iter_mut().find(|rule| rule["resources"][0] == resource).expect("a rule for the resource");
        let before = std::mem::replace(&mut rule["verbs"], json!(verbs));
        self.patch(&path, json!({"rules": rules}));
        let lost = items(&before).iter().map(text).find(|verb| !verbs.contains(verb)).expect("a verb to take");
        let user = format!("--as=system:serviceaccount:jobferry-system:{account}");
        until("the right is gone", || self.kubectl(&["auth", "can-i", lost, resource, &user]).err());
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        output(self.lab.command("kubectl").env("KUBECONFIG", &self.kubeconfig_file).args(arguments))
    }

    pub fn apply(&self, yaml: &str) -> Result<String> {
        let file = File::open(self.lab.write(&format!("{}-applied.yaml", self.name), yaml)?)?;
        output(self.lab.command("kubectl").env("KUBECONFIG", &self.kubeconfig_file).args(["apply", "-f-"]).stdin(file))
    }
}

fn await_path(plane: &mut Plane, api: &Api, name: &str, path: &str) -> Result<()> {
    let probe = || plane.check().map(|()| RUNTIME.block_on(api.get(path)).ok()).transpose();
    poll(START_DEADLINE, &format!("cluster {name} serves {path}"), probe)?.map(drop)
}

/// A user's entry with this certificate and key.
pub fn user_with((certificate, key): (String, String)) -> Value {
    json!({"client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key)})
}

pub fn kubeconfig_for(lab: &Lab, name: &str, port: u16, user: Value) -> Value {
    let authority = BASE64_STANDARD.encode(lab.authority());
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": authority});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    })
}
