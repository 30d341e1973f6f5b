//! Builds container images as OCI archives, without a Docker engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    env::consts::ARCH,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::lab::output;

/// Where Debian, Fedora and SUSE keep their CA roots. The image has them at the first.
const ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];
/// Before 2.34, glibc loads these to look up a host's name, and `ldd` does not list them.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];
const PASSWD: &str = "jobferry:x:65532:65532::/home/jobferry:/sbin/nologin\n";

type Files = BTreeMap<PathBuf, Vec<u8>>;

pub struct Image {
    name: &'static str,
    tag: &'static str,
    entrypoint: &'static [&'static str],
    files: Files,
}

impl Image {
    /// Under the name that our manifests use unless they are told another.
    pub fn jobferry(binary: &Path) -> Result<Self> {
        let stripped = tempfile::NamedTempFile::new()?;
        output(Command::new("strip").arg("-o").arg(stripped.path()).arg(binary))?;
        let roots = ROOTS.iter().find_map(|path| fs::read(path).ok());
        let mut files = libraries(binary)?;
        files.extend([
            ("/usr/local/bin/jobferry".into(), fs::read(&stripped)?),
            (ROOTS[0].into(), roots.context("this system has no CA roots; install ca-certificates")?),
            ("/etc/passwd".into(), PASSWD.into()),
        ]);
        Ok(Self { name: "jobferry", tag: env!("CARGO_PKG_VERSION"), entrypoint: &["/usr/local/bin/jobferry"], files })
    }

    /// It has `sh`, which has the other commands built in. By itself it sleeps, as a pod's first container must.
    pub fn busybox() -> Result<Self> {
        let program = fs::read(which::which("busybox").context("install busybox-static")?)?;
        let files = [("/bin/sh".into(), program)].into();
        Ok(Self { name: "busybox", tag: "sandbox", entrypoint: &["sh", "-c", "sleep inf"], files })
    }

    /// The same files give the same bytes. Tools compress the one layer when they push it.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let mut files = Files::new();
        let (layer_path, layer) = add_blob(&mut files, "layer.v1.tar", tar(&self.files)?);
        let (config_path, config) = add_blob(&mut files, "config.v1+json", self.config(&layer).to_string().into());
        let manifest =
            json!({"schemaVersion": 2, "mediaType": media("manifest.v1+json"), "config": config, "layers": [layer]});
        let (_, mut manifest) = add_blob(&mut files, "manifest.v1+json", manifest.to_string().into());
        let name = format!("{}:{}", self.name, self.tag);
        manifest["annotations"] = json!({
            "io.containerd.image.name": format!("docker.io/library/{name}"),
            "org.opencontainers.image.ref.name": self.tag,
        });
        let lists = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "mediaType": media("index.v1+json"), "manifests": [manifest]})),
            // `crane push` and older versions of `docker load` read only this one.
            ("manifest.json", json!([{"Config": config_path, "RepoTags": [name], "Layers": [layer_path]}])),
        ];
        files.extend(lists.map(|(path, list)| (path.into(), list.to_string().into())));
        tar(&files)
    }

    fn config(&self, layer: &Value) -> Value {
        let architecture = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        json!({
            "os": "linux",
            "architecture": architecture,
            "config": {"User": "65532:65532", "Entrypoint": self.entrypoint, "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        })
    }
}

/// This system's copies, at the same paths.
fn libraries(binary: &Path) -> Result<Files> {
    let listing = output(Command::new("ldd").arg(binary))?;
    ensure!(!listing.contains("not found"), "{} lacks a library:\n{listing}", binary.display());
    let linked = listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from);
    let resolvers = linked.clone().flat_map(|path| RESOLVERS.map(|name| path.with_file_name(name)));
    linked.chain(resolvers.filter(|path| path.exists())).map(|path| Ok((path.clone(), fs::read(path)?))).collect()
}

fn media(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

/// Returns its path and its descriptor.
fn add_blob(files: &mut Files, kind: &str, bytes: Vec<u8>) -> (String, Value) {
    let hash: String = digest(&SHA256, &bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let descriptor = json!({"mediaType": media(kind), "digest": format!("sha256:{hash}"), "size": bytes.len()});
    let path = format!("blobs/sha256/{hash}");
    files.insert(path.clone().into(), bytes);
    (path, descriptor)
}

/// All of it is root's, and has no date.
fn tar(files: &Files) -> Result<Vec<u8>> {
    let paths: BTreeSet<_> = files.keys().flat_map(|path| path.ancestors()).collect();
    let mut archive = Builder::new(Vec::new());
    for path in paths.into_iter().filter(|path| path.file_name().is_some()) {
        let bytes = files.get(path).map_or(&[][..], Vec::as_slice);
        let mut header = Header::new_ustar();
        header.set_entry_type(if files.contains_key(path) { EntryType::Regular } else { EntryType::Directory });
        header.set_mode(0o755);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), bytes)?;
    }
    Ok(archive.into_inner()?)
}
