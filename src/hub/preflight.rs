//! Finds out whether the hub's API server keeps `spec.managedBy`.
//!
//! A dry run of a create would need the right to create Jobs. The server's metrics list its feature gates.

use std::{pin::pin, time::Duration};

use anyhow::bail;
use futures::TryStreamExt;
use tokio::time::timeout;

use crate::client::{Api, Error};

/// The answer has several MiB.
const DEADLINE: Duration = Duration::from_secs(10);

/// Only a clear no is an error. A server that no longer lists the gate has it for good.
pub async fn check_managed_by(api: &Api) -> anyhow::Result<()> {
    let late = || Error::NoAnswer(format!("no answer within {DEADLINE:?}"));
    match timeout(DEADLINE, read_gate(api)).await.unwrap_or_else(|_| Err(late())) {
        Ok(Some(false)) => bail!(
            "the hub's API server drops spec.managedBy, so Jobs would run on the hub itself: \
             turn on the feature gate JobManagedBy in its kube-apiserver and kube-controller-manager"
        ),
        Ok(Some(true) | None) => {}
        Err(error) => tracing::warn!("cannot check that the hub's API server keeps spec.managedBy: {error}"),
    }
    Ok(())
}

async fn read_gate(api: &Api) -> Result<Option<bool>, Error> {
    let gates = api.lines("/metrics").await?.try_filter_map(async |line| Ok(gate(&line)));
    pin!(gates).try_next().await
}

fn gate(line: &str) -> Option<bool> {
    let (labels, value) = line.strip_prefix("kubernetes_feature_enabled{")?.split_once("} ")?;
    labels.split(',').any(|label| label == r#"name="JobManagedBy""#).then_some(value != "0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_gate_counts() {
        assert_eq!(gate(r#"kubernetes_feature_enabled{name="JobManagedBy",stage="ALPHA"} 0"#), Some(false));
        assert_eq!(gate(r#"kubernetes_feature_enabled{name="JobManagedBy",stage=""} 1"#), Some(true));
        assert_eq!(gate(r#"kubernetes_feature_enabled{name="JobManagedByTwo",stage="ALPHA"} 0"#), None);
        assert_eq!(gate(r#"workqueue_depth{name="JobManagedBy"} 0"#), None);
    }
}
