//! What the resources' statuses say that a person should know, and `no-operator`: whether anything keeps them true.

use super::{Check, ClusterFacts, Finding, Severity};
use crate::Object;
use crate::model::{kind, lease};
use crate::object::Clock;
use crate::object::keys::MANAGER;
use crate::reconcile::status::{HELM_RELEASE, PAUSED};

/// The pods of such a resource may all be well, as after a rollback.
pub(super) fn check(resource: &Object) -> Vec<Finding> {
    let finding = |(type_, check): (&str, Check)| {
        let found =
            resource.items("/status/conditions").iter().find(|it| it["type"] == type_ && it["status"] == "True")?;
        let [reason, message] = ["reason", "message"].map(|field| found[field].as_str().unwrap_or_default());
        let (message, name) = (message.lines().next().unwrap_or_default(), resource.name());
        let (message, remedy) = match (check, message.split_once("; ")) {
            (Check::HelmRelease, Some((message, remedy))) => (message.to_owned(), remedy.to_owned()),
            (Check::Paused, _) => ("its rollouts are paused".into(), format!("run `csikeeper rollout resume {name}`")),
            _ => (format!("{reason}: {message}"), format!("see `csikeeper status {name}`")),
        };
        Some(Finding::new(Severity::Warning, check, resource.id(), message, remedy))
    };
    let conditions = [("Stalled", Check::Stalled), (HELM_RELEASE, Check::HelmRelease), (PAUSED, Check::Paused)];
    conditions.into_iter().filter_map(finding).collect()
}

pub(super) fn operator(facts: &ClusterFacts, clock: &Clock) -> Vec<Finding> {
    let mut leases = facts.all(&kind::LEASE).filter(|held| held.name() == MANAGER).peekable();
    let namespace = leases.peek().and_then(|held| held.namespace()).unwrap_or(MANAGER);
    let is_held = leases.any(|held| lease::age(held, clock).is_some_and(|age| age < lease::ABSENT_SECONDS));
    if is_held || !facts.has_resources || !facts.knows(&[kind::LEASE]) {
        return Vec::new();
    }
    let message = "no operator holds this Lease, so nothing repairs the drivers, and their status may be out of date";
    let remedy = format!("see `kubectl get pods -n {namespace}`, unless the operator runs with --no-leader-election");
    vec![Finding::new(Severity::Warning, Check::NoOperator, kind::LEASE.id(Some(namespace), MANAGER), message, remedy)]
}
