//! What users and operators do.

use jobferry::{api::names, observe::Key, time::whole_seconds};
use serde_json::{Value, json};

use super::{
    Edit,
    controller::status_of,
    store::uid,
    world::SETTINGS,
    world::{NAMESPACE, URGENT, World},
};
use crate::objects::{count, merged, text};

/// Few, so that names are used again.
const JOB_NAMES: u32 = 5;

impl World {
    pub fn act_as_person(&mut self) {
        let job = Key::new(NAMESPACE, &format!("job-{}", self.random.u32(..JOB_NAMES)));
        let worker = self.random.usize(..self.sites.len());
        let Some(old) = self.hub.jobs.get(&job).cloned() else {
            return if self.random.u32(..8) == 0 { self.add_foreign_job(worker, &job) } else { self.submit_any(&job) };
        };
        let (spec, size) = (&old["spec"], self.random.u32(1..4));
        let is_elastic = spec["completionMode"] == "Indexed" && spec["completions"] == spec["parallelism"];
        match self.random.u32(..16) {
            _ if status_of(&old).is_finished() && self.random.bool() => self.delete(&job),
            0 => self.delete(&job),
            1..4 if spec["suspend"] != true => self.edit(&job, json!({"suspend": true})),
            1..8 => self.edit(&job, json!({"suspend": false})),
            8 if is_elastic => {
                self.promises.shrunk.extend((u64::from(size) < count(&spec["completions"])).then(|| uid(&old).into()));
                self.edit(&job, json!({"completions": size, "parallelism": size}));
            }
            8 | 9 if !is_elastic && spec["completions"] != size => self.edit(&job, json!({"parallelism": size})),
            10 | 11 => self.delete_mirror(worker, &job),
            12 => self.set_limit(2 * size),
            13 if size == 1 => self.edit_settings(),
            _ => self.operate(worker),
        }
    }

    fn submit_any(&mut self, job: &Key) {
        let random = &mut self.random;
        let mut spec = match random.u32(..5) {
            0 => json!({"completions": 1, "parallelism": 1}),
            1 => json!({"completions": 4, "parallelism": 2}),
            2 => json!({"completions": 5, "parallelism": 2, "completionMode": "Indexed"}),
            3 => json!({"completions": 3, "parallelism": 3, "completionMode": "Indexed"}),
            _ => json!({"parallelism": 2}),
        };
        let claim = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let extras = [
            (3, json!({"podReplacementPolicy": "Failed"})),
            (5, json!({"backoffLimit": 0})),
            (6, json!({"activeDeadlineSeconds": 60})),
            (8, json!({"suspend": true})),
            (3, json!({"template": {"spec": {"priorityClassName": URGENT}}})),
            (4, json!({"template": {"spec": {"volumes": [{"name": "settings", "configMap": {"name": SETTINGS}}]}}})),
            (8, json!({"template": {"spec": {"volumes": claim}}})),
        ];
        for (_, extra) in extras.into_iter().filter(|(rarity, _)| random.u32(..*rarity) == 0) {
            spec = merged(spec, extra);
        }
        self.submit(job, spec);
    }

    pub fn submit(&mut self, job: &Key, spec: Value) {
        let container = json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}});
        let defaults = json!({
            "managedBy": names::DISPATCHER,
            "backoffLimit": 3,
            "podReplacementPolicy": "TerminatingOrFailed",
            "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
        });
        let spec = merged(defaults, spec);
        let metadata =
            json!({"namespace": job.namespace, "name": job.name, "creationTimestamp": whole_seconds(self.now)});
        self.note(format!("submit {job} {spec}"));
        let created = self.hub.jobs.create(json!({"metadata": metadata, "spec": spec})).expect("a free name");
        self.report.histories.insert(uid(created).into(), vec![Edit::Created(spec)]);
    }

    pub fn edit(&mut self, job: &Key, spec: Value) {
        self.note(format!("edit {job} {spec}"));
        let edited = self.hub.jobs.patch(job, json!({"spec": spec}));
        self.report.histories.entry(uid(edited).into()).or_default().push(Edit::Spec(spec));
    }

    fn delete(&mut self, job: &Key) {
        self.note(format!("delete {job}"));
        self.hub.jobs.remove(job);
    }

    fn add_foreign_job(&mut self, worker: usize, job: &Key) {
        let metadata = json!({"namespace": job.namespace, "name": job.name});
        _ = self.sites[worker].jobs.create(json!({"metadata": metadata, "spec": {}, "foreign": true}));
    }

    fn delete_mirror(&mut self, worker: usize, job: &Key) {
        let (site, policy) = (&mut self.sites[worker], self.random.u32(..3));
        let owner = site.jobs.get(job).map(|mirror| text(&mirror["metadata"]["labels"][names::JOB_UID]).into());
        self.promises.bereft.extend(owner);
        match site.jobs.get(job) {
            None => return,
            Some(found) if found["foreign"] == true || policy == 0 => site.jobs.remove(job),
            Some(_) if policy == 1 => site.jobs.mark_deleting(job),
            Some(_) => site.orphan(job),
        }
        self.note(format!("delete {job} on worker {worker} by hand, with policy {policy}"));
    }

    fn edit_settings(&mut self) {
        self.hub.config_maps.patch(&Key::new(NAMESPACE, SETTINGS), json!({"data": {"key": self.now}}));
    }

    fn operate(&mut self, worker: usize) {
        let choice = self.random.u32(..12);
        let is_out = (4..8).contains(&choice) && self.sites[worker].is_cut;
        self.set_worker(worker, json!({"drain": choice < 3, "cordon": choice == 3, "outOfService": is_out}));
    }

    /// Puts all Jobs into a Queue with so many CPUs.
    pub fn set_limit(&mut self, cpus: u32) {
        self.note(format!("limit the Queue to {cpus} CPUs"));
        _ = self.hub.queues.create(json!({"metadata": {"name": "all"}, "spec": {"namespaceSelector": {}}}));
        self.hub.queues.patch(&Key::new("", "all"), json!({"spec": {"limit": {"cpu": cpus}}}));
    }

    pub fn set_worker(&mut self, worker: usize, spec: Value) {
        self.note(format!("set worker {worker} to {spec}"));
        self.hub.workers.patch(&Key::new("", self.sites[worker].name), json!({"spec": spec}));
    }
}
