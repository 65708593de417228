//! `stuck-attachment`: a volume that does not attach or detach.

use super::{Check, ClusterFacts, Finding, Severity};
use crate::Object;
use crate::model::kind;
use crate::model::storage::AttachmentStep;
use crate::object::clock::{seconds, span};
use crate::object::{Clock, redact};

pub(super) fn check(facts: &ClusterFacts, clock: &Clock, stuck_after: i64) -> Vec<Finding> {
    let finding = |attachment: &Object| {
        let text = |pointer| attachment.text(pointer).unwrap_or_default();
        let (driver, node) = (text("/spec/attacher"), text("/spec/nodeName"));
        let volume = attachment.text("/spec/source/persistentVolumeName").unwrap_or("an inline volume");
        let (metadata, status) = (&attachment.json()["metadata"], &attachment.json()["status"]);
        let node_is_gone = facts.knows(&[kind::NODE]) && !facts.cluster.nodes.contains_key(node);

        let (step, since, error) = match AttachmentStep::of(attachment) {
            Some(step) => (step.words(), step.since, step.error),
            None if node_is_gone => {
                ("attached to", seconds(&metadata["creationTimestamp"])?, status["detachError"]["message"].as_str())
            }
            None => return None,
        };
        let waited = (clock.now() - since).max(0);
        let is_overdue = waited >= stuck_after;
        let cause = match error {
            Some(error) => format!("the driver says: {}", redact::text(error)),
            None if !is_overdue => return None,
            None if node_is_gone => "that node no longer exists".to_owned(),
            None => "no attacher has answered".to_owned(),
        };
        let remedy = if node_is_gone {
            "once the storage system shows the volume as detached, delete this object and remove its finalizers"
                .to_owned()
        } else {
            format!("see the logs of the attacher and the controller of {driver}")
        };
        let message = format!("{volume} has been {step} {node} for {}; {cause}", span(waited));
        // Kubernetes detaches a volume from a deleted node by itself, some minutes later.
        let severity = Severity::error_if(is_overdue && step != "attached to");
        Some(Finding::new(severity, Check::StuckAttachment, attachment.id(), message, remedy))
    };
    facts.all(&kind::VOLUME_ATTACHMENT).filter_map(finding).collect()
}
