//! Places to fetch charts from, on loopback: a plain HTTP repository, and a real registry with TLS and a login.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;

use crate::{command, tools, wait};

/// The one user of both.
pub const USERNAME: &str = "puller";
/// That user's password.
pub const PASSWORD: &str = "pull-hunter2";

/// An HTTP repository. Under `/private` it wants the login, and under `/slow` it never answers.
pub struct Repository {
    /// Its address.
    pub url: String,
    folder: TempDir,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    requests: AtomicUsize,
    is_down: AtomicBool,
}

/// Debian's `docker-registry`, which stops when this is dropped.
pub struct Registry {
    /// The `oci://` address of its charts.
    pub url: String,
    folder: TempDir,
    process: Child,
}

impl Repository {
    /// Serves an empty folder until the process ends.
    pub fn start() -> Result<Self> {
        let (listener, folder, shared) =
            (TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?, Arc::<Shared>::default());
        let repository = Self { url: format!("http://{}", listener.local_addr()?), folder, shared: shared.clone() };
        let root = repository.folder.path().to_owned();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (root, shared) = (root.clone(), shared.clone());
                thread::spawn(move || answer(&stream, &root, &shared));
            }
        });
        Ok(repository)
    }

    /// Publishes the chart in a folder, in the place of any of the same version.
    pub fn push(&self, chart: &Path) -> Result<()> {
        let root = self.folder.path();
        command::output(helm(root)?.arg("package").arg(chart).arg("--destination").arg(root))?;
        command::output(helm(root)?.args(["repo", "index"]).arg(root)).map(drop)
    }

    /// The file that is served under this name.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// How many requests it has had.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::SeqCst)
    }

    /// Has it answer every request with 503, or no longer.
    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, Ordering::SeqCst);
    }
}

fn answer(mut stream: &TcpStream, root: &Path, shared: &Shared) -> std::io::Result<()> {
    let mut lines = BufReader::new(stream).lines();
    let head: Vec<String> = lines.by_ref().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    shared.requests.fetch_add(1, Ordering::SeqCst);
    let login = STANDARD.encode(format!("{USERNAME}:{PASSWORD}"));
    let (status, body) = match fs::read(root.join(path.rsplit('/').next().unwrap_or_default())) {
        // This read ends when the client gives up.
        _ if path.starts_with("/slow") => return lines.next().transpose().map(drop),
        _ if shared.is_down.load(Ordering::SeqCst) => ("503 Service Unavailable", Vec::new()),
        _ if path.starts_with("/private") && !head.iter().any(|line| line.ends_with(&login)) => {
            ("401 Unauthorized", Vec::new())
        }
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found", Vec::new()),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())?;
    stream.write_all(&body)
}

impl Registry {
    /// Starts it, with a certificate from a new authority.
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file =
            |name: &str, text: &str| fs::write(folder.path().join(name), text).map(|()| folder.path().join(name));
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "registry authority");
        let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        file("ca.crt", &authority.pem())?;

        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let auth = STANDARD.encode(format!("{USERNAME}:{PASSWORD}"));
        file("login.json", &json!({"auths": {address.to_string(): {"auth": auth}}}).to_string())?;
        let config = json!({
            "version": "0.1",
            "storage": {"inmemory": {}},
            "auth": {"htpasswd": {"realm": "charts", "path": file("htpasswd", &password_file(folder.path())?)?}},
            "http": {
                "addr": address.to_string(),
                "tls": {"certificate": file("tls.crt", &certificate.pem())?, "key": file("tls.key", &key.serialize_pem())?},
            },
        });
        let mut registry = Command::new(tools::system::program("docker-registry")?);
        registry
            .arg("serve")
            .arg(file("config.json", &config.to_string())?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let registry = Self { url: format!("oci://{address}/charts"), process: registry.spawn()?, folder };
        wait::until("the registry to listen", Duration::from_mins(1), || Ok(TcpStream::connect(address)?))?;
        Ok(registry)
    }

    /// The authority's certificate.
    pub fn authority(&self) -> PathBuf {
        self.folder.path().join("ca.crt")
    }

    /// Publishes the chart in a folder, in the place of any of the same version.
    pub fn push(&self, chart: &Path) -> Result<()> {
        let root = self.folder.path();
        let said = command::output(helm(root)?.arg("package").arg(chart).arg("--destination").arg(root))?;
        let archive = said.trim().rsplit(": ").next().context("Helm named no archive")?;
        let mut push = helm(root)?;
        push.args(["push", archive, &self.url, "--ca-file"]).arg(self.authority());
        command::output(push.env("HELM_REGISTRY_CONFIG", root.join("login.json"))).map(drop)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The registry takes only bcrypt, and Helm's templates can compute that.
fn password_file(folder: &Path) -> Result<String> {
    let chart = folder.join("hash");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: hash, version: 1.0.0}")?;
    fs::write(chart.join("templates/hash.yaml"), format!("line: {{{{ htpasswd {USERNAME:?} {PASSWORD:?} }}}}"))?;
    let output = command::output(helm(folder)?.arg("template").arg(chart))?;
    Ok(output.split_once("line: ").context("Helm gave no hash")?.1.to_owned())
}

fn helm(folder: &Path) -> Result<Command> {
    let mut helm = tools::helm()?;
    helm.envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, folder.join(".helm"))));
    Ok(helm)
}
