//! `jobferry why`.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{
    cluster::ClusterArgs,
    output::{print, warn},
    target::{JobName, NamespaceArg, job_name},
};
use crate::{
    api::views::{self, Why},
    client::{Api, Error, workloads},
    observe::Key,
    summary::why::summarize,
    text::clean,
};

/// The Job's conditions are the better answer to a hub that hangs.
const DEADLINE: Duration = Duration::from_secs(5);
/// A condition's message names every worker.
const MAX_LINE_BYTES: usize = 32 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// NAME, job/NAME, or KIND/NAME such as jobset/train
    #[arg(value_parser = job_name)]
    job: JobName,
    #[command(flatten)]
    namespace: NamespaceArg,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Args { job, namespace, cluster }: Args) -> Result<()> {
    let (api, config) = cluster.connect()?;
    let job = job.resolve(&api, &namespace.or_default(&config)).await?;
    let why = match ask(&api, &job).await {
        Ok(why) => why,
        Err(error) => from_conditions(&api, &job, &error).await?,
    };
    Ok(print(&render(&why))?)
}

async fn ask(api: &Api, job: &Key) -> Result<Why, Error> {
    Ok(serde_json::from_str(&api.within(DEADLINE).get(&views::why(job)).await?)?)
}

async fn from_conditions(api: &Api, job: &Key, cause: &Error) -> Result<Why> {
    let what = format!("{} {}/{}", job.kind_name(), job.namespace, job.name);
    let found = workloads::find(api, job).await.with_context(|| format!("cannot read {what}"))?;
    let json = workloads::with_record(api, job.kind, found.with_context(|| format!("there is no {what}"))?).await?;
    match cause.code() {
        // The Job is not jobferry's, as the summary will say.
        Some(400) => {}
        Some(403 | 404) => {
            warn(format!("This is from the Job's conditions: the hub does not serve you {}.", views::GROUP))
        }
        _ => warn(format!("This is from the Job's conditions, since {} failed: {cause}.", views::GROUP)),
    }
    summarize(job.kind, &json, Timestamp::now()).context("cannot decode the Job")
}

fn render(why: &Why) -> String {
    let line = |indent: &str, text: &str| format!("{indent}{}\n", clean(text, MAX_LINE_BYTES));
    let mut text: String = why.summary.iter().map(|sentence| line("", sentence)).collect();
    text.extend(why.remedy.iter().map(|remedy| line("-> ", remedy)));
    for worker in &why.workers {
        text += &line("\n", &format!("{}: {}.", worker.name, worker.reason));
        text.extend(worker.remedy.iter().map(|remedy| line("  -> ", remedy)));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::views::WorkerReason;

    #[test]
    fn no_text_of_the_answer_can_steer_the_terminal() {
        let evil = || "a\u{1b}[2J\nb".to_owned();
        let worker = WorkerReason { name: evil(), reason: evil(), remedy: Some(evil()) };
        let why = Why { summary: vec![evil()], remedy: Some(evil()), workers: vec![worker] };
        assert_eq!(render(&why), "a [2J b\n-> a [2J b\n\na [2J b: a [2J b.\n  -> a [2J b\n");
    }
}
