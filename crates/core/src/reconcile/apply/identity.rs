//! The cloud identity of a workload's ServiceAccount. A cloud's webhook puts it into a pod only when the pod is
//! created, so a change to it must restart the pods.

use std::collections::BTreeMap;

use super::content::ContentHashes;
use crate::Object;
use crate::model::workload;
use crate::object::Digest;
use crate::reconcile::ApplyProgress;

/// The prefixes of the annotations that such webhooks read.
const PREFIXES: [&str; 4] =
    ["azure.workload.identity/", "cloud.google.com/", "eks.amazonaws.com/", "pod-identity.alibabacloud.com/"];

/// Adds the identity of the workload's account, if that is in the spec and has been written.
pub(super) fn add(hashes: &mut ContentHashes, object: &Object, progress: &ApplyProgress<'_>) {
    let id = workload::account_of(object);
    let is_account = |other: &&Object| other.name() == id.name && other.id() == id;
    if let Some(account) = progress.written.iter().copied().find(is_account) {
        let good = progress.desired.good.and_then(|good| good.objects.iter().find(is_account));
        hashes.add_identity(&id.name, identity(account), identity(good.unwrap_or(account)));
    }
}

fn identity(account: &Object) -> Option<Digest> {
    let annotations = account.json()["metadata"]["annotations"].as_object()?;
    let read: BTreeMap<_, _> =
        annotations.iter().filter(|(key, _)| PREFIXES.iter().any(|prefix| key.starts_with(prefix))).collect();
    (!read.is_empty()).then(|| Digest::of(&read))
}
