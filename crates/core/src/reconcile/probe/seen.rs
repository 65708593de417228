//! What is in the cluster of one resource's probes, and which of it is to be deleted.

use std::sync::Arc;

use serde_json::Value;

use super::{LIFETIME, family_of, is_the_operators};
use crate::ObjectId;
use crate::model::event::is_final_error;
use crate::model::kind::{Kind, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, POD};
use crate::model::storage::PersistentVolume;
use crate::object::clock::seconds;
use crate::object::keys::STORAGE_GROUP;
use crate::object::{Clock, redact};

/// An error that the driver has repeated for this long is taken as its last word.
const LASTING_SECONDS: i64 = 10;

#[derive(Debug, Default)]
pub struct ProbeResources {
    pub objects: Vec<Arc<ProbeObject>>,
    pub volumes: Vec<Arc<ProbeVolume>>,
    /// About the running probe.
    pub warnings: Vec<Arc<Warning>>,
}

/// A probe's pod, claim or class.
#[derive(Debug, PartialEq, Eq)]
pub struct ProbeObject {
    pub id: ObjectId,
    pub uid: String,
    pub(super) deleting: bool,
    /// When a command's probe counts as abandoned.
    expires: Option<i64>,
    pub(super) node: Option<String>,
    pub(super) status: Value,
    is_holder: bool,
}

/// A PersistentVolume that is a probe's, or that any claim of its class could take.
#[derive(Debug, PartialEq, Eq)]
pub struct ProbeVolume {
    pub name: String,
    pub class: String,
    pub claim: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Warning {
    /// The name of the object that it is about.
    pub subject: String,
    pub(super) reason: String,
    pub(super) text: String,
    pub(super) time: i64,
    /// Whether the error is final, so that waiting longer is of no use.
    pub(super) is_final: bool,
}

impl ProbeResources {
    /// The objects to delete now, among those for which `over` says that their probe has ended.
    pub fn to_delete(&self, over: impl Fn(&ProbeObject) -> bool) -> Vec<&ProbeObject> {
        // The class is deleted last, because a provisioner may read it to delete the volume.
        let needed = |object: &ProbeObject| {
            object.id.kind == "StorageClass" && self.remains(|it| it == object.id.name).len() > 1
        };
        self.objects
            .iter()
            .map(AsRef::as_ref)
            .filter(|object| over(object) && !object.deleting && !needed(object))
            .collect()
    }

    /// What still exists of the probes whose names are `wanted`, in the order in which it goes.
    pub fn remains(&self, wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let wanted = &wanted;
        let of_kind = |kind: &'static str| {
            let objects = self.objects.iter().filter(move |object| object.id.kind == kind && wanted(&object.id.name));
            objects.map(|object| object.id.to_string())
        };
        let volumes = self.volumes.iter().filter(|volume| volume.claim.as_deref().is_some_and(wanted));
        let volumes = volumes.map(|volume| format!("PersistentVolume {}", volume.name));
        of_kind("Pod").chain(of_kind("PersistentVolumeClaim")).chain(volumes).chain(of_kind("StorageClass")).collect()
    }

    /// The first that is left of a probe's pod, claim and volume.
    pub fn first_left(&self, name: &str) -> Option<(&'static Kind, ObjectId)> {
        let own = |kind: &'static Kind| Some((kind, self.object(&kind.name, name)?.id.clone()));
        let volume = self.volumes.iter().find(|volume| volume.claim.as_deref() == Some(name));
        let volume = volume.map(|volume| (&PERSISTENT_VOLUME, PERSISTENT_VOLUME.id(None, &volume.name)));
        own(&POD).or_else(|| own(&PERSISTENT_VOLUME_CLAIM)).or(volume)
    }

    pub(super) fn object(&self, kind: &str, name: &str) -> Option<&ProbeObject> {
        self.objects.iter().map(AsRef::as_ref).find(|object| object.id.kind == kind && object.id.name == name)
    }
}

impl ProbeObject {
    pub fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let (kind, name) = (object["kind"].as_str()?, metadata["name"].as_str()?);
        family_of(name)?;
        let group = if kind == "StorageClass" { STORAGE_GROUP } else { "" };
        let lifetime = metadata["annotations"][LIFETIME].as_str().and_then(|text| text.parse::<u32>().ok());
        Some(Self {
            id: ObjectId::new(group, kind, metadata["namespace"].as_str(), name),
            uid: metadata["uid"].as_str()?.to_owned(),
            deleting: metadata["deletionTimestamp"].is_string(),
            expires: seconds(&metadata["creationTimestamp"]).zip(lifetime).map(|(start, life)| start + i64::from(life)),
            node: object["spec"]["nodeName"].as_str().map(Into::into),
            status: object["status"].clone(),
            is_holder: object["spec"]["initContainers"].is_array(),
        })
    }

    pub fn family(&self) -> &str {
        family_of(&self.id.name).unwrap_or_default()
    }

    /// Whether it is the pod that keeps a volume mounted while a canary's plugin is replaced.
    pub(super) fn is_holder(&self) -> bool {
        self.is_holder
    }

    pub fn is_the_operators(&self) -> bool {
        is_the_operators(&self.id.name)
    }

    /// Whether the command that created the object must have died, since it would have deleted the object by now.
    pub fn is_abandoned(&self, clock: &Clock) -> bool {
        self.expires.is_some_and(|end| !clock.before(end))
    }
}

impl ProbeVolume {
    pub fn of(object: &Value) -> Option<Self> {
        let volume = PersistentVolume::of(object);
        let claim = volume.claim_name();
        claim.is_none_or(super::is_probe_claim).then_some(())?;
        Some(Self {
            name: volume.name()?.to_owned(),
            class: volume.class().unwrap_or_default().to_owned(),
            claim: claim.map(Into::into),
        })
    }

    /// The family of the probe that claims the volume. Empty if it has no claim.
    pub fn family(&self) -> &str {
        self.claim.as_deref().and_then(family_of).unwrap_or_default()
    }
}

impl Warning {
    pub fn of(event: &Value) -> Option<Self> {
        let (kind, subject) = (event["involvedObject"]["kind"].as_str()?, event["involvedObject"]["name"].as_str()?);
        (kind == "PersistentVolume" || super::is_probe_claim(subject)).then_some(())?;
        let (reason, message) = (event["reason"].as_str()?, event["message"].as_str()?);
        let first = seconds(&event["firstTimestamp"]).or_else(|| seconds(&event["eventTime"])).unwrap_or(0);
        let time = seconds(&event["lastTimestamp"]).unwrap_or(first);
        // A volume cannot be deleted until it is detached, which drivers report with any code.
        let is_final = is_final_error(message, kind != "PersistentVolume" && time - first >= LASTING_SECONDS);
        let text = format!("event {reason} on {kind} {subject}: {}", redact::text(message));
        Some(Self { subject: subject.to_owned(), reason: reason.to_owned(), text, time, is_final })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_a_drivers_error_is_masked() {
        let event = serde_json::json!({"involvedObject": {"kind": "PersistentVolume", "name": "v"},
            "reason": "VolumeFailedDelete", "message": "mount -o password=hunter2 failed"});
        assert!(Warning::of(&event).unwrap().text.ends_with("mount -o password=<redacted> failed"));
    }
}
