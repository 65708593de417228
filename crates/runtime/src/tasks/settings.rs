//! The one task that runs the observers, keeps their last good values, and hands them to every reconcile.

mod inputs;
mod record;
mod report;

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::observer::{Facts, ObservedConfig, Observer};
use csikeeper_core::render::settings::observation::{self, Observers, Round};
use csikeeper_core::state::ObservedRecord;
use csikeeper_core::{Problem, Reason};
use tokio::time::Instant;

use self::inputs::Inputs;
use super::trigger::Trigger;
use super::watch_loop::{Next, Task, watch_loop};
use crate::cluster::client::Error;
use crate::cluster::connection::Connection;
use crate::cluster::time::backoff;
use crate::cluster::watch::Reads;
use crate::cluster::watch::views::{self, Resource};
use crate::metrics::Metrics;
use crate::reconciler::settings::Published;

type Listener = dyn Fn(&ObservedConfig) + Send + Sync;

/// How an operator observes its cluster.
#[derive(Default)]
pub(crate) struct Setup {
    pub(crate) observers: Vec<Observer>,
    pub(crate) reports: bool,
    pub(crate) listeners: Vec<Box<Listener>>,
}

pub(crate) struct SettingsTask {
    connection: Arc<Connection>,
    observers: Observers,
    setup: Setup,
    inputs: Inputs,
    published: Published,
    metrics: Metrics,
    trigger: Trigger,
    /// Rounds in a row that broke off.
    failures: u32,
    /// The result of the last round, which is ahead of the stored one if that could not be written.
    last: Option<ObservedRecord>,
    /// The failures that the log has been told of.
    logged: Vec<String>,
}

impl Task for SettingsTask {
    async fn round(&mut self, reads: &mut Reads) -> Option<Next> {
        let result = self.observe(reads).await;
        let mut next = Next { deadline: self.inputs.take_retry(), ..Next::default() };
        self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
        if let Err(error) = result {
            tracing::warn!("cannot keep the cluster's settings: {error}; trying again");
            next.broke_off = true;
            next.deadline = Some(Instant::now() + backoff(self.failures).min(Duration::from_secs(15)));
        }
        Some(next)
    }
}

impl SettingsTask {
    /// The values go to `published`, and `trigger` is pulled when they change.
    pub(crate) fn new(
        connection: Arc<Connection>,
        (observers, setup): (Observers, Setup),
        published: Published,
        metrics: Metrics,
        trigger: Trigger,
    ) -> Self {
        let inputs = Inputs::new(connection.clone(), Arc::default());
        Self {
            connection,
            observers,
            setup,
            inputs,
            published,
            metrics,
            trigger,
            failures: 0,
            last: None,
            logged: Vec::new(),
        }
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(self) {
        watch_loop(self.connection.watches.clone(), self.inputs.wake.clone(), self).await;
    }

    /// Runs one round, and returns what could not be observed.
    pub(crate) async fn once(mut self) -> Result<Vec<String>, Error> {
        let mut reads = self.connection.watches.reads(&self.inputs.wake);
        Box::pin(self.observe(&mut reads)).await?;
        Ok(self.logged)
    }

    async fn observe(&mut self, reads: &mut Reads) -> Result<(), Error> {
        let id = record::id(&self.connection);
        let live = reads.get::<Resource>(&views::content(&id), &id).await?.and_then(|live| live.object());
        let mut failures = Vec::new();
        let config = match self.inputs.read(&observation::storage_config(), reads).await {
            Ok(found) => found.into_iter().flatten().next(),
            Err(error) if error.code() == Some(403) => {
                failures.push(inputs::explain(&observation::storage_config(), &error));
                None
            }
            Err(error) => return Err(error),
        };
        let can_do_without = config.is_some() || self.last.is_some();
        let stored = match record::read(&self.connection, live.as_ref(), can_do_without, reads).await? {
            Ok(stored) => stored,
            // Going on without them could undo a setting in every driver.
            Err(cause) => {
                let remedy = "run a csikeeper that can, or delete it to observe the cluster afresh";
                let problem = Problem::new(Reason::StoredState, format!("{id} cannot be read: {cause}; {remedy}"));
                failures.push(problem.to_string());
                self.publish(Err(problem));
                let values = self.last.as_ref().map(|last| last.values.clone()).unwrap_or_default();
                return self.report(config.as_ref(), &values, failures, reads).await;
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
        let facts = observation::facts(&self.connection.identity.namespace, &spec, nodes);
        let mut round = Round::new(&previous.values);
        for observer in self.observers.all() {
            round.run(observer, gather(observer, facts.clone(), &mut self.inputs, reads).await);
        }
        failures.append(&mut round.failures);
        let record = ObservedRecord { spec, values: round.values };
        self.inputs.hurry();
        tracing::debug!(failures = failures.len(), "observed the cluster's settings");

        // They are stored before they are used, but a failure to store them holds up no driver.
        let saved = if stored.as_ref() == Some(&record) && !live.as_ref().is_some_and(record::is_exposed) {
            Ok(())
        } else {
            record::save(&self.connection, &record, live.as_ref(), reads).await
        };
        if let Some(error) = saved.as_ref().err().filter(|error| error.code() != Some(409)) {
            failures.push(format!("cannot store the observed values in {id}, so a restart may lose them: {error}"));
        }
        self.publish(Ok(record.values.clone()));
        if config.is_some() || !is_first {
            self.announce(config.as_ref(), &previous.values, &record.values).await;
        }
        let values = self.last.insert(record).values.clone();
        self.report(config.as_ref(), &values, failures, reads).await.and(saved)
    }

    fn publish(&self, values: Result<ObservedConfig, Problem>) {
        if self.published.is(&values) {
            return;
        }
        if let Ok(values) = &values {
            self.setup.listeners.iter().for_each(|listener| listener(values));
        }
        self.published.set(values);
        self.trigger.reconcile_all();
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
