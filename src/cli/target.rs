//! How commands name their objects, as kubectl does.

use kube::Config;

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

/// Takes `train`, `job/train` or `job.batch/train`. For clap's `value_parser`.
pub fn job_name(text: &str) -> Result<String, String> {
    name_of(&["job", "jobs"], &["batch", "v1.batch"], text)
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
    use super::job_name;

    #[test]
    fn a_job_is_named_as_kubectl_names_it() {
        for text in ["train.2", "job/train.2", "Jobs/train.2", "job.batch/train.2", "jobs.v1.batch/train.2"] {
            assert_eq!(job_name(text).as_deref(), Ok("train.2"), "{text}");
        }
    }

    #[test]
    fn other_kinds_and_names_that_would_change_a_path_are_refused() {
        for text in ["", "job/", "pod/train", "job.apps/train", "job/a/b", "..", "a?watch=1", "Train"] {
            assert!(job_name(text).is_err(), "{text}");
        }
    }
}
