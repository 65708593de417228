//! Proving that the API server reaches the snapshot webhook. Its pods can be ready behind a firewall that lets no
//! review through.

use serde_json::json;

use crate::model::admission;
use crate::model::health::Health;
use crate::model::kind::SNAPSHOTS;
use crate::model::refusal::Cause;
use crate::object::items;
use crate::object::keys::SNAPSHOT_GROUP;
use crate::reconcile::{ApplyProgress, DryRun, ReconcileFacts, Step, Stop};
use crate::webhook::NAME;
use crate::{Object, ObjectId, Problem, Reason};

/// The configuration to prove, once it is written and every workload works.
pub fn to_prove(progress: &ApplyProgress<'_>, workloads: &[Health]) -> Option<ObjectId> {
    let is_provable = |webhook: &serde_json::Value| {
        webhook["name"] == NAME
            && admission::covers(webhook, &[SNAPSHOT_GROUP], &["volumesnapshotcontents"])
            && webhook["objectSelector"].is_null()
            && items(&webhook["matchConditions"]).is_empty()
    };
    let configuration = progress.written.iter().find(|object| object.items("/webhooks").iter().any(is_provable))?;
    (progress.failures.is_empty() && workloads.iter().all(|health| health.working)).then(|| configuration.id())
}

/// Tries, as a dry run, to create an object that its CRD accepts and the webhook refuses.
pub fn prove(configuration: &ObjectId, facts: &ReconcileFacts) -> Step<Option<Problem>> {
    let spec = json!({
        "driver": "none", "deletionPolicy": "Retain", "source": {"snapshotHandle": "none"},
        "volumeSnapshotRef": {"name": "", "namespace": ""},
    });
    let metadata = json!({"name": "csikeeper-webhook-proof"});
    let invalid = json!({"apiVersion": SNAPSHOTS, "kind": "VolumeSnapshotContent", "metadata": metadata, "spec": spec});
    let Ok(invalid) = Object::try_from(invalid) else { return Ok(None) };

    let effect = match Stop::catch(facts.dry_run(DryRun::Create, &invalid))? {
        Ok(_) => "go unchecked",
        Err(refusal) if refusal.cause == Cause::UnreachableWebhook(NAME.into()) => "are refused",
        Err(_) => return Ok(None),
    };
    let message = format!(
        "{configuration}: the API server does not reach the webhook, so writes of snapshots {effect}; let the control \
         plane through to the pods' port, or set spec.webhook.port to one that is open, such as 10250"
    );
    Ok(Some(Problem::new(Reason::RequestFailed, message)))
}
