//! What a fleet's clusters share: a folder, certificates, one etcd, and the end of all their processes.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{containers, programs};

/// Its input closes when we end, by Ctrl-C or `kill -9` too. It then ends the group that it was told of.
const JANITOR: &str = r#"read -r group && { read -r _; kill -s KILL -- "-$group"; }; rm -rf "$1""#;

pub struct Lab {
    pub folder: PathBuf,
    pub programs: PathBuf,
    pub etcd_url: String,
    /// It signs the servers' certificate, and they accept the clients that it signs.
    authority: CertifiedIssuer<'static, KeyPair>,
    janitor: Child,
    /// It leads the process group.
    etcd: Option<Child>,
}

impl Lab {
    pub fn start() -> Result<Self> {
        let programs = programs::folder()?;
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let mut private = tempfile::Builder::new();
        private.prefix("jobferry-sandbox-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = private.tempdir()?.keep();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "janitor"]).arg(&folder).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let mut lab = Self { folder, programs, etcd_url, authority, janitor, etcd: None };
        lab.start_etcd()?;
        lab.write("ca.crt", &lab.authority())?;
        for (file, user) in [("tls", "server"), ("front-proxy", "front-proxy")] {
            let (certificate, key) = lab.certify(user, "")?;
            lab.write(&format!("{file}.crt"), &certificate)?;
            lab.write(&format!("{file}.key"), &key)?;
        }
        Ok(lab)
    }

    fn start_etcd(&mut self) -> Result<()> {
        let (clients, peers) = (&self.etcd_url, format!("http://127.0.0.1:{}", free_port()));
        let flags = [
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
            "--unsafe-no-fsync".into(),
            // Otherwise etcd 3.4 lets the API server's watch caches fall behind on quiet resources. More often costs much CPU.
            "--experimental-watch-progress-notify-interval=1s".into(),
        ];
        let etcd = self.spawn("etcd", self.command("etcd").args(flags))?;
        writeln!(self.janitor.stdin.as_ref().context("the janitor has no input")?, "{}", etcd.id())?;
        self.etcd = Some(etcd);
        Ok(())
    }

    pub fn etcd_pid(&self) -> Option<u32> {
        self.etcd.as_ref().map(Child::id)
    }

    /// The certificate authority, as PEM.
    pub fn authority(&self) -> String {
        self.authority.pem()
    }

    /// A certificate and its key, as PEM. They serve for loopback and real pods, and as a client's identity.
    pub fn certify(&self, user: &str, group: &str) -> Result<(String, String)> {
        self.certify_for(user, group, Duration::from_hours(100 * 365 * 24))
    }

    /// The same, for one that has been valid for decades and has so much time left.
    pub fn certify_for(&self, user: &str, group: &str, left: Duration) -> Result<(String, String)> {
        let addresses = ["127.0.0.1", containers::ADDRESS, containers::SERVICE_ADDRESS].map(String::from);
        let (mut params, key) = (CertificateParams::new(addresses)?, KeyPair::generate()?);
        params.not_after = (SystemTime::now() + left).into();
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        Ok((params.signed_by(&key, &self.authority)?.pem(), key.serialize_pem()))
    }

    /// For a server of our own on loopback.
    pub fn tls(&self) -> Result<Arc<ServerConfig>> {
        let (certificate, key) = self.certify("server", "")?;
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
        #[expect(deprecated, reason = "kube uses ring, and a second provider would have to be built too")]
        let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(Arc::new(tls.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// One of the sandbox's programs, or any other by its absolute path. Its files stay in our folder.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).env_clear().env("HOME", &self.folder).stdin(Stdio::null());
        command
    }

    /// Starts a process that ends with the lab at the latest, and logs under `name`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Child> {
        let log = File::create(self.folder.join(format!("{name}.log")))?;
        command.stdout(log.try_clone()?).stderr(log).process_group(self.etcd_pid().unwrap_or(0) as i32);
        command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(format!("{name}.log"))).unwrap_or_default()
    }

    pub fn etcdctl(&self, arguments: &[&str]) -> Result<String> {
        output(self.command("etcdctl").args(["--endpoints", &self.etcd_url]).args(arguments))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.janitor.wait();
        _ = self.etcd.as_mut().map(Child::wait);
    }
}

/// What a command prints, or its complaint.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// From below the ephemeral range, where no outgoing connection can take it before it is bound.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..1 << 16).into());
    let ports = std::iter::repeat_with(|| 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16);
    ports.take(20_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free loopback port")
}
