//! Which Jobs a view lists.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Deserialize;

use crate::{
    client::paths::with,
    summary::{Claims, JobState, JobSummary},
};

const PAGE_SIZE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub q: String,
    pub state: String,
    /// From 0.
    page: usize,
}

pub struct Found {
    /// Of all that match the words, whatever state is chosen.
    pub counts: BTreeMap<JobState, usize>,
    pub jobs: Vec<JobSummary>,
    pub total: usize,
    page: usize,
}

impl Search {
    /// Those that need attention come first, and of those the newest.
    pub fn find<'a>(&self, all: impl Iterator<Item = &'a JobSummary> + Clone, mut claims: Claims) -> Found {
        all.clone().for_each(|job| claims.learn(job));
        let mut jobs: Vec<_> = all.filter(|job| claims.includes(job) && job.matches(&self.q)).collect();
        let mut counts = BTreeMap::new();
        jobs.iter().for_each(|job| *counts.entry(job.state).or_default() += 1);
        jobs.retain(|job| self.state.is_empty() || job.state.to_string() == self.state);
        jobs.sort_by_key(|job| (job.state, Reverse(job.created)));
        // Jobs may have gone since the link was made.
        let (total, page) = (jobs.len(), self.page.min(jobs.len().saturating_sub(1) / PAGE_SIZE));
        Found { counts, jobs: jobs.into_iter().skip(page * PAGE_SIZE).take(PAGE_SIZE).cloned().collect(), total, page }
    }

    pub fn link_to_state(&self, state: impl std::fmt::Display) -> String {
        with(&with("", "q", &self.q), "state", state)
    }

    pub fn link_to_page(&self, page: &usize) -> String {
        with(&self.link_to_state(&self.state), "page", page)
    }
}

impl Found {
    pub fn range(&self) -> String {
        let before = self.page * PAGE_SIZE;
        format!("{}–{} of {}", before + 1, before + self.jobs.len(), self.total)
    }

    pub fn previous(&self) -> Option<usize> {
        self.page.checked_sub(1)
    }

    pub fn next(&self) -> Option<usize> {
        Some(self.page + 1).filter(|next| next * PAGE_SIZE < self.total)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::names;

    /// Every tenth waits.
    fn find(q: &str, state: &str, page: usize) -> Found {
        let job = |n: i64| {
            let metadata = json!({"name": format!("job-{n}"), "creationTimestamp": jiff::Timestamp::new(n, 0).ok()});
            let conditions = json!([{"type": if n % 10 == 0 { names::DISPATCHED } else { "" }, "reason": "Waiting"}]);
            let spec = json!({"managedBy": names::DISPATCHER});
            let job = json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions}});
            JobSummary::decode(None, &job.to_string()).unwrap().unwrap()
        };
        let all: Vec<_> = (0..120).map(job).collect();
        Search { q: q.into(), state: state.into(), page }.find(all.iter(), Claims::new(&[]))
    }

    #[test]
    fn the_newest_waiting_job_comes_first_and_a_page_past_the_end_is_the_last() {
        let (first, last) = (find("", "", 0), find("", "", usize::MAX));
        assert_eq!((&*first.jobs[0].key.name, first.previous(), first.next()), ("job-110", None, Some(1)));
        assert_eq!((last.range().as_str(), last.previous(), last.next()), ("101–120 of 120", Some(1), None));
    }

    #[test]
    fn the_counts_follow_the_words_but_not_the_chosen_state() {
        let found = find("job-11", "Waiting", 0);
        assert_eq!(found.total, 1);
        assert_eq!(found.counts, [(JobState::Waiting, 1), (JobState::New, 10)].into());
    }
}
