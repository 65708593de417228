//! Keeping an OpenShift `ClusterOperator` up to date with the status of every resource.

use std::sync::Arc;

use csikeeper_core::Object;
use csikeeper_core::model::kind::CLUSTER_OPERATOR;
use csikeeper_core::reconcile::status::cluster_operator::{self, Member};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::watch_loop::{Next, Task};
use crate::cluster::client::{Error, Expect, Kind};
use crate::cluster::connection::Connection;
use crate::cluster::time::{backoff, clock};
use crate::cluster::watch::views::{self, Definition, Resource};
use crate::cluster::watch::{Reads, Source};
use crate::reconciler::kind::{ManagedKind, StandardStatuses};

pub(crate) struct ClusterOperator {
    connection: Arc<Connection>,
    kinds: Vec<Arc<ManagedKind>>,
    name: String,
    /// Changes to the statuses that resources do not show.
    statuses: Vec<watch::Receiver<StandardStatuses>>,
    failures: u32,
}

impl ClusterOperator {
    pub(crate) fn new(connection: Arc<Connection>, kinds: Vec<Arc<ManagedKind>>, name: String) -> Self {
        Self { connection, kinds, name, statuses: Vec::new(), failures: 0 }
    }
}

impl Task for ClusterOperator {
    async fn round(&mut self, reads: &mut Reads) -> Option<Next> {
        // Subscribed before the report, so that a status which is recorded during it is not missed.
        self.statuses = self.kinds.iter().map(|kind| kind.standard.subscribe()).collect();
        let Err(error) = report(&self.connection, &self.kinds, &self.name, reads).await else {
            self.failures = 0;
            return Some(Next::default());
        };
        self.failures += 1;
        self.statuses.clear();
        let hint = if error.code() == Some(404) { "; its CRD comes with OpenShift" } else { "" };
        tracing::warn!("cannot report to ClusterOperator {}: {error}{hint}", self.name);
        let deadline = Instant::now() + backoff(1) + backoff(self.failures);
        Some(Next { broke_off: false, pause: backoff(1), deadline: Some(deadline) })
    }

    async fn interruption(&mut self) {
        let mut changes: FuturesUnordered<_> = self.statuses.iter_mut().map(watch::Receiver::changed).collect();
        if changes.next().await.is_none() {
            std::future::pending::<()>().await;
        }
    }
}

async fn report(
    connection: &Connection,
    kinds: &[Arc<ManagedKind>],
    name: &str,
    reads: &mut Reads,
) -> Result<(), Error> {
    let kind = CLUSTER_OPERATOR;
    let id = kind.id(None, name);
    let source = Source::one(kind.clone(), &id);
    let live = if let Some(live) = reads.get::<Resource>(&source, &id).await?.and_then(|live| live.object()) {
        live
    } else {
        let empty = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": {}});
        let empty = Object::try_from(empty)?;
        connection.api.apply(&kind, &empty, Expect::Absent).await?
    };

    let mut members = Vec::new();
    let mut related = vec![json!({"group": "", "resource": "namespaces", "name": connection.identity.namespace})];
    for managed in kinds {
        if managed.is_absent(reads).await {
            continue;
        }
        let resources = match reads.all::<Resource>(&managed.source).await {
            Err(error) if error.code() == Some(404) => continue,
            found => found?,
        };
        for resource in resources.iter().filter_map(|(_, resource)| resource.object()) {
            let status = managed.status_of(&resource);
            related.push(reference(&managed.source.kind, None, resource.name()));
            for item in &status.inventory {
                match connection.kind(&item.api_version, &item.kind).await? {
                    Some(kind) => related.push(reference(&kind, item.namespace.as_deref(), &item.name)),
                    None => drop(reads.all::<Definition>(&views::definitions()).await?),
                }
            }
            let generation = resource.json()["metadata"]["generation"].as_i64().unwrap_or_default();
            members.push(Member { name: format!("{}/{}", resource.kind(), resource.name()), generation, status });
        }
    }

    let (previous, clock) = (&live.json()["status"], clock());
    let status = cluster_operator::status(&members, &related, &connection.identity.version, previous, &clock);
    if status != *previous {
        connection.watches.offer::<Resource>(&source, &connection.api.set_status(&kind, &live, &status).await?);
    }
    Ok(())
}

fn reference(kind: &Kind, namespace: Option<&str>, name: &str) -> Value {
    let mut reference = json!({"group": kind.group(), "resource": kind.plural, "name": name});
    if let Some(namespace) = namespace {
        reference["namespace"] = namespace.into();
    }
    reference
}
