//! Runs jobferry's commands as a person does, with a context for each cluster.

use std::{
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::Arc,
};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{Cluster, Lab, objects::items, output, until};

pub struct Terminal {
    lab: Arc<Lab>,
    binary: PathBuf,
    pub kubeconfig_file: PathBuf,
}

impl Terminal {
    /// The administrator of these clusters. The first is the current context.
    pub fn admin(binary: &Path, clusters: &[&Cluster]) -> Result<Self> {
        let kubeconfigs = clusters.iter().map(|each| each.kubeconfig(each.certified("admin", "system:masters")));
        Self::new(binary, &clusters[0].lab, kubeconfigs)
    }

    /// A user who has one of the built-in roles in one namespace, which is the context's.
    pub fn tenant(binary: &Path, hub: &Cluster, namespace: &str, role: &str) -> Result<Self> {
        let user = format!("{role}-of-{namespace}");
        hub.kubectl(&[
            "create",
            "rolebinding",
            &user,
            "--clusterrole",
            role,
            "--user",
            &user,
            "--namespace",
            namespace,
        ])?;
        let may = ["auth", "can-i", "get", "jobs.batch", "--as", &user, "--namespace", namespace];
        until("the role is in force", || hub.kubectl(&may).ok());
        let mut kubeconfig = hub.kubeconfig(hub.certified(&user, "tenants"));
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace.into();
        Self::new(binary, &hub.lab, [kubeconfig])
    }

    pub fn new(binary: &Path, lab: &Arc<Lab>, kubeconfigs: impl IntoIterator<Item = Value>) -> Result<Self> {
        let join = |mut all: Value, more: Value| {
            for list in ["contexts", "clusters", "users"] {
                all[list] = [items(&all[list]), items(&more[list])].concat().into();
            }
            all
        };
        let merged = kubeconfigs.into_iter().reduce(join).unwrap_or_default();
        let kubeconfig_file = lab.write(&format!("terminal-{}.kubeconfig", fastrand::u32(..)), &merged.to_string())?;
        Ok(Self { lab: lab.clone(), binary: binary.into(), kubeconfig_file })
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.lab.command(&self.binary);
        command.env("KUBECONFIG", &self.kubeconfig_file).args(line.split_whitespace());
        command
    }

    /// All that it prints, which is the error if it fails.
    pub fn run(&self, line: &str) -> Result<String> {
        let output = self.command(line).output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(output.status.success(), "{printed}");
        Ok(printed)
    }

    /// Leaves it running.
    pub fn start(&self, line: &str) -> Result<Running> {
        let name = format!("terminal-{}", fastrand::u32(..));
        Ok(Running { process: self.lab.spawn(&name, &mut self.command(line))?, lab: self.lab.clone(), name })
    }

    /// Starts `jobferry ui`, and returns it with the address that it printed.
    pub fn serve_page(&self) -> Result<(Running, String)> {
        let ui = self.start("ui")?;
        let address = ui.await_line(&["http://127.0.0.1:"]).trim().into();
        Ok((ui, address))
    }

    pub fn kubectl(&self, line: &str) -> Result<String> {
        output(self.lab.command("kubectl").env("KUBECONFIG", &self.kubeconfig_file).args(line.split_whitespace()))
    }

    #[track_caller]
    pub fn complaint(&self, line: &str) -> String {
        self.run(line).expect_err(line).to_string()
    }
}

/// A command that ends when this is dropped.
pub struct Running {
    lab: Arc<Lab>,
    name: String,
    process: Child,
}

impl Running {
    pub fn printed(&self) -> String {
        self.lab.log(&self.name)
    }

    /// Waits for a whole line that has all these parts.
    #[track_caller]
    pub fn await_line(&self, parts: &[&str]) -> String {
        let has_parts = |line: &&str| line.ends_with('\n') && parts.iter().all(|part| line.contains(part));
        until(&format!("it prints {parts:?}"), || self.printed().split_inclusive('\n').find(has_parts).map(Into::into))
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        until("the command ends", || self.process.try_wait().expect("its status"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
