//! The one task that runs the observers, keeps their last good values, and hands them to every pass.

mod inputs;
mod report;

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::observer::{Facts, ObservedConfig, Observer};
use csikeeper_core::render::settings::observation::{self, Observers, Round};
use csikeeper_core::state::ObservedRecord;
use csikeeper_core::{Object, ObjectId, Problem, Reason};
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::inputs::Inputs;
use crate::cluster::client::{Error, Expect};
use crate::cluster::time::backoff;
use crate::cluster::watch::Reads;
use crate::cluster::watch::views::{self, Resource};
use crate::process::operator::Shared;

const KEY: &str = "observed.json";

type Listener = dyn Fn(&ObservedConfig) + Send + Sync;

/// How an operator observes its cluster.
#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) observers: Vec<Observer>,
    pub(crate) reports: bool,
    pub(crate) listeners: Vec<Box<Listener>>,
}

/// The values that passes render with. `None` until the first round has ended.
#[derive(Default)]
pub(crate) struct Published(watch::Sender<Option<Result<ObservedConfig, Problem>>>);

pub(crate) struct Task {
    shared: Arc<Shared>,
    observers: Observers,
    setup: Setup,
    wake: Arc<Notify>,
    /// The result of the last round, which is ahead of the stored one if that could not be written.
    last: Option<ObservedRecord>,
    /// The failures that the log has been told of.
    logged: Vec<String>,
}

impl Published {
    /// Waits for the first round. An error means that the stored values cannot be read.
    pub(crate) async fn loaded(&self) -> Result<ObservedConfig, Problem> {
        let mut receiver = self.0.subscribe();
        let loaded = receiver.wait_for(Option::is_some).await.ok().and_then(|loaded| loaded.clone());
        loaded.unwrap_or_else(|| Err(Problem::new(Reason::Deploying, "the cluster's settings are not loaded yet")))
    }
}

