//! A node with a real kubelet and its own containerd. Its processes end with the namespaces.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use jobferry::{client::paths::NODES, observe::Key};
use serde_json::{Value, json};

use super::{ADDRESS, ADDRESS_VARIABLE, SERVICE_ADDRESS};
use crate::{Cluster, Image, Relay, free_port, lab::output, until};

/// Those that the sandbox's simulated pods do without.
const CONTROLLERS: &str =
    "--controllers=deployment,replicaset,disruption,endpoint,endpointslice,root-ca-cert-publisher";
const NETWORK_PLUGINS: &str = "/usr/lib/cni";

pub struct Machine<'a> {
    cluster: &'a Cluster,
    /// The node's name.
    pub name: String,
    folder: PathBuf,
}

impl<'a> Machine<'a> {
    /// It takes the place of the cluster's stand-in kubelet, and holds [`Image::busybox`].
    /// The node registers with these taints, and is not Ready before [`Machine::add_network_plugin`].
    pub fn start(cluster: &'a Cluster, taints: Value) -> Result<Self> {
        ensure!(env::var_os(ADDRESS_VARIABLE).is_some(), "a real kubelet may only run within `isolated`");
        cluster.kubelet.retire();
        let name = format!("{}-machine", cluster.name);
        let machine = Self { cluster, folder: cluster.lab.folder.join(&name), name };
        fs::create_dir_all(machine.folder.join("cni"))?;
        machine.run("kube-controller-manager", &[CONTROLLERS, "--leader-elect=false", "--secure-port=0"])?;
        machine.start_containerd()?;
        machine.load(&Image::busybox()?)?;
        machine.start_kubelet(taints)?;
        cluster.await_object(&NODES.at(&Key::new("", &machine.name)), "has registered", |_| true);
        Ok(machine)
    }

    pub fn load(&self, image: &Image) -> Result<()> {
        let archive = self.folder.join("image.tar");
        fs::write(&archive, image.archive()?)?;
        output(self.ctr().args(["images", "import", "--snapshotter=native"]).arg(archive)).map(drop)
    }

    /// All machines take their pods' addresses from one pool, and each reaches every pod.
    pub fn add_network_plugin(&self) -> Result<()> {
        ensure!(Path::new(NETWORK_PLUGINS).join("ptp").exists(), "install containernetworking-plugins");
        let pool = json!({"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
        let network = json!({"cniVersion": "0.3.1", "name": "pods", "type": "ptp", "ipam": pool});
        Ok(fs::write(self.folder.join("cni/pods.conf"), network.to_string())?)
    }

    /// Does kube-proxy's work for the Service `kubernetes`. Only one cluster can have that address.
    pub fn serve_kubernetes_service(&self) -> Result<Relay> {
        output(Command::new("ip").args(["address", "add", SERVICE_ADDRESS, "dev", "node"]))?;
        Ok(Relay::start_at((SERVICE_ADDRESS, 443), self.cluster.relay.port)?)
    }

    fn socket(&self) -> PathBuf {
        self.folder.join("containerd.sock")
    }

    fn ctr(&self) -> Command {
        let mut ctr = Command::new("ctr");
        ctr.arg("--namespace=k8s.io").arg("--address").arg(self.socket());
        ctr
    }

    fn start_containerd(&self) -> Result<()> {
        let folder = self.folder.display();
        // The plugins that are off would load kernel modules or an AppArmor profile, or write to /opt.
        let config = format!(
            r#"
            version = 2
            root = "{folder}/containerd"
            state = "{folder}/state"
            disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.overlayfs"]
            [plugins."io.containerd.grpc.v1.cri"]
            disable_apparmor = true
            restrict_oom_score_adj = true
            sandbox_image = "busybox:sandbox"
            containerd.snapshotter = "native"
            cni.bin_dir = "{NETWORK_PLUGINS}"
            cni.conf_dir = "{folder}/cni"
            "#
        );
        let mut containerd = self.cluster.lab.command(which::which("containerd").context("install containerd")?);
        containerd.arg("--config").arg(self.cluster.lab.write(&format!("{}.toml", self.name), &config)?);
        containerd.arg("--address").arg(self.socket()).envs(env::var_os("PATH").map(|path| ("PATH", path)));
        self.cluster.lab.spawn(&format!("{}-containerd", self.name), &mut containerd)?;
        until("containerd listens", || self.socket().exists().then_some(()));
        Ok(())
    }

    fn start_kubelet(&self, taints: Value) -> Result<()> {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{}", self.socket().display()),
            "registerWithTaints": taints,
            "port": free_port(),
            "healthzPort": 0,
            // Nothing outside the namespaces can reach it.
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "podLogsDir": self.folder.join("logs"),
            "volumePluginDir": self.folder.join("volume-plugins"),
            "resolvConf": "",
            "nodeStatusUpdateFrequency": "1s",
            "failSwapOn": false,
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "makeIPTablesUtilChains": false,
            "featureGates": {"KubeletInUserNamespace": true},
        });
        let config = self.cluster.lab.write(&format!("{}.json", self.name), &config.to_string())?;
        let path = |flag: &str, path: &Path| format!("--{flag}={}", path.display());
        self.run(
            "kubelet",
            &[
                &path("config", &config),
                &path("root-dir", &self.folder.join("kubelet")),
                &path("cert-dir", &self.folder.join("certificates")),
                &format!("--hostname-override={}", self.name),
                &format!("--node-ip={ADDRESS}"),
            ],
        )
    }

    fn run(&self, program: &str, flags: &[&str]) -> Result<()> {
        let mut command = self.cluster.lab.command(program);
        command.args(flags).arg("--kubeconfig").arg(&self.cluster.kubeconfig_file);
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        self.cluster.lab.spawn(&format!("{}-{program}", self.name), &mut command).map(drop)
    }
}

impl Drop for Machine<'_> {
    /// The logs vanish with the namespaces, so a failure shows them now.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for program in ["containerd", "kubelet"] {
            let log = self.cluster.lab.log(&format!("{}-{program}", self.name));
            let lines: Vec<_> = log.lines().collect();
            println!("{program} of {}:\n{}\n", self.name, lines[lines.len().saturating_sub(15)..].join("\n"));
        }
        let ours = "--selector=app.kubernetes.io/name=jobferry";
        for arguments in [&["get", "pods,events", "-A"][..], &["logs", "--namespace=jobferry-system", ours]] {
            println!("{}", self.cluster.kubectl(arguments).unwrap_or_else(|error| error.to_string()));
        }
    }
}
