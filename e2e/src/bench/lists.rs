//! The floor of a restart: the lists, downloaded together and not read.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use jobferry::client::{
    Api, PAGE_SIZE, kubeconfig,
    paths::{NODES, PODS, Resource, with},
};
use sandbox::RUNTIME;

/// The `jobs` of the hub and the workers, and the workers' nodes and pods. It takes kubeconfigs, and returns seconds
/// and bytes.
pub fn time(jobs: Resource, hub: String, workers: impl Iterator<Item = String>) -> Result<(f64, usize)> {
    let start = Instant::now();
    let of_workers = workers.flat_map(|worker| [NODES, PODS, jobs].map(|resource| (worker.clone(), resource)));
    let lists = of_workers.chain([(hub, jobs)]).map(|(server, resource)| RUNTIME.spawn(download(server, resource)));
    let bytes = RUNTIME.block_on(try_join_all(lists))?.into_iter().sum::<Result<_>>()?;
    Ok((start.elapsed().as_secs_f64(), bytes))
}

/// Fetches a list's pages, and reads only the token at the start of each. Returns their size.
async fn download(kubeconfig: String, resource: Resource) -> Result<usize> {
    let api = Api::new(&kubeconfig::vet(kubeconfig.as_bytes())?)?.within(Duration::from_mins(5));
    let (mut next, mut bytes) = (String::new(), 0);
    loop {
        let page = api.get(&with(&with(&resource.all(), "limit", PAGE_SIZE), "continue", &next)).await?;
        next = page.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split('"').next()).unwrap_or("").into();
        bytes += page.len();
        if next.is_empty() {
            return Ok(bytes);
        }
    }
}
