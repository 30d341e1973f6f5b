//! `jobferry clusters`.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    cluster::ClusterArgs,
    listing::{Kind, ListArgs, Listing},
    table::Row,
    target::worker_name,
};
use crate::{
    client::paths::{Resource, WORKER_CLUSTERS},
    kinds::KindRef,
    observe::{Decoded, Key},
    summary::{WorkerSummary, age},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only these workers
    #[arg(value_name = "WORKER", value_parser = worker_name)]
    names: Vec<String>,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    // Workers are in no namespace. kubectl ignores these two for such a kind.
    #[arg(short, long, hide = true)]
    namespace: Option<String>,
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
}

pub struct Workers;

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<()> {
    let names: Vec<_> = args.names.iter().map(|name| Key::new("", name)).collect();
    Listing::new(args.cluster.connect()?.0, String::new(), Workers, args.list).run(&names, &[]).await
}

impl Kind for Workers {
    type Summary = WorkerSummary;
    const RESOURCE: Resource = WORKER_CLUSTERS;
    const NAME: &str = "WorkerCluster";

    fn decode(_: Option<KindRef>, json: &str) -> Decoded<Option<WorkerSummary>> {
        WorkerSummary::decode(json).map(Some)
    }

    fn row(&self, worker: &WorkerSummary, is_wide: bool, now: Timestamp) -> Row {
        let count = |count: Option<i64>| count.map(|count| count.to_string()).unwrap_or_default();
        let mut row = vec![
            ("NAME", worker.key.name.to_string()),
            ("STATE", worker.states.join(",")),
            ("NODES", count(worker.status.nodes)),
            ("HELD", count(worker.status.held_nodes)),
            ("JOBS", count(worker.status.jobs)),
            ("VERSION", worker.version.clone()),
            ("AGE", age(worker.created, now)),
        ];
        if is_wide {
            row.extend([
                ("PREFERENCE", worker.spec.preference.to_string()),
                ("SERVER", worker.status.server.clone().unwrap_or_default()),
                ("LABELS", worker.labels.clone()),
            ]);
        }
        row.push(("REASON", worker.reason.clone()));
        row
    }

    fn mark_deleted(worker: &mut WorkerSummary) {
        (worker.states, worker.reason) = (vec!["Deleted"], String::new());
    }
}
