//! Whether an operator keeps the statuses true, and checking the workloads when none seems to.

use std::time::Duration;

use csikeeper_core::inspect::doctor::kinds::WORKLOAD_KINDS;
use csikeeper_core::inspect::status::{LiveWorkloads, Overview};
use csikeeper_core::model::kind::{CSI_NODE, LEASE, NODE, POD};
use csikeeper_core::model::lease;
use csikeeper_core::object::Clock;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_runtime::client::{Api, Error, Query};
use jiff::Timestamp;

use crate::NAME;
use crate::cluster::explain;

/// The leader renews its Lease every two seconds, so an older one is no sign of life.
const FRESH_SECONDS: i64 = 5;
const LEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the operator's Lease shows.
pub(super) enum Sign {
    Alive,
    /// The Lease cannot be read, or is a little late.
    Unclear,
    /// Nobody holds it. With its namespace.
    Absent(String),
}

impl Sign {
    pub(super) async fn read(api: &Api, operator: &str) -> Self {
        let selector = format!("metadata.name={operator}");
        let listed = tokio::time::timeout(LEASE_TIMEOUT, api.list_matching(&LEASE, Query::fields(&selector))).await;
        let Ok(Ok(leases)) = listed else { return Self::Unclear };
        match leases.objects.iter().filter_map(|held| lease::age(held, &clock())).min() {
            Some(age) if age.abs() <= FRESH_SECONDS => Self::Alive,
            Some(..lease::ABSENT_SECONDS) => Self::Unclear,
            _ => Self::Absent(leases.objects.first().and_then(|it| it.namespace()).unwrap_or(operator).to_owned()),
        }
    }

    pub(super) fn warning(&self, operator: &str) -> Option<String> {
        let Self::Absent(namespace) = self else { return None };
        let lease = if operator == NAME { "its Lease".to_owned() } else { format!("the Lease {operator}") };
        Some(format!(
            "no operator holds {lease}, so nothing is repaired and the status may be out of date; see `kubectl get \
             pods -n {namespace}`"
        ))
    }

    /// Without a sign of life, a resource stays Ready only if its workloads bear that out.
    pub(super) async fn verify(&self, api: &Api, resources: &mut [Overview]) {
        if matches!(self, Self::Alive) || !resources.iter().any(Overview::has_workloads_to_verify) {
            return;
        }
        match workloads(api).await.map_err(|error| format!("{:#}", explain(error))) {
            Ok(live) => resources.iter_mut().for_each(|resource| live.verify(resource, &clock())),
            Err(cause) if matches!(self, Self::Absent(_)) => resources.iter_mut().for_each(|it| it.doubt(&cause)),
            Err(_) => {}
        }
    }
}

async fn workloads(api: &Api) -> Result<LiveWorkloads, Error> {
    let mut live = LiveWorkloads::default();
    for kind in WORKLOAD_KINDS {
        api.for_each(kind, Query::labels(OWNER_KEY), |workload| live.add(workload)).await?;
    }
    for namespace in live.namespaces() {
        api.for_each(&POD, Query::default().lean().within(Some(&namespace)), |pod| live.add(pod)).await?;
    }
    for kind in [NODE, CSI_NODE] {
        api.for_each(&kind, Query::default().lean(), |node| live.add(node)).await?;
    }
    Ok(live)
}

fn clock() -> Clock {
    Clock::new(Timestamp::now().as_second())
}
