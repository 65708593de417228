//! Keeping an OpenShift `ClusterOperator` up to date with the status of every resource.

use std::sync::Arc;

use csikeeper_core::Object;
use csikeeper_core::reconcile::status::cluster_operator::{self, Member};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::controller::ManagedKind;
use crate::cluster::client::{Error, Expect, Kind};
use crate::cluster::time::{backoff, clock};
use crate::cluster::watch::views::{self, Definition, Resource};
use crate::cluster::watch::{Reads, Source};
use crate::process::operator::Shared;

/// Runs until it is dropped.
pub(crate) async fn keep(shared: Arc<Shared>, controllers: Vec<Arc<ManagedKind>>, name: String) {
    let wake = Arc::new(Notify::new());
    let mut failures = 0;
    let mut _previous = None;
    loop {
        // Subscribed before the report, so that a status which is recorded during it is not missed.
        let mut statuses: Vec<_> = controllers.iter().map(|controller| controller.standard.subscribe()).collect();
        let mut reads = shared.watches.reads(&wake);
        let result = Box::pin(report(&shared, &controllers, &name, &mut reads)).await;
        _previous = Some(reads);
        if let Err(error) = result {
            failures += 1;
            let hint = if error.code() == Some(404) { "; its CRD comes with OpenShift" } else { "" };
            tracing::warn!("cannot report to ClusterOperator {name}: {error}{hint}");
            tokio::time::sleep(backoff(1)).await;
            let _woken = tokio::time::timeout(backoff(failures), wake.notified()).await;
        } else {
            failures = 0;
            let mut changes: FuturesUnordered<_> = statuses.iter_mut().map(watch::Receiver::changed).collect();
            tokio::select! {
                () = wake.notified() => {}
                Some(_) = changes.next() => {}
            }
        }
    }
}

async fn report(shared: &Shared, controllers: &[Arc<ManagedKind>], name: &str, reads: &mut Reads) -> Result<(), Error> {
    let kind = Kind::new("config.openshift.io/v1", "ClusterOperator", "clusteroperators", false);
    let id = kind.id(None, name);
    let source = Source::one(kind.clone(), &id);
    let live = if let Some(live) = reads.get::<Resource>(&source, &id).await?.and_then(|live| live.object()) {
        live
    } else {
        let empty = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": {}});
        let empty = Object::try_from(empty)?;
        shared.api.apply(&kind, &empty, Expect::Absent).await?
    };

    let mut members = Vec::new();
    let mut related = vec![json!({"group": "", "resource": "namespaces", "name": shared.namespace})];
    for controller in controllers {
        if controller.is_absent(reads).await {
            continue;
        }
        let resources = match reads.all::<Resource>(&controller.source).await {
            Err(error) if error.code() == Some(404) => continue,
            found => found?,
        };
        for resource in resources.iter().filter_map(|(_, resource)| resource.object()) {
            let status = controller.status_of(&resource);
            related.push(reference(&controller.source.kind, None, resource.name()));
            for item in &status.inventory {
                match shared.discovery.kind(&shared.api, &item.api_version, &item.kind).await? {
                    Some(kind) => related.push(reference(&kind, item.namespace.as_deref(), &item.name)),
                    None => drop(reads.all::<Definition>(&views::definitions()).await?),
                }
            }
            let generation = resource.json()["metadata"]["generation"].as_i64().unwrap_or_default();
            members.push(Member { name: format!("{}/{}", resource.kind(), resource.name()), generation, status });
        }
    }

    let (previous, clock) = (&live.json()["status"], clock());
    let status = cluster_operator::status(&members, &related, &shared.version, previous, &clock);
    if status != *previous {
        shared.watches.offer::<Resource>(&source, &shared.api.set_status(&kind, &live, &status).await?);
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
