//! Which writes to snapshot objects the webhook refuses.

mod excerpt;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::manifest::printable;
use crate::object::group_of;
use crate::object::keys::{GROUP_SNAPSHOT_GROUP, SNAPSHOT_GROUP};

/// The port on which the webhook's pods listen by default.
pub const PORT: u16 = 8443;
/// The name of the webhook in its configuration.
pub(crate) const NAME: &str = "snapshots.csikeeper.io";
/// The path to which the API server posts reviews.
pub const PATH: &str = "/validate";

const REVIEW_VERSION: &str = "admission.k8s.io/v1";

/// One write that the API server asks about.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    uid: String,
    operation: String,
    #[serde(default, deserialize_with = "excerpt::read")]
    object: Value,
    #[serde(default, deserialize_with = "excerpt::read")]
    old_object: Value,
}

/// What the rules make of a write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It may go ahead.
    Allowed,
    /// It may not. The text names the field and the reason.
    Refused(String),
    /// It makes a class the default, so [`Review::judge_default`] needs the other classes.
    NeedsClasses {
        /// Their API group and version.
        api_version: String,
        /// Their resource name.
        plural: &'static str,
    },
}

/// Why a request's body is not a review. It quotes nothing from the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the body is not an AdmissionReview of {REVIEW_VERSION} with request.uid and request.operation")]
#[non_exhaustive]
pub struct Malformed;

/// The rules for one kind. Fields are paths from the object's root.
struct Rules {
    fixed: &'static [&'static str],
    /// Exactly one of them is set, and neither changes.
    sources: [&'static str; 2],
    /// May be absent, but not empty.
    class: Option<&'static str>,
    required: &'static [&'static str],
}

const SNAPSHOT: Rules = Rules {
    fixed: &[],
    sources: ["spec.source.persistentVolumeClaimName", "spec.source.volumeSnapshotContentName"],
    class: Some("spec.volumeSnapshotClassName"),
    required: &[],
};
const CONTENT: Rules = Rules {
    fixed: &["spec.sourceVolumeMode"],
    sources: ["spec.source.volumeHandle", "spec.source.snapshotHandle"],
    class: None,
    required: &["spec.volumeSnapshotRef.name", "spec.volumeSnapshotRef.namespace"],
};
const GROUP_SNAPSHOT: Rules = Rules {
    fixed: &[],
    sources: ["spec.source.selector", "spec.source.volumeGroupSnapshotContentName"],
    class: Some("spec.volumeGroupSnapshotClassName"),
    required: &[],
};
const GROUP_REFERENCE: &[&str] = &["spec.volumeGroupSnapshotRef.name", "spec.volumeGroupSnapshotRef.namespace"];
const GROUP_CONTENT: Rules = Rules {
    fixed: GROUP_REFERENCE,
    sources: ["spec.source.volumeHandles", "spec.source.groupSnapshotHandles"],
    class: None,
    required: GROUP_REFERENCE,
};

