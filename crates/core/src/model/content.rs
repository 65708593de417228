//! The Secrets and ConfigMaps that pods use, and what is kept of them.

use std::collections::{BTreeMap, BTreeSet};

use csikeeper_pki::SecretData;
use k8s_openapi::ByteString;
use ring::hmac;
use serde::Deserialize;
use serde_json::{Value, json};

use super::workload;
use crate::object::keys::OWNER_GROUP;
use crate::object::keys::OWNER_KEY;
use crate::object::{Digest, items};
use crate::{Object, ObjectId, Problem, Reason};

/// A Secret or ConfigMap that a pod template refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub id: ObjectId,
    pub(crate) required: bool,
    pub(crate) required_keys: BTreeSet<String>,
}

/// What is kept of a Secret or ConfigMap. The digest is not keyed, so it must not leave the process.
#[derive(Clone, PartialEq, Eq)]
pub struct Content {
    pub digest: Digest,
    keys: BTreeSet<String>,
}

/// The key of the content hashes. More people can read a workload than its Secrets, and a plain hash would let them
/// test guesses at a password.
#[derive(PartialEq, Eq)]
pub struct HashKey(pub [u8; 32]);

/// A Secret that holds certificates.
#[derive(PartialEq, Eq)]
pub struct TlsSecret {
    /// Its identity, type and marks, with no data.
    pub(crate) head: Object,
    pub(crate) data: SecretData,
}

/// Everything that a workload's pods take from Secrets and ConfigMaps: env, envFrom and mounted volumes.
pub fn references(object: &Object) -> Vec<Reference> {
    let Some(template) = object.pod_template().filter(|_| workload::is_workload(object)) else { return Vec::new() };
    let mut sources: Vec<(&str, &Value)> = Vec::new();
    for container in workload::containers(template) {
        for from in items(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
            sources.extend([("Secret", &from["secretKeyRef"]), ("ConfigMap", &from["configMapKeyRef"])]);
        }
        for from in items(&container["envFrom"]) {
            sources.extend([("Secret", &from["secretRef"]), ("ConfigMap", &from["configMapRef"])]);
        }
    }
    // The kubelet skips a volume that no container uses.
    let mounts = workload::containers(template).flat_map(|container| items(&container["volumeMounts"]));
    let mounted: Vec<&Value> = mounts.map(|mount| &mount["name"]).collect();
    for volume in items(&template["spec"]["volumes"]).iter().filter(|volume| mounted.contains(&&volume["name"])) {
        for source in items(&volume["projected"]["sources"]).iter().chain([volume]) {
            sources.extend([("Secret", &source["secret"]), ("ConfigMap", &source["configMap"])]);
        }
    }

    let mut references: BTreeMap<ObjectId, Reference> = BTreeMap::new();
    for (kind, source) in sources {
        let name = source["name"].as_str().or(source["secretName"].as_str());
        let Some(name) = name.filter(|name| !name.is_empty()) else { continue };
        let id = ObjectId::new("", kind, object.namespace(), name);
        let reference =
            references.entry(id.clone()).or_insert(Reference { id, required: false, required_keys: BTreeSet::new() });
        if source["optional"] != true {
            reference.required = true;
            let keys = items(&source["items"]).iter().chain([source]).filter_map(|item| item["key"].as_str());
            reference.required_keys.extend(keys.map(Into::into));
        }
    }
    references.into_values().collect()
}

impl Reference {
    /// Why pods of `workload` could not start with this content.
    pub fn lack(&self, workload: &ObjectId, content: Option<&Content>) -> Option<Problem> {
        let id = &self.id;
        let what = match content {
            None => self.required.then(|| format!("{id}, which does not exist; create it"))?,
            Some(content) => {
                let key = self.required_keys.difference(&content.keys).next()?;
                format!("the key {key} of {id}, which has no such key; add it")
            }
        };
        Some(Problem::new(Reason::MissingReference, format!("{workload} needs {what}")))
    }
}

impl Content {
    pub fn of(object: &Value) -> Self {
        // The server drops an empty map, so a manifest's must hash like none.
        let maps = ["data", "binaryData"].map(|field| object[field].as_object().filter(|map| !map.is_empty()));
        Self {
            digest: Digest::of(&maps),
            keys: maps.into_iter().flatten().flat_map(|map| map.keys().cloned()).collect(),
        }
    }
}

impl HashKey {
    /// The key that its Secret holds. `None` if that is damaged.
    pub fn of(secret: &Value) -> Option<Self> {
        ByteString::deserialize(&secret["data"]["key"]).ok()?.0.try_into().ok().map(Self)
    }

    /// Tells keys apart, and reveals nothing of this one.
    pub fn id(&self) -> String {
        self.sign(&[b"id"], 8)
    }

    /// The object's identity goes in too, so that two Secrets cannot be seen to hold the same password.
    pub fn hash(&self, id: &ObjectId, content: &Content) -> String {
        self.sign(&[content.digest.bytes(), id.to_string().as_bytes()], 16)
    }

    /// A hash of a value that holds secrets.
    pub fn digest(&self, value: &impl serde::Serialize, digits: usize) -> String {
        self.sign(&[b"digest", Digest::of(value).bytes()], digits)
    }

    fn sign(&self, parts: &[&[u8]], digits: usize) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), &parts.concat());
        Digest::of(&tag.as_ref()).short(digits)
    }
}

impl TlsSecret {
    pub fn of(secret: &Value) -> Option<Self> {
        let field = |name: &str| &secret["metadata"][name];
        let mark = |name: &str| -> Value {
            [OWNER_KEY, OWNER_GROUP].into_iter().filter_map(|key| Some((key, field(name).get(key)?.clone()))).collect()
        };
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
