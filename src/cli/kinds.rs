//! The flags that switch kinds of workload on.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow};

use crate::kinds::Kinds;

#[derive(clap::Args)]
pub struct KindArgs {
    /// A built-in kind such as jobset, or for join a CRD's name; NAME=VALUE claims another managedBy; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    kind: Vec<String>,
    /// A file that describes kinds of your own; may be repeated
    #[arg(long, value_name = "FILE")]
    kind_file: Vec<PathBuf>,
}

impl KindArgs {
    pub fn load(&self) -> Result<Kinds> {
        self.load_beside(&Kinds::default())
    }

    /// `--kind` may also be the name of the CRD of one of these.
    pub fn load_beside(&self, known: &Kinds) -> Result<Kinds> {
        let find = |choice: &String| known.iter().find(|kind| kind.definition() == *choice);
        let mut kinds: Kinds = self.kind.iter().filter_map(find).collect();
        for choice in self.kind.iter().filter(|choice| find(choice).is_none()) {
            kinds.add_built_in(choice).map_err(|why| anyhow!("cannot use --kind {choice}: {why}"))?;
        }
        for path in &self.kind_file {
            let known = kinds.iter().count();
            let read = fs::read_to_string(path).map_err(anyhow::Error::from);
            let added = read.and_then(|yaml| kinds.add_yaml(&yaml).map_err(anyhow::Error::msg));
            added.with_context(|| format!("cannot use --kind-file {}", path.display()))?;
            anyhow::ensure!(kinds.iter().count() > known, "--kind-file {} describes no kind", path.display());
        }
        Ok(kinds)
    }
}
