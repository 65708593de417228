//! A proxy on the loopback address that puts faults between one client and a real API server.

mod relay;

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, watch};

/// What a client has asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The HTTP method.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// The query.
    pub query: String,
}

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// It is answered with this code, and never reaches the server.
    Refuse(u16),
    /// The connection closes before it reaches the server.
    Disconnect,
    /// It never reaches the server, and is never answered.
    Hang,
    /// It takes effect, and the connection closes with no answer.
    LoseReply,
    /// It takes effect, and is answered with this code.
    FailAfter(u16),
    /// It takes effect, and the answer comes this much later.
    Delay(Duration),
}

/// How a watch is ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The connection breaks.
    Drop,
    /// Its resource version has expired, so the client has to list again.
    Expire,
}

/// One request, and what became of it.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// The request.
    pub request: Request,
    /// When it came in.
    pub time: Instant,
    /// What the proxy did to it.
    pub fault: Option<Fault>,
    /// The server's own answer, if there has been one.
    pub code: Option<u16>,
}

/// A running proxy. Dropping it breaks every connection.
pub struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: NamedTempFile,
    _runtime: Runtime,
}

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Lag = Box<dyn Fn(&Request) -> Duration + Send>;

struct Shared {
    state: Mutex<State>,
    /// The write after which nothing passes, until it is taken away.
    held: watch::Sender<Option<Request>>,
}

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    log: Vec<Exchange>,
    writes_until_hold: Option<usize>,
    watches: Vec<oneshot::Sender<Ending>>,
    lag: Option<Lag>,
}

impl Request {
    /// Whether it starts a watch.
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|parameter| parameter == "watch=true")
    }

    /// Whether it is about a Lease.
    pub fn is_lease(&self) -> bool {
        self.path.starts_with("/apis/coordination.k8s.io/")
    }

    /// Whether it would change an object other than a Lease.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.query.contains("dryRun=") && !self.is_lease()
    }
}

impl Exchange {
    /// Whether it is a write that the server has carried out, whatever the client was told.
    pub fn wrote(&self) -> bool {
        self.request.is_write() && matches!(self.code, Some(200..300))
    }
}

impl Proxy {
    /// Starts a proxy for a kubeconfig from [`Cluster::kubeconfig_for`](crate::Cluster::kubeconfig_for).
    pub fn start(kubeconfig: &Path) -> Result<Self> {
        let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig)?)?;
        let cluster = &mut config["clusters"][0]["cluster"];
        let server = cluster["server"].as_str().context("the kubeconfig names no server")?.to_owned();
        let port = server.strip_prefix("https://127.0.0.1:");
        ensure!(port.is_some_and(|port| port.parse::<u16>().is_ok()), "{server} is not a test cluster on this machine");
        let authority = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap_or_default())?;

        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        *cluster = json!({"server": format!("http://{}", listener.local_addr()?)});
        let kubeconfig = NamedTempFile::new()?;
        fs::write(&kubeconfig, config.to_string())?;

        let shared = Arc::new(Shared { state: Mutex::default(), held: watch::Sender::default() });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        runtime.spawn(relay::Relay::new(shared.clone(), server, &authority)?.serve(listener));
        Ok(Self { shared, kubeconfig, _runtime: runtime })
    }

    /// A kubeconfig with the same account, that goes through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Lets `rule` choose the fault of each request from now on.
    pub fn inject(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.shared.state().rule = Some(Box::new(rule));
    }

    /// From now on, each event of a watch reaches the client as much later as `lag` says for that watch.
    pub fn lag_watches(&self, lag: impl Fn(&Request) -> Duration + Send + 'static) {
        self.shared.state().lag = Some(Box::new(lag));
    }

    /// Stops the client in its tracks once so many more of its writes have taken effect: the answer to the last one,
    /// and every later request, wait for [`resume`](Self::resume).
    pub fn hold_after(&self, writes: usize) {
        self.shared.state().writes_until_hold = Some(writes);
    }

    /// The write at which the client is being held.
    pub fn held(&self) -> Option<Request> {
        self.shared.held.borrow().clone()
    }

    /// Ends a hold, or calls off one that has not begun.
    pub fn resume(&self) {
        self.shared.state().writes_until_hold = None;
        self.shared.held.send_replace(None);
    }

    /// Ends each open watch as `choose` says, and returns how many that was.
    pub fn end_watches(&self, mut choose: impl FnMut() -> Option<Ending>) -> usize {
        let watches = &mut self.shared.state().watches;
        let mut ended = 0;
        for watch in std::mem::take(watches).into_iter().filter(|watch| !watch.is_closed()) {
            match choose() {
                Some(ending) => ended += usize::from(watch.send(ending).is_ok()),
                None => watches.push(watch),
            }
        }
        ended
    }

    /// Every request so far, oldest first.
    pub fn log(&self) -> Vec<Exchange> {
        self.shared.state().log.clone()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a request, and returns its place in the log and its fault.
    fn begin(&self, request: Request) -> (usize, Option<Fault>) {
        let mut state = self.state();
        let fault = state.rule.as_mut().and_then(|rule| rule(&request));
        state.log.push(Exchange { request, time: Instant::now(), fault, code: None });
        (state.log.len() - 1, fault)
    }

    /// Records the server's answer, which may start a hold.
    fn answered(&self, place: usize, code: u16) {
        let state = &mut *self.state();
        let exchange = &mut state.log[place];
        exchange.code = Some(code);
        if exchange.wrote() && state.writes_until_hold.is_some() {
            state.writes_until_hold = state.writes_until_hold.filter(|left| *left > 1).map(|left| left - 1);
            if state.writes_until_hold.is_none() {
                self.held.send_replace(Some(exchange.request.clone()));
            }
        }
    }

    async fn resumed(&self) {
        let _ = self.held.subscribe().wait_for(Option::is_none).await;
    }
}
