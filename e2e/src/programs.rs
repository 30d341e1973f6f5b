//! Finds or installs Kubernetes, etcd and other tools.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{fleet::CLUSTERS, repository};

const FOLDER_VARIABLE: &str = "JOBFERRY_SANDBOX_BIN";
const VERSIONS_VARIABLE: &str = "JOBFERRY_SANDBOX_VERSIONS";
const KUBERNETES: &str = "1.34.3";
const NEEDED: [&str; 6] = ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// The folder that holds the sandbox's programs.
pub fn folder() -> Result<PathBuf> {
    let folder = match env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        Some(named) => std::path::absolute(named)?,
        None => kubernetes(KUBERNETES)
            .with_context(|| format!("{FOLDER_VARIABLE} names no folder with {}", NEEDED.join(", ")))?,
    };
    let missing: Vec<_> = NEEDED.into_iter().filter(|name| !folder.join(name).is_file()).collect();
    ensure!(missing.is_empty(), "{} lacks {}", folder.display(), missing.join(", "));
    Ok(folder)
}

/// The version that is asked for a cluster, in a list such as `hub=1.32.3,east=1.33.4`.
pub fn version_of(cluster: &str) -> Result<Option<String>> {
    let list = env::var(VERSIONS_VARIABLE).unwrap_or_default();
    let entries = list.split_terminator(',').map(|entry| {
        let parts = entry.split_once('=').filter(|(name, _)| CLUSTERS.contains(name));
        parts.with_context(|| format!("{VERSIONS_VARIABLE}: {entry} is not NAME=VERSION for one of {CLUSTERS:?}"))
    });
    let versions = entries.collect::<Result<HashMap<_, _>>>()?;
    Ok(versions.get(cluster).map(|version| version.to_string()))
}

/// The folder with the programs of one version of Kubernetes.
pub fn kubernetes(version: &str) -> Result<PathBuf> {
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
    install(&format!("kubernetes-{version}"), &[&server, &client, "etcd"])
}

/// Installs conda-forge packages into `target/NAME`, once. Returns the folder with their programs.
pub fn install(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = repository(&format!("target/{name}"));
    fs::create_dir_all(repository("target"))?;
    let lock = File::create(repository(&format!("target/{name}.lock")))?;
    lock.lock()?;
    let done = prefix.join("installed");
    if !done.exists() {
        let wanted = packages.join(", ");
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok());
        let installer =
            installer.with_context(|| format!("micromamba, mamba or conda is needed to install {wanted}"))?;
        eprintln!("Installing {wanted} from conda-forge into {} ...", prefix.display());
        // An interrupted install may have left part of it.
        _ = fs::remove_dir_all(&prefix);
        let mut create = Command::new(&installer);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        let output = create.arg(&prefix).args(packages).output()?;
        ensure!(output.status.success(), "{} failed: {}", installer.display(), String::from_utf8_lossy(&output.stderr));
        File::create(done)?;
    }
    Ok(prefix.join("bin"))
}
