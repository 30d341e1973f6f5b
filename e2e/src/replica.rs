//! One running server of jobferry's.

use std::{
    process::{Child, Command, ExitStatus},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

use crate::{Lab, free_port, http, until};

pub struct Replica {
    lab: Arc<Lab>,
    pub port: u16,
    process: Mutex<Child>,
}

impl Replica {
    pub fn start(lab: &Arc<Lab>, command: &mut Command, kubeconfig: &str) -> Result<Self> {
        let port = free_port();
        command.arg("--kubeconfig").arg(lab.write(&format!("jobferry-{port}.kubeconfig"), kubeconfig)?);
        let process = lab.spawn(&format!("jobferry-{port}"), command.arg(format!("--listen=127.0.0.1:{port}")))?;
        Ok(Self { lab: lab.clone(), port, process: process.into() })
    }

    pub fn pid(&self) -> u32 {
        self.process().id()
    }

    pub fn log(&self) -> String {
        self.lab.log(&format!("jobferry-{}", self.port))
    }

    /// The body, if the answer is 200.
    pub fn fetch(&self, path: &str) -> Option<String> {
        fetch(self.port, path)
    }

    /// The sum of the series that contain `pattern`.
    pub fn metric(&self, pattern: &str) -> u64 {
        let text = self.fetch("/metrics").unwrap_or_default();
        let series = text.lines().filter(|line| !line.starts_with('#') && line.contains(pattern));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
    }

    /// Whether it has listed all that it watches. Its metrics would cost it a census each time.
    pub fn has_listed(&self, workers: usize) -> bool {
        self.log().matches("worker is Ready").count() >= workers && self.fetch("/readyz").is_some()
    }

    pub fn is_leading(&self) -> bool {
        self.metric("jobferry_leader ") == 1
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn await_exit(&self) -> ExitStatus {
        until("jobferry exits", || self.process().try_wait().expect("its status"))
    }

    pub fn kill(&self) {
        _ = self.process().kill();
        _ = self.process().wait();
    }

    fn process(&self) -> MutexGuard<'_, Child> {
        self.process.lock().expect("the process")
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process()), signal).expect("a running process");
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn fetch(port: u16, path: &str) -> Option<String> {
    let mut answer = http().get(format!("http://127.0.0.1:{port}{path}")).call().ok()?;
    answer.body_mut().read_to_string().ok().filter(|_| answer.status() == 200)
}
