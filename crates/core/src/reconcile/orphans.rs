//! The pods that are on their way from one DaemonSet to another.

use super::{ReconcileFacts, Step};
use crate::Object;
use crate::model::kind::POD;
use crate::state::Handover;

/// The pods of a handover that no successor has adopted yet.
pub(super) fn of<'a>(handover: &Handover, facts: &'a ReconcileFacts) -> Step<Vec<&'a Object>> {
    let mut pods = Vec::new();
    for selector in &handover.selectors {
        pods.extend(facts.list(&POD, handover.from.namespace.as_deref(), selector)?);
    }
    let is_a_givers = |owner: &serde_json::Value| handover.givers().any(|(_, uid)| owner["uid"] == uid);
    pods.retain(|pod| pod.items("/metadata/ownerReferences").iter().all(is_a_givers) && !pod.is_terminating());
    pods.sort_by_key(|pod| pod.name());
    pods.dedup_by_key(|pod| pod.name());
    Ok(pods)
}
