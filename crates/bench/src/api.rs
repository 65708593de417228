//! A plain, blocking client of the API server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use ureq::http::{Method, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

/// How many requests are sent at once to fill a cluster.
pub(crate) const LANES: usize = 4;
/// Kept open: more than there are threads.
const CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(crate) struct Api {
    agent: Agent,
    server: String,
    authorization: String,
}

/// The events of one watch, until the server ends it.
pub(crate) struct Watch(Receiver<(Instant, String)>);

pub(crate) struct Event {
    /// When it was received.
    pub(crate) time: Instant,
    /// `ADDED`, `MODIFIED` or `DELETED`.
    pub(crate) type_: String,
    pub(crate) object: Value,
}

impl Api {
    /// `kubeconfig` is one that the test cluster wrote for a ServiceAccount.
    pub(crate) fn new(kubeconfig: &Path, ca: &Path) -> Result<Self> {
        let kubeconfig: Value = serde_json::from_slice(&fs::read(kubeconfig)?)?;
        let text = |pointer| kubeconfig.pointer(pointer).and_then(Value::as_str).context(pointer);
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, which a test cluster can do without")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(&fs::read(ca)?)?]))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
        let config = config.max_idle_connections(CONNECTIONS).max_idle_connections_per_host(CONNECTIONS);
        Ok(Self {
            agent: config.build().into(),
            server: text("/clusters/0/cluster/server")?.into(),
            authorization: format!("Bearer {}", text("/users/0/user/token")?),
        })
    }

    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_reader(BufReader::new(self.send(&Method::GET, path, "", None)?.into_reader()))?)
    }

    pub(crate) fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path)?["items"].take())?)
    }

    pub(crate) fn create(&self, object: &Value) -> Result<()> {
        self.write(&Method::POST, &collection(object), "application/json", Some(object))
    }

    /// Creates them in no particular order, several at a time.
    pub(crate) fn create_all(&self, count: usize, object: impl Fn(usize) -> Value + Sync) -> Result<()> {
        in_lanes(count, |index| self.create(&object(index)))
    }

    pub(crate) fn apply(&self, object: &Value) -> Result<()> {
        self.send_apply(object, "")
    }

    pub(crate) fn dry_run(&self, object: &Value) -> Result<()> {
        self.send_apply(object, "&dryRun=All")
    }

    pub(crate) fn merge(&self, path: &str, patch: &Value) -> Result<()> {
        self.write(&Method::PATCH, path, "application/merge-patch+json", Some(patch))
    }

    pub(crate) fn delete(&self, path: &str) -> Result<()> {
        self.write(&Method::DELETE, path, "", None)
    }

    /// Starts with an `ADDED` event for each object that exists.
    pub(crate) fn watch(&self, path: &str) -> Result<Watch> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let body = self.send(&Method::GET, &format!("{path}{separator}watch=true&resourceVersion=0"), "", None)?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(body.into_reader()).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send((Instant::now(), line)))
        });
        Ok(Watch(receiver))
    }

    /// As the operator sends it, which spares the server a second parse of the body.
    fn send_apply(&self, object: &Value, query: &str) -> Result<()> {
        let path = format!("{}?fieldManager=bench&fieldValidation=Ignore{query}", path(object));
        self.write(&Method::PATCH, &path, "application/apply-patch+yaml", Some(object))
    }

    /// The answer is read and not parsed, so that the client's own work stays out of what is timed.
    fn write(&self, method: &Method, path: &str, type_: &str, object: Option<&Value>) -> Result<()> {
        std::io::copy(&mut self.send(method, path, type_, object)?.into_reader(), &mut std::io::sink())?;
        Ok(())
    }

    fn send(&self, method: &Method, path: &str, type_: &str, object: Option<&Value>) -> Result<Body> {
        let start = Instant::now();
        loop {
            let request = Request::builder()
                .method(method)
                .uri(format!("{}{path}", self.server))
                .header("Authorization", &self.authorization);
            let response = match object {
                Some(object) => self.agent.run(request.header("Content-Type", type_).body(object.to_string())?),
                None => self.agent.run(request.body(())?),
            };
            let (head, mut body) = response.with_context(|| format!("{method} {path}"))?.into_parts();
            // A busy API server sheds requests. One that a simulated kubelet gave up would leave its pod down for good.
            if head.status.as_u16() == 429 && start.elapsed() < PATIENCE {
                thread::sleep(Duration::from_millis(500));
                continue;
            }
            ensure!(head.status.is_success(), "{method} {path}: {}", body.read_to_string()?.trim());
            return Ok(body);
        }
    }
}

impl Watch {
    /// Fails if none comes for minutes.
    pub(crate) fn next(&self) -> Result<Event> {
        let (time, line) = self.0.recv_timeout(PATIENCE).context("no event came")?;
        let mut event: Value = serde_json::from_str(&line)?;
        ensure!(event["type"] != "ERROR", "the watch failed: {}", event["object"]["message"]);
        Ok(Event { time, type_: text(&event["type"]).into(), object: event["object"].take() })
    }

    pub(crate) fn until(&self, mut holds: impl FnMut(&Event) -> bool) -> Result<Event> {
        loop {
            let event = self.next()?;
            if holds(&event) {
                return Ok(event);
            }
        }
    }
}

/// Calls `work` with each number below `count`, on a few threads.
pub(crate) fn in_lanes(count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let work = &work;
        let lane = |first| scope.spawn(move || (first..count).step_by(LANES).try_for_each(work));
        let lanes: Vec<_> = (0..LANES).map(lane).collect();
        lanes.into_iter().try_for_each(|lane| lane.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}

pub(crate) fn collection(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let plural = kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"));
    format!("/{root}/{version}{}/{plural}", namespace.unwrap_or_default())
}

pub(crate) fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), name(object))
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
