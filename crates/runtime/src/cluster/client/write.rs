//! Writes: applies, dry runs, patches and deletes. The operator's applies and deletes are logged.

use std::collections::BTreeMap;

use csikeeper_core::model::kind::{POD, escape};
use csikeeper_core::object::keys::MANAGER;
use csikeeper_core::{Object, ObjectId};
use http::Method;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Api, Error, JSON, Kind, Lean, encode};

const APPLY: &str = "application/apply-patch+yaml";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";

/// What must be true of the live object for an apply to go through.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expect<'a> {
    Absent,
    Uid(&'a str),
    Version(&'a str),
}

/// What a delete does with the object's dependents.
#[derive(Clone, Copy, Debug, Serialize)]
pub enum Propagation {
    /// They are deleted after the object.
    Background,
    /// They are deleted first, and the object lingers until they are gone.
    Foreground,
    /// They stay, and lose their owner reference.
    Orphan,
}

impl Api {
    /// Server-side apply, forced. A failed expectation is a 409. A new object comes without its `managedFields`.
    pub(crate) async fn apply(&self, kind: &Kind, object: &Object, expect: Expect<'_>) -> Result<Object, Error> {
        let (verb, applied) = match expect {
            Expect::Absent => ("created", self.send_apply::<Lean<Object>>(kind, object, expect, "").await?.0),
            _ => ("updated", self.send_apply(kind, object, expect, "").await?),
        };
        tracing::info!("{verb} {}", applied.id());
        Ok(applied)
    }

    pub(crate) async fn dry_run_create(&self, kind: &Kind, object: &Object) -> Result<(), Error> {
        self.send_apply::<IgnoredAny>(kind, object, Expect::Absent, "&dryRun=All").await.map(drop)
    }

    pub(crate) async fn dry_run(&self, kind: &Kind, object: &Object, expect: Expect<'_>) -> Result<Object, Error> {
        self.send_apply(kind, object, expect, "&dryRun=All").await
    }

    pub(crate) async fn dry_run_patch(&self, kind: &Kind, id: &ObjectId, edits: &Value) -> Result<Object, Error> {
        let path = format!("{}?fieldManager={MANAGER}&dryRun=All&fieldValidation=Strict", kind.path(id));
        self.send(Method::PATCH, &path, JSON_PATCH, encode(edits)).await
    }

    /// Validates an object as a new one, though its name is taken. The server checks the name last, so a 409 means
    /// that the rest is valid.
    pub(crate) async fn dry_run_replacement(&self, kind: &Kind, object: &Object) -> Result<(), Error> {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", kind.collection(object.namespace()));
        match self.send::<IgnoredAny>(Method::POST, &path, JSON, encode(object)).await {
            Err(error) if error.code() == Some(409) => Ok(()),
            result => result.map(drop),
        }
    }

    /// Server-side apply as another manager.
    pub(crate) async fn apply_as(
        &self,
        kind: &Kind,
        id: &ObjectId,
        manager: &str,
        body: &Value,
        force: bool,
    ) -> Result<Object, Error> {
        let manager = escape(manager);
        let path = format!("{}?fieldManager={manager}&force={force}&fieldValidation=Strict", kind.path(id));
        self.send(Method::PATCH, &path, APPLY, encode(body)).await
    }

    /// Forced server-side apply as another manager, with no precondition and the server's default field validation.
    pub async fn force_apply_as(&self, kind: &Kind, object: &Object, manager: &str) -> Result<Object, Error> {
        let path = format!("{}?fieldManager={}&force=true", kind.path(&object.id()), escape(manager));
        self.send(Method::PATCH, &path, APPLY, encode(object)).await
    }

    /// A merge patch as another manager. With `None`, the server derives the manager from the user agent.
    pub async fn merge_as(
        &self,
        kind: &Kind,
        id: &ObjectId,
        manager: Option<&str>,
        patch: &Value,
    ) -> Result<Object, Error> {
        let query = manager.map(|manager| format!("?fieldManager={}", escape(manager))).unwrap_or_default();
        self.send(Method::PATCH, &(kind.path(id) + &query), MERGE_PATCH, encode(patch)).await
    }

    /// A merge patch in which an unknown field is an error.
    pub(crate) async fn merge_strictly(&self, kind: &Kind, id: &ObjectId, patch: &Value) -> Result<Object, Error> {
        let path = format!("{}?fieldValidation=Strict", kind.path(id));
        self.send(Method::PATCH, &path, MERGE_PATCH, encode(patch)).await
    }

    /// Sets one metadata field, unless the object has changed since `live` was read.
    pub(crate) async fn set_metadata(
        &self,
        kind: &Kind,
        live: &Object,
        field: &str,
        value: Value,
    ) -> Result<Object, Error> {
        let patch = json!({"metadata": {"resourceVersion": live.text("/metadata/resourceVersion"), field: value}});
        self.merge(kind, &live.id(), &patch).await
    }

    pub(crate) async fn merge(&self, kind: &Kind, id: &ObjectId, patch: &Value) -> Result<Object, Error> {
        self.merge_into(kind, id, "", patch).await
    }

    /// A merge patch of a subresource, such as `/status`.
    pub(crate) async fn merge_into(
        &self,
        kind: &Kind,
        id: &ObjectId,
        subresource: &str,
        patch: &Value,
    ) -> Result<Object, Error> {
        let path = format!("{}{subresource}?fieldManager={MANAGER}", kind.path(id));
        self.send(Method::PATCH, &path, MERGE_PATCH, encode(patch)).await
    }

    /// Replaces the whole status, unless the object has been recreated. The result has no `managedFields`.
    pub(crate) async fn set_status(
        &self,
        kind: &Kind,
        live: &Object,
        status: &(impl Serialize + Sync),
    ) -> Result<Object, Error> {
        #[derive(Serialize)]
        struct Operation<T> {
            op: &'static str,
            path: &'static str,
            value: T,
        }
        let patch = encode(&(
            Operation { op: "test", path: "/metadata/uid", value: live.text("/metadata/uid") },
            Operation { op: "add", path: "/status", value: status },
        ));
        let path = format!("{}/status?fieldManager={MANAGER}", kind.path(&live.id()));
        Ok(self.send::<Lean<Object>>(Method::PATCH, &path, JSON_PATCH, patch).await?.0)
    }

    /// Deletes the object with this UID, and returns it if it lingers. One that is gone already is no error.
    pub(crate) async fn delete(&self, kind: &Kind, id: &ObjectId, uid: &str) -> Result<Option<Object>, Error> {
        self.send_delete(kind, id, uid, Propagation::Background).await
    }

    /// Evicts the pod with this UID. One that is gone already is no error.
    pub(crate) async fn evict(&self, pod: &ObjectId, uid: &str) -> Result<(), Error> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let path = format!("{}/eviction", POD.path(pod));
        match self.send::<IgnoredAny>(Method::POST, &path, JSON, encode(&eviction)).await {
            Err(error) if error.code() == Some(404) => Ok(()),
            result => result.map(|_| tracing::info!("evicted {pod}")),
        }
    }

    /// Deletes a workload and leaves its pods running.
    pub(crate) async fn orphan(&self, kind: &Kind, id: &ObjectId, uid: &str) -> Result<(), Error> {
        self.send_delete(kind, id, uid, Propagation::Orphan).await.map(drop)
    }

    /// Deletes whichever object has this name. Its absence is an error.
    pub async fn delete_by_name(&self, kind: &Kind, id: &ObjectId, policy: Propagation) -> Result<(), Error> {
        let options = json!({"propagationPolicy": policy});
        self.send::<IgnoredAny>(Method::DELETE, &kind.path(id), JSON, encode(&options)).await.map(drop)
    }

    async fn send_delete(
        &self,
        kind: &Kind,
        id: &ObjectId,
        uid: &str,
        policy: Propagation,
    ) -> Result<Option<Object>, Error> {
        let options = json!({"propagationPolicy": policy, "preconditions": {"uid": uid}});
        match self.send::<Value>(Method::DELETE, &kind.path(id), JSON, encode(&options)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.inspect(|_| tracing::info!("deleted {id}")).map(|answer| answer.try_into().ok()),
        }
    }

    /// A create or update that is not logged.
    pub(crate) async fn write(&self, method: Method, path: &str, object: &Value) -> Result<Value, Error> {
        self.send(method, path, JSON, encode(object)).await
    }

    async fn send_apply<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        object: &Object,
        expect: Expect<'_>,
        query: &str,
    ) -> Result<T, Error> {
        let (field, value) = match expect {
            // The server compares versions only if the object exists. None has version 1, so only a create succeeds.
            Expect::Absent => ("resourceVersion", "1"),
            Expect::Uid(uid) => ("uid", uid),
            Expect::Version(version) => ("resourceVersion", version),
        };
        let mut metadata = object.json()["metadata"].clone();
        if let Some(metadata) = metadata.as_object_mut() {
            metadata.insert(field.into(), value.into());
            if !kind.namespaced {
                metadata.remove("namespace");
            }
        }
        let fields = object.json().as_object().into_iter().flatten().map(|(field, value)| (field.as_str(), value));
        let body: BTreeMap<&str, &Value> = fields.chain([("metadata", &metadata)]).collect();
        // An apply always refuses unknown fields. Validation would parse the body again only to look for repeated keys.
        let path = kind.path(&object.id());
        let path = format!("{path}?fieldManager={MANAGER}&force=true&fieldValidation=Ignore{query}");
        self.send(Method::PATCH, &path, APPLY, encode(&body)).await
    }
}