impl Task {
    pub(crate) fn new(shared: Arc<Shared>, observers: Observers, setup: Setup) -> Self {
        Self { shared, observers, setup, wake: Arc::default(), last: None, logged: Vec::new() }
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(mut self) {
        let mut inputs = Inputs::new(self.shared.clone(), self.wake.clone());
        let mut held = Vec::new();
        let mut failures = 0;
        loop {
            let mut reads = self.shared.watches.reads(&self.wake);
            let result = Box::pin(self.round(&mut inputs, &mut reads)).await;
            // A round that broke off has not read all it needs, so the last complete one's watches stay too.
            held.truncate(usize::from(result.is_err()));
            held.push(reads);
            let mut again = inputs.take_retry();
            failures = if result.is_ok() { 0 } else { failures + 1 };
            if let Err(error) = result {
                tracing::warn!("cannot keep the cluster's settings: {error}; trying again");
                again = Some(Instant::now() + backoff(failures).min(Duration::from_secs(15)));
            }
            match again {
                Some(time) => drop(tokio::time::timeout_at(time, self.wake.notified()).await),
                None => self.wake.notified().await,
            }
        }
    }

    /// Runs one round, and returns what could not be observed.
    pub(crate) async fn once(mut self) -> Result<Vec<String>, Error> {
        let mut inputs = Inputs::new(self.shared.clone(), self.wake.clone());
        let mut reads = self.shared.watches.reads(&self.wake);
        Box::pin(self.round(&mut inputs, &mut reads)).await?;
        Ok(self.logged)
    }

    async fn round(&mut self, inputs: &mut Inputs, reads: &mut Reads) -> Result<(), Error> {
        let id = self.stored_id();
        let live = reads.get::<Resource>(&views::content(&id), &id).await?.and_then(|live| live.object());
        let mut failures = Vec::new();
        let config = match inputs.read(&observation::storage_config(), reads).await {
            Ok(found) => found.into_iter().flatten().next(),
            Err(error) if error.code() == Some(403) => {
                failures.push(inputs::explain(&observation::storage_config(), &error));
                None
            }
            Err(error) => return Err(error),
        };
        let text = live.as_ref().map(|live| live.json()["data"][KEY].as_str().unwrap_or_default());
        let stored = match text.map(ObservedRecord::parse).transpose() {
            Ok(stored) => stored,
            // Going on without them could undo a setting in every driver.
            Err(cause) => {
                let remedy = "run a csikeeper that can, or delete it to observe the cluster afresh";
                let problem = Problem::new(Reason::StoredState, format!("{id} cannot be read: {cause}; {remedy}"));
                failures.push(problem.to_string());
                self.publish(Err(problem));
                let values = self.last.as_ref().map(|last| last.values.clone()).unwrap_or_default();
                return self.report(config.as_ref(), &values, failures, inputs, reads).await;
            }
        };

        let previous = self.last.clone().or_else(|| stored.clone());
        let is_first = previous.is_none();
        let previous = previous.unwrap_or_default();
        let spec = config.as_ref().map_or(&previous.spec, |config| &config.json()["spec"]).clone();
        let nodes = match reads.all(&views::nodes()).await {
            Err(error) if error.code() == Some(403) => Err(format!("cannot read the nodes: {error}")),
            nodes => Ok(nodes?),
        };
        let facts = observation::facts(&self.shared.namespace, &spec, nodes);
        let mut round = Round::new(&previous.values);
        for observer in self.observers.all() {
            round.run(observer, gather(observer, facts.clone(), inputs, reads).await);
        }
        failures.append(&mut round.failures);
        let record = ObservedRecord { spec, values: round.values };
        inputs.hurry();
        tracing::debug!(failures = failures.len(), "observed the cluster's settings");

        // They are stored before they are used, but a failure to store them holds up no driver.
        let saved = if stored.as_ref() == Some(&record) { Ok(()) } else { self.save(&record, live.as_ref()).await };
        if let Some(error) = saved.as_ref().err().filter(|error| error.code() != Some(409)) {
            failures.push(format!("cannot store the observed values in {id}, so a restart may lose them: {error}"));
        }
        self.publish(Ok(record.values.clone()));
        if config.is_some() || !is_first {
            self.announce(config.as_ref(), &previous.values, &record.values).await;
        }
        let values = self.last.insert(record).values.clone();
        self.report(config.as_ref(), &values, failures, inputs, reads).await.and(saved)
    }

    fn stored_id(&self) -> ObjectId {
        ObjectId::new("", "ConfigMap", Some(&self.shared.namespace), &format!("{}-observed", self.shared.name))
    }

    async fn save(&self, record: &ObservedRecord, live: Option<&Object>) -> Result<(), Error> {
        let id = self.stored_id();
        let metadata = json!({"name": id.name, "namespace": id.namespace});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: record.text()}});
        let object = Object::try_from(object)?;
        let expect =
            live.and_then(|live| live.text("/metadata/resourceVersion")).map_or(Expect::Absent, Expect::Version);
        let source = views::content(&id);
        let written = self.shared.api.apply(&source.kind, &object, expect).await?;
        self.shared.watches.offer::<Resource>(&source, &written);
        Ok(())
    }

    fn publish(&self, values: Result<ObservedConfig, Problem>) {
        let sender = &self.shared.settings.0;
        if sender.borrow().as_ref() == Some(&values) {
            return;
        }
        if let Ok(values) = &values {
            self.setup.listeners.iter().for_each(|listener| listener(values));
        }
        sender.send_replace(Some(values));
        self.shared.trigger.reconcile_all();
    }
}

async fn gather(
    observer: &Observer,
    mut facts: Facts,
    inputs: &mut Inputs,
    reads: &mut Reads,
) -> Result<Facts, String> {
    let mut position = 0;
    while let Some(input) = observation::next_input(observer, &mut position, &facts) {
        let objects = inputs.read(&input, reads).await.map_err(|error| inputs::explain(&input, &error))?;
        facts.provide(input, objects);
    }
    Ok(facts)
}
