//! Reading, claiming and writing the Secrets that hold certificates.

use std::collections::BTreeMap;
use std::sync::Arc;

use csikeeper_core::model::ownership::Ownership;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::reconcile::apply::content::Content;
use csikeeper_core::{Object, ObjectId, Problem};
use csikeeper_pki::SecretData;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::client::{Error, Expect, Failure};
use crate::cluster::watch::{View, views};
use crate::reconciler::Pass;
use crate::reconciler::check::explain;

#[derive(PartialEq)]
pub(super) struct Secret {
    /// Its identity, type and marks, with no data.
    head: Object,
    pub(super) data: SecretData,
}

impl Pass<'_> {
    pub(super) async fn read_secret(&mut self, id: &ObjectId) -> Result<Option<Arc<Secret>>, Error> {
        self.reads.get(&views::content(id), id).await
    }

    /// Why an existing Secret is neither ours nor to be adopted.
    pub(super) async fn conflict_over(&mut self, secret: &Secret) -> Result<Option<Problem>, Error> {
        let claim = self.memory.owner.claim(&secret.head, self.state.uid(&secret.head.id()));
        let owner_exists = match &claim {
            Ownership::Ours => return Ok(None),
            Ownership::Other(owner) => self.memory.controller.may_have(owner, &mut self.reads).await?,
            Ownership::Unmarked => false,
        };
        Ok((owner_exists || !self.settings.adopt).then(|| claim.conflict(&secret.head, owner_exists)))
    }

    /// The Secret, once it is in the inventory and has our marks.
    pub(super) async fn claim_secret(&mut self, secret: Arc<Secret>) -> Result<Arc<Secret>, Failure> {
        if let Some(problem) = self.conflict_over(&secret).await? {
            return Err(problem.into());
        }
        let (id, mut marked) = (secret.head.id(), secret.head.clone());
        self.state.list("v1", &id).uid = secret.head.text("/metadata/uid").map(Into::into);
        self.memory.owner.mark(&mut marked);
        if marked == secret.head { Ok(secret) } else { self.write_secret(&id, Some(&secret), &secret.data, &[]).await }
    }

    /// Fails if the Secret has changed since `old` was read. `objects` are those that will be in its namespace.
    pub(super) async fn write_secret(
        &mut self,
        id: &ObjectId,
        old: Option<&Secret>,
        data: &SecretData,
        objects: &[Object],
    ) -> Result<Arc<Secret>, Failure> {
        self.state.list("v1", id);
        self.memory.store.save(&self.state).await?;

        let is_authority = *id == self.authority();
        let data: BTreeMap<_, _> = BTreeMap::from(data.clone()).into_iter().map(|(k, v)| (k, ByteString(v))).collect();
        // A Secret's type cannot change, so an adopted one keeps its own.
        let usual = if is_authority { "Opaque" } else { "kubernetes.io/tls" };
        let type_ = old.and_then(|old| old.head.text("/type")).unwrap_or(usual);
        let version = old.and_then(|old| old.head.text("/metadata/resourceVersion"));
        let metadata = json!({"name": id.name, "namespace": id.namespace});
        let mut body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": type_, "data": data});
        let present = old.filter(|_| is_authority).map(|old| BTreeMap::from(old.data.clone())).unwrap_or_default();
        let dropped: Vec<&String> = present.keys().filter(|key| !data.contains_key(*key)).collect();
        for key in &dropped {
            body["data"][key] = Value::Null;
        }
        let mut body = Object::try_from(body).map_err(|error| Problem::invalid(format!("{id}: {error}")))?;
        self.memory.owner.mark(&mut body);

        let source = views::content(id);
        // An apply leaves a key that another manager shares, as after a restore, and no stage could then end.
        let written = if let Some(version) = version.filter(|_| !dropped.is_empty()) {
            self.shared.api.merge_at(&source.kind, &body, version).await
        } else {
            self.apply_in_namespace(&source.kind, &body, version.map_or(Expect::Absent, Expect::Version), objects).await
        };
        let written = match written {
            Ok(written) => written,
            Err(error) if error.code() == Some(409) => return Err(error.into()),
            Err(error) => {
                self.retry_later();
                return Err(explain(id, "secrets", error.into())?.into());
            }
        };
        self.shared.watches.offer::<Secret>(&source, &written);
        self.shared.watches.offer::<Content>(&source, &written);
        self.state.set_uid(id, written.text("/metadata/uid"));
        self.findings.wrote = true;
        if old.is_some() {
            // Another issuer that keeps the same Secret would otherwise be answered as fast as it writes.
            self.memory.repairs.push_back(Instant::now());
        }
        Ok(Arc::new(Secret::of(written.json()).ok_or_else(|| Error::NoAnswer(format!("{id} came back malformed")))?))
    }
}

impl View for Secret {
    fn of(secret: &Value) -> Option<Self> {
        let field = |name: &str| &secret["metadata"][name];
        let mark = |name: &str| field(name).get(OWNER_KEY).map_or_else(|| json!({}), |mark| json!({OWNER_KEY: mark}));
        let metadata = json!({
            "name": field("name"),
            "namespace": field("namespace"),
            "uid": field("uid"),
            "resourceVersion": field("resourceVersion"),
            "labels": mark("labels"),
            "annotations": mark("annotations"),
        });
        let head = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret["type"]});
        // The server can send an empty value as null.
        let data = Option::<BTreeMap<String, Option<ByteString>>>::deserialize(&secret["data"]).ok()?;
        let data = data.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default().0));
        Some(Self { head: head.try_into().ok()?, data: data.collect() })
    }
}
