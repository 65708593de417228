//! Telling people what was observed: StorageConfig's status, its events, and the log.

use csikeeper_core::model::node::Registrations;
use csikeeper_core::observer::ObservedConfig;
use csikeeper_core::reconcile::events::Event;
use csikeeper_core::reconcile::status::config::{self, InTreeVolume, OBSERVATION_FAILED, Stranded};
use csikeeper_core::render::settings::observation;
use csikeeper_core::{Input, Object};
use serde_json::{Value, json};

use super::SettingsTask;
use super::inputs::Inputs;
use crate::cluster::client::Error;
use crate::cluster::events;
use crate::cluster::time::clock;
use crate::cluster::watch::views::{self, Resource};
use crate::cluster::watch::{Reads, View};

impl SettingsTask {
    /// Says what has changed. Without a StorageConfig, the events are about the one that there could be.
    pub(super) async fn announce(&self, config: Option<&Object>, old: &ObservedConfig, new: &ObservedConfig) {
        let mut events = Vec::new();
        for (key, change) in observation::changes(old, new) {
            tracing::info!("{key}: {change}");
            events.push(Event::new(&key, false, "ObservedConfigChanged", &change));
        }
        let Input { api_version, kind, name, .. } = observation::storage_config();
        let absent =
            Object::try_from(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})).ok();
        if let Some(config) = config.or(absent.as_ref()).filter(|_| self.setup.reports) {
            events::publish(&self.connection, config, &events).await;
        }
    }

    pub(super) async fn report(
        &mut self,
        config: Option<&Object>,
        values: &ObservedConfig,
        failures: Vec<String>,
        reads: &mut Reads,
    ) -> Result<(), Error> {
        let logged = std::mem::replace(&mut self.logged, failures);
        let Some(config) = config.filter(|_| self.setup.reports) else {
            self.metrics.settings(&[]);
            for failure in self.logged.iter().filter(|failure| !logged.contains(failure)) {
                tracing::warn!(reason = %OBSERVATION_FAILED, "{failure}");
            }
            return Ok(());
        };
        let stranded = match stranded(&mut self.inputs, reads).await {
            Err(error) if error.code() == Some(403) => Err(format!("cannot look for in-tree volumes: {error}")),
            stranded => Ok(stranded?),
        };
        let clock = clock();
        let previous = config::previous(config);
        let status = config::report(config, values, &self.logged, &stranded, &clock);
        self.metrics.settings(&status.conditions);
        let source = self.inputs.source(&observation::storage_config()).await?;
        let Some(source) = source.filter(|_| status != previous) else { return Ok(()) };
        let written = self.connection.api.set_status(&source.kind, config, &status).await?;
        self.connection.watches.offer::<Resource>(&source, &written);

        let mut events = Vec::new();
        for condition in status.conditions.iter().filter(|condition| condition.type_ != "Degraded") {
            let is_new = |line: &&str| !previous.conditions.iter().any(|old| old.message.lines().any(|x| x == *line));
            let lines = condition.message.lines().filter(is_new);
            events.extend(lines.map(|line| Event::new("settings", true, &condition.reason, line)));
        }
        events::publish(&self.connection, config, &events).await;
        Ok(())
    }
}

/// Drivers are looked at only if there is an in-tree volume, so that otherwise they wake nothing here.
async fn stranded(inputs: &mut Inputs, reads: &mut Reads) -> Result<Stranded, Error> {
    let mut needed = Stranded::new();
    for (name, volume) in reads.all::<InTreeVolume>(&views::volumes()).await? {
        needed.entry(volume.driver).or_default().push(name);
    }
    let mut stranded = Stranded::new();
    for (driver, volumes) in needed {
        let managed = inputs.read(&Input::object("csikeeper.io/v1alpha1", "StorageDriver", driver), reads).await?;
        let available = if let Some(known) = managed.iter().flatten().next().and_then(config::is_available) {
            known
        } else {
            let nodes = reads.all::<Registrations>(&views::registrations()).await?;
            nodes.iter().any(|(_, node)| node.has(driver))
        };
        if !available {
            stranded.insert(driver, volumes);
        }
    }
    Ok(stranded)
}

impl View for InTreeVolume {
    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}
