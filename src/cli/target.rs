//! How commands name their objects, as kubectl does.

use anyhow::Context;
use kube::Config;

use crate::{
    client::{Api, workloads::published_kinds},
    kinds::Kinds,
    observe::Key,
};

#[derive(clap::Args, Clone)]
pub struct NamespaceArg {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = name)]
    namespace: Option<String>,
}

impl NamespaceArg {
    pub fn is_given(&self) -> bool {
        self.namespace.is_some()
    }

    pub fn or_default(&self, config: &Config) -> String {
        self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone())
    }
}

/// A Job, or a workload of a kind that only the hub can confirm.
#[derive(Clone, Debug, PartialEq)]
pub struct JobName {
    kind: Option<String>,
    name: String,
}

impl JobName {
    pub fn key(&self, namespace: &str, kinds: &Kinds) -> anyhow::Result<Key> {
        let find = |name: &String| {
            let known: Vec<_> = ["job"].into_iter().chain(kinds.iter().map(|kind| kind.name.as_str())).collect();
            kinds
                .find(name)
                .with_context(|| format!("the hub has no kind {name:?} switched on, only: {}", known.join(", ")))
        };
        Ok(Key { kind: self.kind.as_ref().map(find).transpose()?, ..Key::new(namespace, &self.name) })
    }

    /// It asks the hub only if it is no Job's.
    pub async fn resolve(&self, hub: &Api, namespace: &str) -> anyhow::Result<Key> {
        self.key(namespace, &if self.kind.is_some() { published_kinds(hub).await? } else { Kinds::default() })
    }
}

/// Takes `train`, `job/train`, `job.batch/train` or `jobset/train`. For clap's `value_parser`.
pub fn job_name(text: &str) -> Result<JobName, String> {
    match (name_of(&["job", "jobs"], &["batch", "v1.batch"], text), text.split_once('/')) {
        (Err(_), Some((kind, rest))) => Ok(JobName { kind: Some(name(&kind.to_lowercase())?), name: name(rest)? }),
        (name, _) => Ok(JobName { kind: None, name: name? }),
    }
}

/// Takes `east`, or `workercluster.jobferry.io/east` as `-o name` prints it.
pub fn worker_name(text: &str) -> Result<String, String> {
    name_of(&["workercluster", "workerclusters"], &["jobferry.io"], text)
}

fn name_of(kinds: &[&str], groups: &[&str], text: &str) -> Result<String, String> {
    let Some((prefix, rest)) = text.split_once('/') else { return name(text) };
    let prefix = prefix.to_ascii_lowercase();
    let (kind, group) = prefix.split_once('.').unwrap_or((&prefix, groups[0]));
    if kinds.contains(&kind) && groups.contains(&group) {
        name(rest)
    } else {
        Err(format!("expected NAME or {}/NAME", kinds[0]))
    }
}

/// A name goes into a URL, so it must not be able to change the path.
fn name(text: &str) -> Result<String, String> {
    let is_plain = |each: char| each.is_ascii_lowercase() || each.is_ascii_digit();
    if text.starts_with(is_plain) && text.chars().all(|each| is_plain(each) || matches!(each, '-' | '.')) {
        Ok(text.into())
    } else {
        Err("a name starts with a lower-case letter or a digit, and goes on with those, '-' and '.'".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> anyhow::Result<String> {
        let mut kinds = Kinds::default();
        kinds.add_built_in("jobset").unwrap();
        Ok(job_name(text).map_err(anyhow::Error::msg)?.key("team", &kinds)?.to_string())
    }

    #[test]
    fn a_job_is_named_as_kubectl_names_it() {
        for text in ["train.2", "job/train.2", "Jobs/train.2", "job.batch/train.2", "jobs.v1.batch/train.2"] {
            assert_eq!(key(text).unwrap(), "team/train.2", "{text}");
        }
        for text in ["jobset/train", "JobSets/train", "jobset.jobset.x-k8s.io/train"] {
            assert_eq!(key(text).unwrap(), "team/jobset/train", "{text}");
        }
    }

    #[test]
    fn other_kinds_and_names_that_would_change_a_path_are_refused() {
        for text in ["", "job/", "pod/train", "job.apps/train", "job/a/b", "..", "a?watch=1", "Train"] {
            assert!(key(text).is_err(), "{text}");
        }
    }
}
