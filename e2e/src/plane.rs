//! The processes of one control plane.

use std::{
    path::{Path, PathBuf},
    process::Child,
    sync::Arc,
};

use anyhow::{Result, bail};

use crate::{
    lab::{Lab, free_port, output},
    programs,
};

/// Those that a Job's life depends on. The node controllers would miss the kubelets' heartbeats.
const CONTROLLERS: &str = "job,cronjob,ttl-after-finished,garbagecollector,namespace,serviceaccount,\
    serviceaccount-token,resourcequota,clusterrole-aggregation";
/// The aggregation layer. Its authority also signs users' certificates, so only the name tells the front proxy apart.
const FRONT_PROXY: [&str; 7] = [
    "--requestheader-client-ca-file=ca.crt",
    "--requestheader-allowed-names=front-proxy",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    "--proxy-client-cert-file=front-proxy.crt",
    "--proxy-client-key-file=front-proxy.key",
];
/// On by default from Kubernetes 1.34, and in need of a newer etcd than conda-forge has.
const GATES: &str =
    "WatchList=false,ListFromCacheSnapshot=false,SizeBasedListCostEstimate=false,DetectCacheInconsistency=false";

pub struct Plane {
    lab: Arc<Lab>,
    name: String,
    programs: PathBuf,
    pub port: u16,
    processes: Vec<(String, Child)>,
}

impl Plane {
    /// Starts the API server, and does not wait for it.
    pub fn start(lab: &Arc<Lab>, name: &str, extra_flags: &[&str]) -> Result<Self> {
        let programs = programs::version_of(name)?.map_or(Ok(lab.programs.clone()), |v| programs::kubernetes(&v))?;
        let mut plane =
            Self { lab: lab.clone(), name: name.into(), programs, port: free_port(), processes: Vec::new() };
        let mut flags = vec![
            format!("--etcd-servers={}", lab.etcd_url),
            format!("--etcd-prefix=/{name}"),
            format!("--secure-port={}", plane.port),
            format!("--service-account-issuer=https://{name}.invalid"),
        ];
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--client-ca-file=ca.crt",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            // It taints each new node until the node controller has seen it.
            "--disable-admission-plugins=TaintNodesByCondition",
        ];
        let front_proxy = FRONT_PROXY.iter().filter(|_| name == "hub");
        flags.extend(fixed.iter().chain(front_proxy).chain(extra_flags).map(|flag| flag.to_string()));
        if output(lab.command(plane.programs.join("kube-apiserver")).arg("--version"))?.as_str() >= "Kubernetes v1.34" {
            flags.push(format!("--feature-gates={GATES}"));
        }
        plane.run("kube-apiserver", &flags)?;
        Ok(plane)
    }

    pub fn start_controllers(&mut self, kubeconfig: &Path) -> Result<()> {
        let common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"];
        let mut flags = common.map(String::from).to_vec();
        flags.push(format!("--kubeconfig={}", kubeconfig.display()));
        self.run("kube-scheduler", &flags)?;
        flags.push(format!("--controllers={CONTROLLERS}"));
        flags.extend(["--service-account-private-key-file=tls.key", "--root-ca-file=ca.crt"].map(String::from));
        self.run("kube-controller-manager", &flags)
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().map(|(_, process)| process.id())
    }

    /// Fails with the end of its log if a process has exited.
    pub fn check(&mut self) -> Result<()> {
        for (name, process) in &mut self.processes {
            if let Some(status) = process.try_wait()? {
                let log = self.lab.log(name);
                bail!("{name} ended with {status}: {}", log.lines().last().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn run(&mut self, program: &str, flags: &[String]) -> Result<()> {
        let name = format!("{}-{program}", self.name);
        let process = self.lab.spawn(&name, self.lab.command(self.programs.join(program)).args(flags))?;
        self.processes.push((name, process));
        Ok(())
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        for (_, process) in &mut self.processes {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
