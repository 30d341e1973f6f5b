//! A real Prometheus that scrapes jobferry's servers.

use std::process::Child;

use anyhow::Result;
use jobferry::client::paths::with;
use serde_json::{Value, json};

use crate::{Lab, Replica, free_port, programs, replica::fetch};

const VERSION: &str = "2.34.0";

pub struct Prometheus {
    port: u16,
    process: Child,
}

impl Prometheus {
    /// Each server comes with its label `cluster`.
    pub fn start(lab: &Lab, servers: &[(&str, &Replica)]) -> Result<Self> {
        let folder = programs::install(&format!("prometheus-{VERSION}"), &[&format!("prometheus={VERSION}")])?;
        let target = |(cluster, server): &(&str, &Replica)| json!({"targets": [format!("127.0.0.1:{}", server.port)], "labels": {"cluster": cluster}});
        let targets: Vec<_> = servers.iter().map(target).collect();
        let job = json!({"job_name": "jobferry", "scrape_interval": "1s", "static_configs": targets});
        let (port, mut command) = (free_port(), lab.command(folder.join("prometheus")));
        let config = lab.write(&format!("prometheus-{port}.yaml"), &json!({"scrape_configs": [job]}).to_string())?;
        command.arg("--config.file").arg(config).arg(format!("--storage.tsdb.path=prometheus-{port}"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        Ok(Self { port, process: lab.spawn(&format!("prometheus-{port}"), &mut command)? })
    }

    /// The series that an expression gives now. `None` if it is invalid, or Prometheus is still starting.
    pub fn query(&self, expression: &str) -> Option<Vec<Value>> {
        let answer = fetch(self.port, &with("/api/v1/query", "query", expression))?;
        serde_json::from_value(serde_json::from_str::<Value>(&answer).ok()?["data"]["result"].take()).ok()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
