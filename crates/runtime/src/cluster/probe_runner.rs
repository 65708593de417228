//! The requests of a probe. No call waits for the driver: each looks at watches, acts, and returns.

use std::sync::Arc;

use super::diagnosis::Diagnosis;
use csikeeper_core::Object;
use csikeeper_core::api::{ProbeFailure, ProbeReport, ProbeSpec, ProbeStep};
use csikeeper_core::inspect::why::Target;
use csikeeper_core::model::kind::{NAMESPACE, PERSISTENT_VOLUME_CLAIM, POD, SERVICE_ACCOUNT, STORAGE_CLASS};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::object::Clock;
use csikeeper_core::reconcile::Request;
use csikeeper_core::reconcile::probe::{self, Launch, ProbeObject, ProbeResources, ProbeVolume, Warning};
use csikeeper_core::state::{ProbeRun, State};
use http::Method;
use serde_json::Value;
use tokio::sync::Notify;

use super::Cluster;
use super::client::{Error, Kind};
use super::connection::Connection;
use super::time::now;
use super::watch::{Reads, Source, View, views};

static KINDS: [Kind; 3] = [POD, PERSISTENT_VOLUME_CLAIM, STORAGE_CLASS];
const RETRY_SECONDS: i64 = 5;

/// Where one resource's probes run.
pub(crate) struct ProbeRunner {
    connection: Arc<Connection>,
    owner: Owner,
    resource: Arc<Object>,
    /// The resource's CSIDrivers.
    drivers: Vec<String>,
}

/// Why a probe's objects were not created.
struct Obstacle {
    step: ProbeStep,
    message: String,
    may_pass: bool,
}

impl Cluster {
    /// A probe's objects are its own and no part of the driver, so their writes do not go to the guard.
    pub(crate) fn probe_runner(&self, request: &Request, state: &State) -> ProbeRunner {
        ProbeRunner {
            connection: self.connection.clone(),
            owner: request.owner.clone(),
            resource: request.resource.clone(),
            drivers: state.drivers().cloned().collect(),
        }
    }
}

impl ProbeRunner {
    pub(crate) fn new(connection: Arc<Connection>, owner: Owner, resource: Arc<Object>, drivers: Vec<String>) -> Self {
        Self { connection, owner, resource, drivers }
    }

    /// A new set of subscriptions, each of which notifies `wake`.
    pub(crate) fn reads(&self, wake: &Arc<Notify>) -> Reads {
        self.connection.watches.reads(wake)
    }

    /// Takes a probe as far as it can go now. Returns the report once it has ended.
    pub(crate) async fn advance(
        &self,
        run: &mut ProbeRun,
        spec: &ProbeSpec,
        image: &str,
        reads: &mut Reads,
        clock: &Clock,
    ) -> Result<Option<ProbeReport>, Error> {
        if run.wants_launch(&self.observe(reads).await?) {
            let start = now();
            match self.launch(run, spec, image, reads).await? {
                Ok(class) => run.launched(class, start),
                Err(obstacle) if obstacle.may_pass && !run.is_late(clock) => {
                    clock.before(start / 1000 + RETRY_SECONDS);
                    return Ok(None);
                }
                Err(Obstacle { step, message, .. }) => return Ok(Some(run.fail(step, &message, now()))),
            }
        }
        let mut seen = self.observe(reads).await?;
        seen.warnings = reads.topic(&views::warnings(Some(self.namespace())), &run.name).await?;
        for volume in seen.volumes.iter().filter(|it| run.is_deleting() && it.claim.as_ref() == Some(&run.name)) {
            // Events about cluster-scoped objects are kept in this namespace.
            seen.warnings.extend(reads.topic(&views::warnings(Some("default")), &volume.name).await?);
        }
        let mut report = run.advance(&seen, now(), clock);
        if let Some(failure) = report.as_mut().and_then(|report| report.failure.as_mut()) {
            Box::pin(self.add_cause(failure, &run.name, &seen)).await;
        }
        Ok(report)
    }

    /// Adds what `why` says of the probe's pod, or of the first of its objects that is left. The failure stands as it
    /// is if that cannot be found out.
    async fn add_cause(&self, failure: &mut ProbeFailure, name: &str, seen: &ProbeResources) {
        let Some((kind, id)) = seen.first_left(name) else { return };
        let target = Target::Object(kind, id);
        if let Ok(Ok(report)) = Diagnosis::new(&self.connection.api, &target).report(0).await {
            report.add_cause_to(failure);
        }
    }

