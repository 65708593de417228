//! The operator process: its options, its start, and its end.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use csikeeper_core::Operand;
use csikeeper_core::hook::Hook;
use csikeeper_core::object::keys::LISTEN_VARIABLE;
use csikeeper_core::observer::{ObservedConfig, Observer};
use csikeeper_core::render::settings::observation::Observers;
use tokio::task::JoinSet;

use super::lease::Lease;
use super::{health_server, own_pod};
use crate::cluster::client::Api;
use crate::cluster::connection::{Connection, Identity};
use crate::metrics::Metrics;
use crate::reconciler::kind::ManagedKind;
use crate::reconciler::settings::Published;
use crate::tasks::cluster_operator::ClusterOperator;
use crate::tasks::readiness::Readiness;
use crate::tasks::settings::{self, SettingsTask};
use crate::tasks::watch_loop::watch_loop;
use crate::tasks::workers::Workers;
use crate::{Serving, Trigger};

/// How long reconciles in progress get to end at shutdown. One that is cut off is picked up by the next operator.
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
    /// Where it serves `/healthz`, `/readyz` and `/metrics`. `None`: the address in `$OPERATOR_LISTEN`, which the
    /// Deployment of an [`Installation`](crate::Installation) sets, and otherwise nowhere.
    pub listen: Option<SocketAddr>,
    /// The OpenShift `ClusterOperator` to which it also reports the status of all its resources. `None`: none.
    pub cluster_operator: Option<String>,
}

/// Why an operator has stopped, or could not make a plan.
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
    /// No plan could be made.
    #[error("{0}")]
    Plan(String),
    /// It could not renew its Lease in time, so another replica may be acting.
    #[error("lost the leader's Lease, and stopped so that two operators never act at once")]
    LeaseLost,
}

/// Keeps the objects of every resource of one or more kinds.
#[must_use]
pub struct Operator {
    pub(crate) client: kube::Client,
    pub(crate) options: Options,
    pub(crate) kinds: Vec<Arc<ManagedKind>>,
    trigger: Trigger,
    pub(crate) settings: settings::Setup,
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

    pub(crate) fn into_identity(self) -> Identity {
        let Self { name, version, namespace, image, .. } = self;
        Identity { namespace: namespace.unwrap_or_else(|| name.clone()), name, version, image }
    }
}

impl Operator {
    /// An operator that manages nothing yet.
    pub fn new(client: kube::Client, options: Options) -> Self {
        Self { client, options, kinds: Vec::new(), trigger: Trigger::default(), settings: settings::Setup::default() }
    }

    /// Manages every resource of a kind. If its CRD does not exist, the operator waits for it and is not ready.
    pub fn manage<K: Operand>(self) -> Self {
        self.manage_with::<K>(Vec::new())
    }

    /// As [`manage`](Self::manage), with hooks that run for every resource, before its own. They can hold state of the
    /// process, such as what it has learnt from a storage system; use a [`Trigger`] when that changes.
    pub fn manage_with<K: Operand>(self, hooks: Vec<Hook>) -> Self {
        self.serve_with::<K>(Serving::default(), hooks)
    }

    /// As [`manage`](Self::manage), for a kind that is optional or has defaults of its own.
    pub fn serve<K: Operand>(self, serving: Serving) -> Self {
        self.serve_with::<K>(serving, Vec::new())
    }

    /// Both [`serve`](Self::serve) and [`manage_with`](Self::manage_with).
    pub fn serve_with<K: Operand>(mut self, serving: Serving, hooks: Vec<Hook>) -> Self {
        self.kinds.push(Arc::new(ManagedKind { serving, ..ManagedKind::of::<K>(hooks) }));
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

    /// Runs until SIGTERM or SIGINT. Stopping leaves every object as it is.
    pub async fn run(self) -> Result<(), Error> {
        self.run_until(stop_signal().map_err(Error::Signals)?).await
    }

    /// Runs until `stop` completes.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { client, options, kinds, trigger, mut settings } = self;
        let observers = Observers::new(std::mem::take(&mut settings.observers)).map_err(Error::Observers)?;
        let listen = options.listen.or_else(|| std::env::var(LISTEN_VARIABLE).ok()?.parse().ok());
        let leader_election = options.leader_election;
        let report_to = options.cluster_operator.clone();
        let mut stop = std::pin::pin!(stop);
        let connection = tokio::select! {
            connection = connect(Api { client }, options) => connection?,
            () = &mut stop => return Ok(()),
        };
        let (metrics, published) = (Metrics::default(), Published::default());
        let workers = Workers::new(connection.clone(), metrics.clone(), published.clone(), trigger.clone());

        // Every background task is in this set, and stops by being dropped with it.
        let mut tasks = JoinSet::new();
        let ready = Arc::new(AtomicBool::new(false));
        if let Some(address) = listen {
            let listener = health_server::bind(address).await.map_err(|error| Error::Listen(address, error))?;
            tracing::info!("listening on {}", listener.local_addr().unwrap_or(address));
            tasks.spawn(health_server::serve(listener, ready.clone(), metrics.clone(), connection.clone()));
        }
        tasks.spawn(watch_loop(connection.watches.clone(), Arc::default(), Readiness { kinds: kinds.clone(), ready }));

        let identity = &connection.identity;
        let mut lease =
            leader_election.then(|| Lease::new(connection.api.clone(), &identity.namespace, &identity.name));
        let lead = async {
            if let Some(lease) = &mut lease {
                lease.acquire().await;
            }
            metrics.lead();
            if let Some(name) = report_to {
                let task = ClusterOperator::new(connection.clone(), kinds.clone(), name);
                tasks.spawn(watch_loop(connection.watches.clone(), Arc::default(), task));
            }
            tasks
                .spawn(SettingsTask::new(connection.clone(), (observers, settings), published, metrics, trigger).run());
            for kind in kinds {
                tasks.spawn(workers.clone().run(kind));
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
        let _drained = tokio::time::timeout(DRAIN, workers.drain()).await;
        tasks.shutdown().await;
        if let Some(lease) = &mut lease {
            lease.release().await;
        }
        Ok(())
    }
}

/// Fills in what the options leave to the pod that the operator runs in.
async fn connect(api: Api, mut options: Options) -> Result<Arc<Connection>, Error> {
    options.namespace = options.namespace.or_else(own_pod::namespace);
    let mut identity = options.into_identity();
    let Identity { name, version, namespace, image } = &mut identity;
    if image.is_none() {
        *image = own_pod::image(&api, name, namespace).await.map_err(Error::OwnImage)?;
    }
    tracing::info!(%namespace, image = image.as_deref().unwrap_or("unknown"), "starting {name} {version}");
    Ok(Connection::new(api, identity))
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