impl Review {
    /// Reads the body of a request.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope {
            api_version: String,
            request: Review,
        }
        let envelope = serde_json::from_slice::<Envelope>(body).ok();
        envelope.filter(|found| found.api_version == REVIEW_VERSION).map(|found| found.request).ok_or(Malformed)
    }

    /// The operation and the object, for a log.
    pub fn subject(&self) -> String {
        printable(&format!("{:?} of {} {}", self.operation, self.object["kind"], self.object["metadata"]["name"]))
    }

    /// The kind of the object, as the request gives it.
    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    /// Applies every rule that needs no other object.
    pub fn judge(&self) -> Verdict {
        let old = match self.operation.as_str() {
            "CREATE" => None,
            "UPDATE" if self.old_object.is_object() => Some(&self.old_object),
            "UPDATE" => return Verdict::Refused("request.oldObject: an update needs the old object".into()),
            _ => return Verdict::Allowed,
        };
        let rules = match (group_of(self.api_version()), self.kind()) {
            (SNAPSHOT_GROUP, "VolumeSnapshot") => &SNAPSHOT,
            (SNAPSHOT_GROUP, "VolumeSnapshotContent") => &CONTENT,
            (SNAPSHOT_GROUP, "VolumeSnapshotClass") => return self.judge_class(old, "volumesnapshotclasses"),
            (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshot") => &GROUP_SNAPSHOT,
            (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshotContent") => &GROUP_CONTENT,
            (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshotClass") => {
                return self.judge_class(old, "volumegroupsnapshotclasses");
            }
            _ => return Verdict::Refused("kind: this is no snapshot object; correct the webhook's rules".into()),
        };
        rules.breach(&self.object, old).map_or(Verdict::Allowed, Verdict::Refused)
    }

    /// Judges a new default class against all the classes of its kind, or against why they could not be listed.
    pub fn judge_default(&self, classes: Result<&[Value], &str>) -> Verdict {
        let (new, key) = (&self.object, self.default_key());
        let competes = |other: &&Value| {
            self.is_default(other)
                && other["driver"] == new["driver"]
                && other["metadata"]["name"] != new["metadata"]["name"]
        };
        let reason = match classes.map(|classes| classes.iter().find(competes)) {
            Ok(None) => return Verdict::Allowed,
            Ok(Some(other)) => format!(
                "class {} is the default for driver {} already; remove the annotation from it first",
                other["metadata"]["name"], new["driver"]
            ),
            Err(cause) => format!("cannot tell whether the driver has a default class already: {cause}; try again"),
        };
        Verdict::Refused(format!("metadata.annotations[{key}]: {reason}"))
    }

    /// The body of the answer. Only [`Verdict::Allowed`] allows.
    pub fn answer(&self, verdict: &Verdict) -> String {
        let response = match verdict {
            Verdict::Refused(message) => {
                json!({"uid": self.uid, "allowed": false, "status": {"code": 400, "message": message}})
            }
            other => json!({"uid": self.uid, "allowed": *other == Verdict::Allowed}),
        };
        json!({"apiVersion": REVIEW_VERSION, "kind": "AdmissionReview", "response": response}).to_string()
    }

    fn judge_class(&self, old: Option<&Value>, plural: &'static str) -> Verdict {
        let was_default = old.is_some_and(|old| self.is_default(old) && old["driver"] == self.object["driver"]);
        if was_default || !self.is_default(&self.object) {
            return Verdict::Allowed;
        }
        Verdict::NeedsClasses { api_version: self.api_version().to_owned(), plural }
    }

    fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    fn default_key(&self) -> &'static str {
        match group_of(self.api_version()) {
            SNAPSHOT_GROUP => "snapshot.storage.kubernetes.io/is-default-class",
            _ => "groupsnapshot.storage.kubernetes.io/is-default-class",
        }
    }

    fn is_default(&self, class: &Value) -> bool {
        class["metadata"]["annotations"][self.default_key()] == "true"
    }
}

impl Rules {
    /// An update is judged only on the fields that it changes. So an object that is invalid already can still lose its
    /// finalizers, and cannot be made invalid in a new way.
    fn breach(&self, new: &Value, old: Option<&Value>) -> Option<String> {
        let written = |path: &str| old.is_none_or(|old| field(old, path) != field(new, path));
        let [first, second] = self.sources;
        if old.is_some() {
            if let Some(path) = self.sources.iter().chain(self.fixed).find(|path| written(path)) {
                return Some(format!("{path}: cannot be changed, added or removed; create a new object instead"));
            }
        } else if field(new, first).is_null() == field(new, second).is_null() {
            return Some(format!("spec.source: needs either {first} or {second}, and not both"));
        }
        if let Some(path) = self.class.filter(|path| written(path) && field(new, path) == "") {
            return Some(format!("{path}: cannot be empty; name a class, or leave the field out"));
        }
        let is_empty = |path: &str| field(new, path).as_str().is_none_or(str::is_empty);
        let path = self.required.iter().find(|path| written(path) && is_empty(path))?;
        Some(format!("{path}: cannot be empty; set it to that of the snapshot which binds to this content"))
    }
}

fn field<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, key| &value[key])
}