    /// Deletes the objects of the probes that are `over`. With none, it does not watch volumes.
    pub(crate) async fn sweep(&self, reads: &mut Reads, over: impl Fn(&ProbeObject) -> bool) -> Result<(), Error> {
        if !self.objects(reads).await?.iter().any(|object| over(object)) {
            return Ok(());
        }
        for object in self.observe(reads).await?.to_delete(over) {
            self.connection.api.delete(kind(&object.id.kind), &object.id, &object.uid).await?;
        }
        Ok(())
    }

    pub(crate) async fn observe(&self, reads: &mut Reads) -> Result<ProbeResources, Error> {
        let objects = self.objects(reads).await?;
        let volumes = reads.topic(&views::volumes(), &probe::family(&self.owner)).await?;
        Ok(ProbeResources { objects, volumes, warnings: Vec::new() })
    }

    pub(crate) async fn objects(&self, reads: &mut Reads) -> Result<Vec<Arc<ProbeObject>>, Error> {
        let mut objects = Vec::new();
        for kind in &KINDS {
            objects.extend(reads.topic(&self.source(&kind.name), &probe::family(&self.owner)).await?);
        }
        Ok(objects)
    }

    /// Creates the objects, and returns the name of the class that they try.
    async fn launch(
        &self,
        run: &ProbeRun,
        spec: &ProbeSpec,
        image: &str,
        reads: &mut Reads,
    ) -> Result<Result<String, Obstacle>, Error> {
        let refuse = |message| Ok(Err(Obstacle { step: ProbeStep::Provision, message, may_pass: false }));
        let classes = self.connection.api.list(&STORAGE_CLASS).await?;
        let drivers: Vec<&str> = self.drivers.iter().chain([&self.owner.name]).map(String::as_str).collect();
        let class = match probe::choose_class(spec, &drivers, &classes) {
            Ok(class) => class,
            Err(message) => return refuse(message),
        };
        let Some(namespace) = self.connection.api.get(&NAMESPACE, &NAMESPACE.id(None, self.namespace())).await? else {
            return refuse(format!("Namespace {} does not exist; name the operator's", self.namespace()));
        };
        let account = self
            .connection
            .api
            .get(&SERVICE_ACCOUNT, &SERVICE_ACCOUNT.id(Some(self.namespace()), &self.connection.identity.name))
            .await?;
        let free = reads.topic::<ProbeVolume>(&views::volumes(), "").await?;
        let launch = Launch {
            resource: &self.resource,
            spec,
            run,
            image,
            namespace: &namespace,
            account: account.as_ref().map(Object::name),
            class,
            has_free_volume: free.iter().any(|volume| volume.class == class.name()),
        };
        for object in launch.objects() {
            if let Err(obstacle) = self.create(&run.name, &object).await? {
                return Ok(Err(obstacle));
            }
        }
        Ok(Ok(class.name().to_owned()))
    }

    async fn create(&self, name: &str, object: &Value) -> Result<Result<(), Obstacle>, Error> {
        let source = self.source(object["kind"].as_str().unwrap_or_default());
        let id = source.kind.id(Some(self.namespace()), name);
        let path = format!("{}?fieldValidation=Strict", source.kind.collection(Some(self.namespace())));
        match self.connection.api.write(Method::POST, &path, object).await {
            Ok(created) => {
                tracing::info!("created {id}");
                if let Ok(created) = Object::try_from(created) {
                    self.connection.watches.offer::<ProbeObject>(&source, &created);
                }
            }
            // An earlier attempt got this far.
            Err(Error::Refused(refusal)) if refusal.code == 409 => {}
            Err(Error::Refused(refusal)) => {
                let step = if id.kind == "Pod" { ProbeStep::Mount } else { ProbeStep::Provision };
                let message = format!("{id} cannot be created: {}", refusal.message);
                return Ok(Err(Obstacle { step, message, may_pass: refusal.code >= 429 }));
            }
            Err(error) => return Err(error),
        }
        Ok(Ok(()))
    }

    /// The operator's, in which probes run.
    fn namespace(&self) -> &str {
        &self.connection.identity.namespace
    }

    fn source(&self, name: &str) -> Source {
        Source { labels: Some(probe::LABEL.into()), ..Source::within(kind(name).clone(), Some(self.namespace())) }
    }
}

impl View for ProbeObject {
    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn topic(&self) -> &str {
        self.family()
    }
}

impl View for ProbeVolume {
    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn topic(&self) -> &str {
        self.family()
    }
}

impl View for Warning {
    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn topic(&self) -> &str {
        &self.subject
    }
}

/// The kind of one of a probe's objects.
fn kind(name: &str) -> &'static Kind {
    KINDS.iter().find(|kind| kind.name == name).unwrap_or(&PERSISTENT_VOLUME_CLAIM)
}
