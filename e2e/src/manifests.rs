//! The files in `manifests/` that are made from the chart and from the code.

use std::fs;

use anyhow::{Context, Result};
use jobferry::api::{self, names};

use crate::{helm, repository};

const GENERATED: &str = "# Made by `make manifests`. Do not edit.\n";

/// Each file's path in `manifests/`, and the text that it should have.
pub fn generate() -> Result<Vec<(String, String)>> {
    let [worker_clusters, queues, records, rules] =
        ["workerclusters", "queues", "placementrecords", "nodereadinessrules"].map(crd);
    let (worker_clusters, queues, records, rules) = (worker_clusters?, queues?, records?, rules?);
    let policy = render("admissionPolicy.enabled=true,admissionPolicy.version=v1beta1", "admission-policy")?;
    let mut files = vec![
        ("kustomize/hub/crds.yaml".into(), format!("{worker_clusters}---\n{queues}---\n{records}")),
        ("kustomize/agent/crds.yaml".into(), rules.clone()),
        ("kustomize/admission-policy/admission-policy.yaml".into(), policy),
        ("chart/files/crds/workerclusters.yaml".into(), worker_clusters),
        ("chart/files/crds/queues.yaml".into(), queues),
        ("chart/files/crds/placementrecords.yaml".into(), records),
        ("chart/files/crds/nodereadinessrules.yaml".into(), rules),
    ];
    // The agent is on the host's network, which only `privileged` allows.
    for (server, level) in [("hub", "restricted"), ("agent", "privileged")] {
        let values = format!("{server}.enabled=true");
        let (rights, workload) = (render(&values, &format!("{server}-rbac"))?, render(&values, server)?);
        let views = if server == "hub" { render(&values, "views-rbac")? } else { String::new() };
        let namespace = format!("apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {}\n", names::NAMESPACE);
        let label = format!("  labels:\n    pod-security.kubernetes.io/enforce: {level}\n");
        let purpose = format!("# The account under which `jobferry {server}` runs, with all that it does.\n");
        files.push((format!("{server}.yaml"), [&*purpose, &namespace, &rights].concat()));
        files.push((format!("kustomize/{server}/{server}.yaml"), [namespace, label, rights, views, workload].concat()));
    }
    Ok(files.into_iter().map(|(path, text)| (path, format!("{GENERATED}{text}"))).collect())
}

pub fn write() -> Result<()> {
    generate()?.iter().try_for_each(|(path, text)| Ok(fs::write(repository(&format!("manifests/{path}")), text)?))
}

fn crd(plural: &str) -> Result<String> {
    let all = api::crds()?;
    let found = all.split("---\n").find(|crd| crd.contains(&format!("plural: {plural}\n")));
    Ok(found.with_context(|| format!("there is no CRD for {plural}"))?.into())
}

fn render(values: &str, template: &str) -> Result<String> {
    let yaml = helm::template(&["--set", values, "--show-only", &format!("templates/{template}.yaml")])?;
    let lines = yaml.lines().filter(|line| !line.is_empty() && !line.starts_with("# Source:"));
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}
