//! The writes that a decision can ask for, and what became of them.

use serde_json::Value;

use super::desired::namespace_for;
use crate::model::refusal::Refusal;
use crate::{Object, ObjectId, Problem};

/// One change to a driver's objects or pods. It is sent only once [`guard::clear`](super::guard::clear) has let it.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// Fails if the object exists. `namespace` is created first if the server says that it is missing.
    Create {
        body: Object,
        namespace: Option<Object>,
    },
    Update {
        body: Object,
        live: Object,
        precondition: Precondition,
    },
    /// Deletes the live object and creates it again, because a field that cannot change has changed.
    Recreate {
        body: Object,
        live: Object,
    },
    /// A JSON merge patch.
    Patch {
        target: Target,
        patch: Value,
        purpose: PatchPurpose,
    },
    Delete(Target),
    /// Deletes a pod so that its workload makes a new one. The pod gets its own grace period, because the new one must
    /// not start while the old one may be running.
    ReplacePod(Target),
    /// Asks the Eviction API to delete a pod that uses the driver.
    Evict(Target),
    /// Deletes a pod of the operator's own, which nothing depends on.
    Discard(Target),
    /// Deletes a workload and leaves its pods running.
    Orphan(Target),
}

/// What must still be true of the live object for an update to go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precondition {
    SameUid,
    SameVersion,
}

/// A live object. A deletion fails if the object has another UID by then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub api_version: String,
    pub id: ObjectId,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PatchPurpose {
    /// Records as ours the fields that a person or an earlier tool has set, and ends that tool's ownership.
    TakeOverFields,
    /// Gives a DaemonSet its own update strategy back.
    RestoreStrategy,
    /// Gives an orphaned pod the labels of this DaemonSet.
    HandOver(ObjectId),
    /// Removes an owner reference through which the garbage collector could delete the object.
    DropOwner,
    /// Writes a Secret of certificates that loses some of its keys.
    DropKeys,
    /// Has the server store an object again, in its CRD's new storage version.
    StoreAgain,
    /// Removes the retired versions from a CRD's status.
    RetireVersions,
    /// Changes a node's taints. The text says how, for the log.
    Taint(&'static str),
}

/// Why a write did not happen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The guard did not let it be sent.
    Held(Problem),
    Refused(Refusal),
}

/// Each write of a decision that was tried, with the object as the server returned it, if it did.
#[derive(Debug, Default)]
pub struct ChangeSet(pub Vec<(Write, Result<Option<Object>, Rejection>)>);

impl Write {
    /// `neighbours` are the objects that will be in the same namespace, which decide its Pod Security level.
    pub fn create(body: Object, neighbours: &[Object]) -> Self {
        Self::Create { namespace: body.namespace().and_then(|name| namespace_for(name, neighbours)), body }
    }

    pub(crate) fn patch(live: &Object, patch: Value, purpose: PatchPurpose) -> Self {
        Self::Patch { target: Target::of(live), patch, purpose }
    }

    pub fn id(&self) -> ObjectId {
        match self {
            Self::Create { body, .. } | Self::Update { body, .. } | Self::Recreate { body, .. } => body.id(),
            Self::Patch { target, .. }
            | Self::Delete(target)
            | Self::ReplacePod(target)
            | Self::Evict(target)
            | Self::Discard(target)
            | Self::Orphan(target) => target.id.clone(),
        }
    }

    /// The object that an update or a recreation replaces.
    pub fn live(&self) -> Option<&Object> {
        match self {
            Self::Update { live, .. } | Self::Recreate { live, .. } => Some(live),
            _ => None,
        }
    }

    /// Whether the writes after this one are sent even if it fails.
    pub fn stands_alone(&self) -> bool {
        matches!(self, Self::ReplacePod(_) | Self::Evict(_) | Self::Discard(_))
    }

    /// Whether it changes what the driver consists of, rather than preparing a change.
    fn changes_the_driver(&self) -> bool {
        match self {
            Self::Patch { purpose, .. } => *purpose == PatchPurpose::DropKeys,
            Self::Evict(_) | Self::Discard(_) | Self::Orphan(_) => false,
            _ => true,
        }
    }
}

impl Target {
    pub(crate) fn of(live: &Object) -> Self {
        Self { api_version: live.api_version().into(), id: live.id(), uid: live.uid().unwrap_or_default().into() }
    }

    pub(crate) fn pod(namespace: Option<&str>, name: &str, uid: &str) -> Self {
        Self { api_version: "v1".into(), id: ObjectId::new("", "Pod", namespace, name), uid: uid.into() }
    }
}

impl Rejection {
    /// Whether the object has changed since it was read, so that the decision should be made again.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == 409)
    }

    /// The problem of the object that was to be written. `plural` is the resource name of its kind.
    pub fn explain(&self, id: &ObjectId, plural: &str) -> Problem {
        match self {
            Self::Held(problem) => problem.clone(),
            Self::Refused(refusal) => refusal.explain(id, plural),
        }
    }
}

impl ChangeSet {
    pub fn changes_the_driver(&self) -> bool {
        self.0.iter().any(|(write, result)| result.is_ok() && write.changes_the_driver())
    }

    /// The first write that did not happen, or else the object that the last one returned.
    pub fn result(&self) -> Result<Option<&Object>, Rejection> {
        self.0.iter().try_fold(None, |_, (_, result)| result.as_ref().map(Option::as_ref).map_err(Clone::clone))
    }

    /// The problem of a write that the guard has held. A refusal is an error.
    pub fn hold(&self) -> Result<Option<Problem>, Refusal> {
        match self.result() {
            Ok(_) => Ok(None),
            Err(Rejection::Held(problem)) => Ok(Some(problem)),
            Err(Rejection::Refused(refusal)) => Err(refusal),
        }
    }
}
