//! Pods whose tokens the API server no longer accepts. A token is bound to its ServiceAccount's UID, so an account that
//! is deleted and repaired leaves its pods running, ready and unable to do anything.

use super::{ApplyProgress, ReconcileFacts, Request, Step};
use crate::Object;
use crate::model::{rbac, workload};

/// The kubelet has renewed every pod's token by then.
const RENEWAL_SECONDS: i64 = 3600;

/// The time before which a pod of the workload must have got a token that is now invalid. Zero if no pod can have one,
/// or if the spec gives its account no rights to lose.
pub(super) fn valid_since(
    request: &Request,
    object: &Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<i64> {
    let id = workload::account_of(object);
    let is_ours = progress.written.iter().any(|other| other.name() == id.name && other.id() == id);
    if !is_ours || !progress.applied.iter().any(|binding| rbac::binds(binding, &id)) {
        return Ok(0);
    }
    let created = facts.managed("v1", &id)?.map_or(0, |account| account.created);
    let has_older_pod = facts.pods_of(&object.id())?.iter().any(|pod| pod.account == id.name && pod.created < created);
    Ok(if has_older_pod && request.clock.within(created, RENEWAL_SECONDS) { created } else { 0 })
}
