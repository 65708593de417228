//! The operator process: its options, its start, and its end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use csikeeper_core::Operand;
use csikeeper_core::hook::Hook;
use csikeeper_core::observer::{ObservedConfig, Observer};
use csikeeper_core::render::settings::observation::Observers;
use tokio::sync::{Mutex, Notify, Semaphore};
use tokio::task::JoinSet;

use super::lease::Lease;
use super::{health_server, own_pod};
use crate::cluster::client::Api;
use crate::cluster::discovery::Discovery;
use crate::cluster::dry_run::DryRunClient;
use crate::cluster::watch::Watches;
use crate::metrics::Metrics;
use crate::tasks::controller::ManagedKind;
use crate::tasks::settings;
use crate::{Serving, Trigger};

/// How many resources are worked on at once.
const TURNS: u32 = 8;
/// How long passes in progress get to end at shutdown. One that is cut off is picked up by the next operator.
const DRAIN: Duration = Duration::from_secs(3);

/// How an operator runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The name of its Lease, of its container, and of the source of its events.
    pub name: String,
    /// Reported in `status.versions` as `operator`.
    pub version: String,
    /// Where it keeps its Lease and its stored state. `None`: its pod's namespace, else one called `name`.
    pub namespace: Option<String>,
    /// Its own image. `None`: that of container `$OPERATOR_NAME` (default: `name`) of pod `$POD_NAME`.
    pub image: Option<String>,
    /// Whether it acts only while it holds the Lease. On by default.
    pub leader_election: bool,
    /// Where it serves `/healthz`, `/readyz` and `/metrics`. `None`: nowhere.
    pub listen: Option<SocketAddr>,
    /// The OpenShift `ClusterOperator` to which it also reports the status of all its resources. `None`: none.
    pub cluster_operator: Option<String>,
}

/// Why an operator has stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It runs in a pod, and could not find that pod's image.
    #[error("cannot find the operator's own image: {0}; or pass the image explicitly")]
    OwnImage(String),
    /// The address for `/healthz` and `/readyz` could not be bound.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    /// The webhook's certificate could not be loaded.
    #[error("cannot load the certificate from {0}; mount a kubernetes.io/tls Secret there")]
    #[doc(hidden)]
    Certificate(String),
    /// Signal handlers could not be installed.
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
    /// Two observers claim one path, or one claims something that is no path.
    #[error("{0}")]
    Observers(String),
    /// It could not renew its Lease in time, so another replica may be acting.
    #[error("lost the leader's Lease, and stopped so that two operators never act at once")]
    LeaseLost,
}

/// Keeps the objects of every resource of one or more kinds.
#[must_use]
pub struct Operator {
    client: kube::Client,
    options: Options,
    controllers: Vec<Arc<ManagedKind>>,
    trigger: Trigger,
    settings: settings::Setup,
}

/// What all passes have in common.
pub(crate) struct Shared {
    pub(crate) api: Api,
    pub(crate) watches: Arc<Watches>,
    pub(crate) discovery: Discovery,
    pub(crate) metrics: Metrics,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) namespace: String,
    pub(crate) own_image: Option<String>,
    pub(crate) turns: Semaphore,
    pub(crate) default_class: Mutex<()>,
    pub(crate) trigger: Trigger,
    pub(crate) settings: settings::Published,
    /// Set if `api` only rehearses its writes.
    pub(crate) dry_run: Option<Arc<DryRunClient>>,
}

impl Options {
    /// The defaults for an operator of this name and version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            namespace: None,
            image: None,
            leader_election: true,
            listen: None,
            cluster_operator: None,
        }
    }
}

impl Operator {
    /// An operator that manages nothing yet.
    pub fn new(client: kube::Client, options: Options) -> Self {
        Self {
            client,
            options,
            controllers: Vec::new(),
            trigger: Trigger::default(),
            settings: settings::Setup::default(),
        }
    }

    /// Manages every resource of a kind. If its CRD does not exist, the operator waits for it and is not ready.
    pub fn manage<K: Operand>(self) -> Self {
        self.manage_with::<K>(Vec::new())
    }

    /// As [`manage`](Self::manage), with hooks that run for every resource, before its own. They can hold state of the
    /// process, such as what it has learnt from a storage system; use a [`Trigger`] when that changes.
    pub fn manage_with<K: Operand>(mut self, hooks: Vec<Hook>) -> Self {
        self.controllers.push(Arc::new(ManagedKind::of::<K>(hooks)));
        self
    }

    /// As [`manage`](Self::manage), for a kind that is optional or has defaults of its own.
    pub fn serve<K: Operand>(mut self, serving: Serving) -> Self {
        self.controllers.push(Arc::new(ManagedKind { serving, ..ManagedKind::of::<K>(Vec::new()) }));
        self
    }

    /// Runs an observer beside the built-in ones. Its values reach every resource through [`Context::observed`].
    ///
    /// [`Context::observed`]: csikeeper_core::Context::observed
    pub fn observe(mut self, observer: Observer) -> Self {
        self.settings.observers.push(observer);
        self
    }

    /// Writes StorageConfig's status and events. Only one operator in a cluster should; the others obey its spec all
    /// the same, and log what they cannot observe.
    #[doc(hidden)]
    pub fn report_settings(mut self) -> Self {
        self.settings.reports = true;
        self
    }

