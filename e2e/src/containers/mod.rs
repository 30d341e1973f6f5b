//! Real containers: a real kubelet and containerd for a cluster of the sandbox. It needs root.
//!
//! A scenario runs [`isolated`], and gives each cluster a [`Machine`]. There is no kube-proxy and no DNS.

mod machine;

use std::{
    env,
    process::{Command, Stdio},
    thread,
};

pub use self::machine::Machine;
use crate::{helm, programs, repository};

/// Set only inside the namespaces.
const ADDRESS_VARIABLE: &str = "JOBFERRY_NODE_ADDRESS";
/// Of a range that is reserved for examples.
pub const ADDRESS: &str = "192.0.2.1";
/// That of the Service `kubernetes`, in every cluster of the sandbox.
pub(crate) const SERVICE_ADDRESS: &str = "10.96.0.1";
/// For a cluster with a [`Machine`], so that `kubectl logs` reaches it, and an APIService its pods without kube-proxy.
pub const API_SERVER_FLAGS: &[&str] = &["--kubelet-preferred-address-types=InternalIP", "--enable-aggregator-routing"];

/// Starts the calling test again in namespaces of its own, and runs `scenario` there.
pub fn isolated(scenario: impl FnOnce()) {
    if env::var_os(ADDRESS_VARIABLE).is_some() {
        return scenario();
    }
    // There is no network inside to install them from.
    programs::folder().and(helm::program()).expect("the tools");
    let mut test = Command::new("bash");
    test.arg(repository("e2e/src/containers/isolate.sh")).arg(env::current_exe().expect("the test program"));
    test.args([thread::current().name().expect("the test's name"), "--exact", "--include-ignored", "--nocapture"]);
    let run = test.env(ADDRESS_VARIABLE, ADDRESS).stderr(Stdio::inherit()).output().expect("bash");
    let report = String::from_utf8_lossy(&run.stdout);
    // A run that finds no test of that name succeeds too.
    assert!(run.status.success() && report.contains(" 1 passed"), "the isolated run failed:\n{report}");
}
