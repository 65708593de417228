//! Copying the cluster's pull secrets from the operator's namespace to those of a resource's pods.
//!
//! A copy is in the inventory and in no revision. It has the name of its source, so a Secret that is there already,
//! an admin's or another driver's copy, is used as it is.

use std::collections::BTreeSet;

use csikeeper_core::api::{ClusterSetting, PullSecret};
use csikeeper_core::model::ownership::Ownership;
use csikeeper_core::render::settings::observation;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, ObjectId};
use serde_json::json;

use super::Pass;
use super::check::explain;
use crate::cluster::client::{Error, Expect};
use crate::cluster::watch::views::{self, Resource};

/// No other type is of use to a kubelet, and a slip in a name must not spread an unrelated Secret.
const TYPES: [&str; 2] = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];

impl Pass<'_> {
    /// Returns the copies to keep. `revisions` are those whose workloads may be running.
    pub(super) async fn keep_pull_secrets(&mut self, revisions: &[&Revision]) -> Result<Vec<ObjectId>, Error> {
        let observed = self.shared.settings.loaded().await.unwrap_or_default();
        let mut listed: Vec<PullSecret> = observed.get("imagePullSecrets").unwrap_or_default();
        if self.settings.ignore_cluster_settings.contains(&ClusterSetting::ImagePullSecrets) {
            listed.clear();
        }
        let used: BTreeSet<ObjectId> =
            revisions.iter().flat_map(|revision| &revision.objects).flat_map(observation::pull_secrets).collect();
        let mut kept = Vec::new();
        for id in used {
            let is_listed = listed.iter().any(|secret| secret.name == id.name);
            if id.namespace.as_ref() == Some(&self.shared.namespace) || !(is_listed || self.state.uid(&id).is_some()) {
                continue;
            }
            let live = self.read_pull_secret(&id).await?;
            if live.as_ref().is_some_and(|live| self.memory.owner.claim(live, self.state.uid(&id)) != Ownership::Ours) {
                continue;
            }
            let original = ObjectId::new("", "Secret", Some(&self.shared.namespace), &id.name);
            let original = if is_listed { self.read_pull_secret(&original).await? } else { None };
            // A copy outlasts its source, because pods still name it.
            if let Some(original) = original.filter(|it| TYPES.contains(&it.text("/type").unwrap_or_default())) {
                match self.copy_secret(&original, &id, live.as_ref(), revisions).await {
                    Err(error) if error.code() != Some(409) => {
                        self.findings.problems.push(explain(&id, "secrets", error.into())?);
                        self.retry_later();
                    }
                    result => result?,
                }
            }
            kept.push(id);
        }
        Ok(kept)
    }

    async fn read_pull_secret(&mut self, id: &ObjectId) -> Result<Option<Object>, Error> {
        Ok(self.reads.get::<Resource>(&views::content(id), id).await?.and_then(|secret| secret.object()))
    }

    async fn copy_secret(
        &mut self,
        original: &Object,
        id: &ObjectId,
        mut live: Option<&Object>,
        revisions: &[&Revision],
    ) -> Result<(), Error> {
        self.state.list("v1", id);
        self.memory.store.save(&self.state).await?;
        let (source, type_, data) = (views::content(id), &original.json()["type"], &original.json()["data"]);
        if let Some((json, uid)) = live.map(|live| (live.json(), live.text("/metadata/uid").unwrap_or_default())) {
            self.state.set_uid(id, Some(uid));
            // A Secret's type cannot change.
            if json["type"] != *type_ {
                self.shared.api.delete(&source.kind, id, uid).await?;
                live = None;
            } else if data.as_object().into_iter().flatten().all(|(key, value)| json["data"][key] == *value) {
                return Ok(());
            }
        }

        let metadata = json!({"name": id.name, "namespace": id.namespace});
        let copy = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "data": data});
        let mut copy = Object::try_from(copy)?;
        self.memory.owner.mark(&mut copy);
        let expect =
            live.and_then(|live| live.text("/metadata/resourceVersion")).map_or(Expect::Absent, Expect::Version);
        let objects = revisions.first().map_or(&[][..], |revision| &revision.objects);
        let written = self.apply_in_namespace(&source.kind, &copy, expect, objects).await?;
        self.shared.watches.offer::<Resource>(&source, &written);
        self.state.set_uid(id, written.text("/metadata/uid"));
        self.findings.wrote = true;
        Ok(())
    }
}