    /// Calls `listener` on the leader when the observed values are loaded, and whenever they change. It must not block.
    #[doc(hidden)]
    pub fn on_settings(mut self, listener: impl Fn(&ObservedConfig) + Send + Sync + 'static) -> Self {
        self.settings.listeners.push(Box::new(listener));
        self
    }

    /// A handle with which to ask for a reconcile from outside.
    pub fn trigger(&self) -> Trigger {
        self.trigger.clone()
    }

    pub(crate) fn into_parts(self) -> (kube::Client, Options, Vec<Arc<ManagedKind>>, settings::Setup) {
        (self.client, self.options, self.controllers, self.settings)
    }

    /// Runs until SIGTERM or SIGINT. Stopping leaves every object as it is.
    pub async fn run(self) -> Result<(), Error> {
        self.run_until(stop_signal().map_err(Error::Signals)?).await
    }

    /// Runs until `stop` completes.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { client, options, controllers, trigger, mut settings } = self;
        let observers = Observers::new(std::mem::take(&mut settings.observers)).map_err(Error::Observers)?;
        let (leader_election, listen) = (options.leader_election, options.listen);
        let report_to = options.cluster_operator.clone();
        let mut stop = std::pin::pin!(stop);
        let shared = tokio::select! {
            shared = Shared::start(Api { client }, options, trigger) => Arc::new(shared?),
            () = &mut stop => return Ok(()),
        };

        let mut tasks = JoinSet::new();
        let ready = Arc::new(AtomicBool::new(false));
        if let Some(address) = listen {
            let listener = health_server::bind(address).await.map_err(|error| Error::Listen(address, error))?;
            tracing::info!("listening on {}", listener.local_addr().unwrap_or(address));
            tasks.spawn(health_server::serve(listener, ready.clone(), shared.clone()));
        }
        tasks.spawn(track_readiness(shared.clone(), controllers.clone(), ready));

        let mut lease = leader_election.then(|| Lease::new(shared.api.clone(), &shared.namespace, &shared.name));
        let lead = async {
            if let Some(lease) = &mut lease {
                lease.acquire().await;
            }
            shared.metrics.lead();
            if let Some(name) = report_to {
                tasks.spawn(crate::tasks::cluster_operator::keep(shared.clone(), controllers.clone(), name));
            }
            tasks.spawn(settings::Task::new(shared.clone(), observers, settings).run());
            for controller in controllers {
                tasks.spawn(controller.run(shared.clone()));
            }
            match &mut lease {
                Some(lease) => lease.hold().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = lead => return Err(Error::LeaseLost),
            () = stop => tracing::info!("stopping; drivers keep running"),
        }
        let _drained = tokio::time::timeout(DRAIN, shared.turns.acquire_many(TURNS)).await;
        tasks.shutdown().await;
        if let Some(lease) = &mut lease {
            lease.release().await;
        }
        Ok(())
    }
}

impl Shared {
    async fn start(api: Api, mut options: Options, trigger: Trigger) -> Result<Self, Error> {
        options.namespace = options.namespace.or_else(own_pod::namespace);
        let mut shared = Self::new(api, options, trigger);
        let Self { api, name, version, namespace, own_image, .. } = &mut shared;
        if own_image.is_none() {
            *own_image = own_pod::image(api, name, namespace).await.map_err(Error::OwnImage)?;
        }
        tracing::info!(%namespace, image = own_image.as_deref().unwrap_or("unknown"), "starting {name} {version}");
        Ok(shared)
    }

    pub(crate) fn rehearsing(dry_run: Arc<DryRunClient>, options: Options) -> Self {
        let api = Api { client: dry_run.client() };
        Self { dry_run: Some(dry_run), ..Self::new(api, options, Trigger::default()) }
    }

    fn new(api: Api, options: Options, trigger: Trigger) -> Self {
        let Options { name, version, namespace, image: own_image, .. } = options;
        let namespace = namespace.unwrap_or_else(|| name.clone());
        Self {
            dry_run: None,
            watches: Watches::new(api.clone()),
            discovery: Discovery::default(),
            metrics: Metrics::default(),
            turns: Semaphore::new(TURNS as usize),
            default_class: Mutex::default(),
            settings: settings::Published::default(),
            api,
            name,
            version,
            namespace,
            own_image,
            trigger,
        }
    }
}

/// Ready means that every kind can be listed. A standby is ready too, or a rolling update could never replace a leader.
async fn track_readiness(shared: Arc<Shared>, controllers: Vec<Arc<ManagedKind>>, ready: Arc<AtomicBool>) {
    let wake = Arc::new(Notify::new());
    let mut _previous = None;
    loop {
        let mut reads = shared.watches.reads(&wake);
        let mut listed = true;
        for controller in controllers.iter().filter(|controller| !controller.serving.optional) {
            if let Err(error) = controller.names(&mut reads).await {
                let hint = if error.code() == Some(404) { "; install its CRD" } else { "" };
                tracing::warn!("not ready: cannot list {}: {error}{hint}", controller.source.kind.name);
                listed = false;
            }
        }
        if !ready.swap(listed, Ordering::SeqCst) && listed {
            tracing::info!("ready");
        }
        _previous = Some(reads);
        wake.notified().await;
    }
}

#[cfg(unix)]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { drop(interrupt.recv().await) })
}
