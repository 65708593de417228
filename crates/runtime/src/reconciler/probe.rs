//! The operator's probes: on a schedule, and on a rollout's canary node. One runs at a time, and each pass takes it as
//! far as the cluster shows it to have come.

use csikeeper_core::Problem;
use csikeeper_core::api::ProbeSpec;
use csikeeper_core::reconcile::probe::{self, COMPONENT, Origin, ProbeObject};
use csikeeper_core::reconcile::status::Part;
use csikeeper_core::state::ProbeRun;

use super::Pass;
use super::probe_runner::ProbeRunner;
use crate::cluster::client::Error;
use crate::cluster::events::Event;
use crate::cluster::time::now;
use crate::cluster::watch::views;

/// How long removal waits for a driver to delete a probe's volume. A broken one never does.
const CLEARING_SECONDS: i64 = 60;

impl Pass<'_> {
    /// Carries the running probe on, starts one if it is due and the driver has `settled`, and reports the last.
    pub(super) async fn probe_on_schedule(&mut self, settled: bool) -> Result<(), Error> {
        let fault = |problem| Part { faults: vec![problem], ..Part::new(COMPONENT) };
        // A removal that is held gets here too, and must not start its wait again at each pass.
        self.state.probe.clearing_since.take_if(|_| settled);
        let Some((spec, image)) = self.settings.probe.clone().zip(self.shared.own_image.clone()) else {
            self.findings.parts.extend(self.settings.probe.as_ref().map(|_| fault(probe::no_image())));
            self.state.probe.forget();
            return self.abandon_probe().await;
        };
        let basis = probe::basis(&spec, self.state.good.as_deref());
        let record = &mut self.state.probe;
        // A plugin that restarts under a probe would fail it for no fault of the driver's.
        record.run.take_if(|run| run.canary.is_none() && (!settled || run.key != basis));
        if settled && record.run.is_none() && record.is_due(&spec, &basis, &self.clock) {
            record.run = Some(ProbeRun::new(&self.memory.owner, Origin::Operator, &spec, &basis, None, now()));
        }
        let part = match self.advance_probe(&spec, &image).await? {
            Ok(()) => self.state.probe.part(),
            Err(problem) => fault(problem),
        };
        self.findings.parts.push(part);
        Ok(())
    }

    /// Probes on `node`, once for each `key`. `None` while it runs. Where no probe can run, the node passes.
    pub(super) async fn probe_canary(&mut self, node: &str, key: &str) -> Result<Option<Result<(), Problem>>, Error> {
        let Some((spec, image)) = self.settings.probe.clone().zip(self.shared.own_image.clone()) else {
            return Ok(Some(Ok(())));
        };
        if let Some(result) = self.state.probe.canary(key) {
            return Ok(Some(result));
        }
        if !self.state.probe.run.as_ref().is_some_and(|run| run.key == key && run.canary.as_deref() == Some(node)) {
            let nodes = views::nodes().kind;
            let live = self.shared.api.get(&nodes, &nodes.id(None, node)).await?;
            if live.is_some_and(|live| !probe::suits(&spec, &live)) {
                let message = format!("the canary {node} is not Linux, or is outside spec.probe.nodeSelector");
                self.events.push(Event::of(COMPONENT, "ProbeSkipped", message));
                self.state.probe.skip_canary(key);
                self.memory.store.save(&self.state).await?;
                return Ok(Some(Ok(())));
            }
            self.state.probe.run =
                Some(ProbeRun::new(&self.memory.owner, Origin::Operator, &spec, key, Some(node), now()));
        }
        // A refused request says nothing about the revision. The probe's component reports it, and it is sent again.
        let _ = self.advance_probe(&spec, &image).await?;
        Ok(self.state.probe.canary(key))
    }

    /// Deletes the objects of every probe, a command's too. True once they are gone, or have been given up on.
    pub(super) async fn clear_probe(&mut self) -> Result<bool, Error> {
        let site = self.site();
        let remains = match site.sweep(&mut self.reads, |_| true).await {
            Ok(()) => site.observe(&mut self.reads).await.map(|seen| seen.remains(|_| true)),
            Err(error) => Err(error),
        };
        let remains = match remains {
            // An operator with no rights for probes has made none.
            Err(error) if error.code() == Some(403) => Vec::new(),
            remains => remains?,
        };
        let (before, record) = (self.state.probe.clone(), &mut self.state.probe);
        record.run = None;
        record.clearing_since = remains.first().map(|_| record.clearing_since.unwrap_or(now() / 1000));
        let waiting = record.clearing_since.is_some_and(|since| self.clock.within(since, CLEARING_SECONDS));
        if !waiting && !remains.is_empty() {
            tracing::warn!("no longer waiting for a probe's {}", remains.join(", "));
        }
        if self.state.probe != before {
            self.memory.store.save(&self.state).await?;
        }
        Ok(!waiting)
    }

    /// Ends the operator's own probe, if one is running, and deletes what probes have left.
    pub(super) async fn abandon_probe(&mut self) -> Result<(), Error> {
        if self.state.probe.run.take().is_some() {
            self.memory.store.save(&self.state).await?;
        }
        match self.sweep_probes().await {
            Err(Error::Refused(status)) if status.code != 403 => self.retry_later(),
            Err(Error::Refused(_)) | Ok(()) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A request that the server refuses is the probe's problem alone.
    async fn advance_probe(&mut self, spec: &ProbeSpec, image: &str) -> Result<Result<(), Problem>, Error> {
        let site = self.site();
        let report = match &mut self.state.probe.run {
            Some(run) => site.advance(run, spec, image, &mut self.reads, &self.clock).await,
            None => Ok(None),
        };
        if let Ok(Some(report)) = &report {
            tracing::info!("{report}");
            self.memory.metrics.probe(report);
            self.state.probe.finish(report.clone());
            // The next pass sets the timer for the next probe, and lets go of this one's watches.
            self.reads.expire();
        }
        // Recorded first, so that after a crash the missing objects do not look like a failure.
        self.memory.store.save(&self.state).await?;
        match report.and(self.sweep_probes().await) {
            Err(error @ Error::Refused(_)) => {
                self.retry_later();
                let remedy = if error.code() == Some(403) { "; install the operator again for its rights" } else { "" };
                Ok(Err(probe::failed(format!("the probe cannot go on: {error}{remedy}"))))
            }
            result => result.map(Ok),
        }
    }

    async fn sweep_probes(&mut self) -> Result<(), Error> {
        let running = self.state.probe.run.as_ref().filter(|run| !run.is_deleting()).map(|run| &run.name);
        let clock = &self.clock;
        let over = |it: &ProbeObject| (it.is_the_operators() && running != Some(&it.id.name)) || it.is_abandoned(clock);
        self.site().sweep(&mut self.reads, over).await
    }

    fn site(&self) -> ProbeRunner {
        ProbeRunner {
            api: self.shared.api.clone(),
            watches: self.shared.watches.clone(),
            operator: self.shared.name.clone(),
            namespace: self.shared.namespace.clone(),
            owner: self.memory.owner.clone(),
            resource: self.resource.clone(),
            drivers: self.state.drivers().cloned().collect(),
        }
    }
}
