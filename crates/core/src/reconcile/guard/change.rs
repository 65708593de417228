//! What the guard judges: one write, a whole revision, or a removal.

use std::fmt;

use super::{classes, csi_driver};
use crate::model::kind::{CONFIG_MAP, CSI_DRIVER, SECRET, SERVICE_ACCOUNT};
use crate::model::provider::Provider;
use crate::object::keys::RBAC_GROUP;
use crate::reconcile::{Request, Write};
use crate::state::{Entry, State};
use crate::{Object, ObjectId};

#[derive(Debug)]
pub(super) struct Change<'a> {
    pub(super) scope: Scope<'a>,
    /// The objects that are written.
    pub(super) put: Vec<&'a Object>,
    /// The objects that are deleted.
    pub(super) gone: Vec<ObjectId>,
}

#[derive(Debug)]
pub(super) enum Scope<'a> {
    /// With the object that an update replaces.
    Write(Option<&'a Object>),
    Revision,
    Removal {
        is_driver: bool,
    },
}

impl<'a> Change<'a> {
    /// `None` for a write that cannot take anything away.
    ///
    /// The pods of an orphaned workload run on, and the gate answers for a pod that is replaced or evicted.
    pub(super) fn of_write(write: &'a Write) -> Option<Self> {
        match write {
            Write::Update { body, live, .. } | Write::Recreate { body, live } => may_narrow(live, body).then(|| Self {
                scope: Scope::Write(Some(live)),
                put: vec![body],
                gone: Vec::new(),
            }),
            Write::Delete(target) => may_be_needed(&target.id).then(|| Self::deleting(&target.id)),
            Write::Create { .. }
            | Write::Patch { .. }
            | Write::ReplacePod(_)
            | Write::Evict(_)
            | Write::Discard(_)
            | Write::Orphan(_) => None,
        }
    }

    pub(super) fn deleting(id: &ObjectId) -> Self {
        Self { scope: Scope::Write(None), put: Vec::new(), gone: vec![id.clone()] }
    }

    pub(super) fn of_revision(state: &State, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let put: Vec<&Object> = objects.into_iter().collect();
        let kept: Vec<ObjectId> = put.iter().map(|object| object.id()).collect();
        let gone = state.inventory.iter().map(Entry::id).filter(|id| !kept.contains(id)).collect();
        Self { scope: Scope::Revision, put, gone }
    }

    pub(super) fn of_removal(request: &Request, state: &State) -> Self {
        Self { scope: Scope::Removal { is_driver: request.is_driver }, ..Self::of_revision(state, []) }
    }

    pub(super) fn is_one_write(&self) -> bool {
        matches!(self.scope, Scope::Write(_))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.put.iter().map(|object| object.id()).chain(self.gone.iter().cloned())
    }
}

/// The change as the subject of a sentence.
impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.scope, self.ids().next()) {
            (Scope::Write(Some(_)), Some(id)) => write!(f, "updating {id}"),
            (Scope::Write(None), Some(id)) => write!(f, "deleting {id}"),
            (&Scope::Removal { is_driver }, _) => {
                f.write_str(if is_driver { "removing the driver" } else { "the removal" })
            }
            _ => f.write_str("the change"),
        }
    }
}

/// Whether a pod can name an object of this kind, and then cannot start without it.
pub(super) fn is_named_by_pods(id: &ObjectId) -> bool {
    SERVICE_ACCOUNT.is_of(id)
        || CONFIG_MAP.is_of(id)
        || SECRET.is_of(id)
        || id.is("scheduling.k8s.io", "PriorityClass")
        || id.is("node.k8s.io", "RuntimeClass")
}

fn may_narrow(live: &Object, body: &Object) -> bool {
    let differs = |field: &str| live.json()[field] != body.json()[field];
    match Provider::of(live.json()).zip(Provider::of(body.json())) {
        Some((old, new)) => !new.includes(&old),
        None if live.group() == RBAC_GROUP => ["rules", "subjects", "roleRef"].into_iter().any(differs),
        None => csi_driver::unsafe_field(live, body).is_some(),
    }
}

fn may_be_needed(id: &ObjectId) -> bool {
    ["apps", RBAC_GROUP].contains(&id.group.as_str())
        || id.is("", "Pod")
        || is_named_by_pods(id)
        || CSI_DRIVER.is_of(id)
        || classes::is_class(id)
}
