//! What the replay compares us with: a dispatcher that sees quotas, and no nodes.

use jobferry::placement::{Grant, Size, Verdict};

use super::world::{JobId, World, uid};

impl World {
    /// A cluster's quota is its GPUs, and it takes only pods that one of its nodes can hold.
    pub(super) fn send_to_first_with_quota(&mut self) {
        let Some(unsent) = self.unsent.take() else { return };
        let mut quotas: Vec<i64> = self.clusters.iter().map(|cluster| cluster.gpus().sum()).collect();
        for job in &self.jobs {
            job.place.iter().for_each(|place| quotas[place.cluster] -= job.spec.gpus_each() * i64::from(job.left));
        }
        let is_left = |job: &JobId| {
            let (each, pods) = (self.jobs[*job].spec.gpus_each(), self.jobs[*job].left);
            let takes =
                |at: &usize| quotas[*at] >= each * i64::from(pods) && self.clusters[*at].gpus().any(|n| n >= each);
            let Some(cluster) = (0..quotas.len()).find(takes) else { return true };
            quotas[cluster] -= each * i64::from(pods);
            self.assign(*job, cluster, Grant { worker: <_>::default(), size: Size::default(), width: pods });
            self.unheeded.push_back(Verdict::Resized(uid(*job), pods));
            false
        };
        let unsent = unsent.into_iter().filter(is_left).collect();
        self.unsent = Some(unsent);
    }
}
