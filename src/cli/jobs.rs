//! `jobferry jobs`.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{
    cluster::ClusterArgs,
    listing::{Item, Kind, ListArgs, Listing},
    table::Row,
    target::{JobName, NamespaceArg, job_name},
};
use crate::{
    api::ManagedBy,
    client::{
        paths::{JOBS, Resource},
        workloads::published_kinds,
    },
    kinds::KindRef,
    observe::Decoded,
    summary::{Claims, JobState, JobSummary, age},
    text::clean,
};

const SHORT_REASON_BYTES: usize = 120;

#[derive(clap::Args)]
pub struct Args {
    /// Only these Jobs, each as NAME, job/NAME or KIND/NAME
    #[arg(value_name = "JOB", value_parser = job_name)]
    names: Vec<JobName>,
    #[command(flatten)]
    namespace: NamespaceArg,
    /// The Jobs of all namespaces
    #[arg(short = 'A', long, conflicts_with = "names")]
    all_namespaces: bool,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    claims: ClaimsArg,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct ClaimsArg {
    /// Also show Jobs with this spec.managedBy before the hub has taken up any of them; may be repeated
    #[arg(long, value_name = "VALUE")]
    managed_by: Vec<ManagedBy>,
}

impl ClaimsArg {
    pub fn claims(&self) -> Claims {
        Claims::new(&self.managed_by)
    }
}

struct Jobs {
    claims: Claims,
    shows_namespace: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<()> {
    let (api, config) = args.cluster.connect()?;
    let namespace = if args.all_namespaces { String::new() } else { args.namespace.or_default(&config) };
    let kind = Jobs { claims: args.claims.claims(), shows_namespace: args.all_namespaces };
    let kinds = published_kinds(&api).await.context("cannot list Jobs")?;
    let names: Vec<_> = args.names.iter().map(|name| name.key(&namespace, &kinds)).collect::<Result<_>>()?;
    Listing::new(api, namespace, kind, args.list).run(&names, &Vec::from_iter(kinds.iter())).await
}

impl Kind for Jobs {
    type Summary = JobSummary;
    const RESOURCE: Resource = JOBS;
    const NAME: &str = "Job";

    fn decode(other: Option<KindRef>, json: &str) -> Decoded<Option<JobSummary>> {
        JobSummary::decode(other, json)
    }

    fn row(&self, job: &JobSummary, is_wide: bool, now: Timestamp) -> Row {
        let mut row = Row::from_iter(self.shows_namespace.then(|| ("NAMESPACE", job.key.namespace.to_string())));
        row.extend([
            ("NAME", job.key.argument()),
            ("STATE", job.state.to_string()),
            ("WORKER", job.worker.clone()),
            ("COMPLETIONS", job.done()),
            ("AGE", age(job.created, now)),
        ]);
        if is_wide {
            let counts = [("ACTIVE", job.active), ("FAILED", job.failed), ("ATTEMPT", job.attempt)];
            row.extend(counts.map(|(heading, count)| (heading, count.to_string())));
        }
        row.push(("REASON", if is_wide { job.reason.clone() } else { clean(&job.reason, SHORT_REASON_BYTES) }));
        row
    }

    fn mark_deleted(job: &mut JobSummary) {
        (job.state, job.reason) = (JobState::Deleted, String::new());
    }

    fn keep_ours(&mut self, jobs: &mut Vec<Item<JobSummary>>) {
        jobs.iter().for_each(|job| self.claims.learn(&job.summary));
        jobs.retain(|job| self.claims.includes(&job.summary));
    }
}
