//! Trying a driver with a real volume, for the `probe` command.

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::Object;
use csikeeper_core::api::{ProbeReport, ProbeSpec};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::reconcile::probe::{Origin, ProbeObject};
use csikeeper_core::state::ProbeRun;
use tokio::sync::Notify;

use crate::cluster::client::{self, Api};
use crate::cluster::connection::{Connection, Identity};
use crate::cluster::probe_runner::ProbeRunner;
use crate::cluster::time::{clock, now};
use crate::cluster::watch::Reads;

/// One probe of one resource's driver. It needs no running operator.
#[doc(hidden)]
pub struct Probe {
    runner: ProbeRunner,
    spec: ProbeSpec,
    image: String,
    run: ProbeRun,
    wake: Arc<Notify>,
    /// Holding the last reads keeps their watches running.
    reads: Option<Reads>,
}

/// A request failed, so that nothing is known about the driver.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
#[doc(hidden)]
pub struct Error(#[from] client::Error);

impl Probe {
    /// A probe of `resource`, as read from the cluster, whose pod runs `image` in the operator's `namespace`. If there
    /// is a ServiceAccount called `operator`, the pod gets its image pull secrets.
    pub fn new(
        client: kube::Client,
        resource: Object,
        spec: ProbeSpec,
        operator: &str,
        namespace: &str,
        image: &str,
    ) -> Self {
        let owner = Owner::of(&resource.id());
        let run = ProbeRun::new(&owner, Origin::Command, &spec, "", None, now());
        let listed = resource.items("/status/inventory").iter().filter(|item| item["kind"] == "CSIDriver");
        let drivers = listed.filter_map(|item| item["name"].as_str().map(Into::into)).collect();
        let identity =
            Identity { name: operator.into(), version: String::new(), namespace: namespace.into(), image: None };
        let connection = Connection::new(Api { client }, identity);
        let runner = ProbeRunner::new(connection, owner, Arc::new(resource), drivers);
        Self { runner, spec, image: image.into(), run, wake: Arc::default(), reads: None }
    }

    /// Runs it to its end; `None` if `stop` completes first. Call [`clean_up`](Self::clean_up) whatever the result.
    pub async fn run(&mut self, stop: impl Future<Output = ()>) -> Result<Option<ProbeReport>, Error> {
        let mut stop = std::pin::pin!(stop);
        loop {
            let (mut reads, clock) = (self.runner.reads(&self.wake), clock());
            let report = self.runner.advance(&mut self.run, &self.spec, &self.image, &mut reads, &clock).await?;
            let over = |object: &ProbeObject| self.run.is_deleting() && object.id.name == self.run.name;
            self.runner.sweep(&mut reads, over).await?;
            self.reads = Some(reads);
            if report.is_some() {
                return Ok(report);
            }
            tokio::select! {
                () = self.change() => {}
                () = &mut stop => return Ok(None),
            }
        }
    }

    /// Deletes its objects, and those of commands that died. Returns what of its own still exists when the probe's
    /// timeout has passed once more, or when `stop` completes.
    pub async fn clean_up(&mut self, stop: impl Future<Output = ()>) -> Result<Vec<String>, Error> {
        let mut stop =
            std::pin::pin!(tokio::time::timeout(Duration::from_secs(self.spec.timeout_seconds.into()), stop));
        loop {
            let (mut reads, clock) = (self.runner.reads(&self.wake), clock());
            self.runner
                .sweep(&mut reads, |object| object.id.name == self.run.name || object.is_abandoned(&clock))
                .await?;
            let remains = self.runner.observe(&mut reads).await?.remains(|name| name == self.run.name);
            self.reads = Some(reads);
            if remains.is_empty() {
                return Ok(remains);
            }
            tokio::select! {
                () = self.change() => {}
                _ = &mut stop => return Ok(remains),
            }
        }
    }

    /// Looking costs no request, so deadlines are simply checked each second.
    async fn change(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.wake.notified()).await;
    }
}
