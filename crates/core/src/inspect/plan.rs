//! What a reconcile would do, put together from the writes of a dry run.

mod conclude;
mod defaults;
mod diff;
mod nodes;
pub mod report;
mod restart;
mod submission;
#[cfg(test)]
mod tests;
pub mod text;

use serde::Serialize;
use serde_json::Value;

pub use self::conclude::DryRunResult;
pub use self::diff::Field;
pub use self::nodes::Evictions;

pub use self::restart::{Pace, Restart, RestartInput};
pub use self::submission::Submission;
use crate::model::managed::same_content;
use crate::model::ownership::{Owner, Ownership};
use crate::object::redact::Known;
use crate::{Object, ObjectId, Problem};

/// All that was written to one object.
#[derive(Clone, Debug)]
pub struct PlannedWrite {
    pub before: Option<Object>,
    /// The object after the write, with the server's defaults.
    pub after: Option<Object>,
    /// The request's body, which has no server defaults.
    pub sent: Value,
    /// Whether `before` was deleted on the way.
    pub deleted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Action {
    Create,
    Update,
    Recreate,
    Adopt,
    Prune,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedChange {
    pub action: Action,
    pub object: ObjectId,
    /// Empty for a Secret, and where only our own marks change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

/// A [`Problem`], as it is reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Remark {
    pub reason: String,
    pub message: String,
}

/// What applying one resource leads to.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourcePlan {
    pub resource: ObjectId,
    /// What happens to the resource itself.
    pub action: Option<Action>,
    /// The fields of its spec, and its annotations, that change.
    pub changed_fields: Vec<String>,
    pub changes: Vec<PlannedChange>,
    pub restarts: Vec<Restart>,
    /// With the strategy Evict, while nodes are to be updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evictions: Option<Evictions>,
    /// Why the operator would not carry the spec out.
    pub problems: Vec<Remark>,
    /// What it would wait for, or leave.
    pub notes: Vec<Remark>,
    /// The objects of the revision that would be in effect.
    #[serde(skip)]
    pub wanted: Vec<Object>,
    #[serde(skip)]
    pub writes: Vec<PlannedWrite>,
    /// Whether the spec names a rollout strategy.
    #[serde(skip)]
    pub has_strategy: bool,
    #[serde(skip)]
    pub has_own_fields: bool,
}

impl ResourcePlan {
    pub fn new(resource: ObjectId) -> Self {
        Self {
            resource,
            action: None,
            changed_fields: Vec::new(),
            changes: Vec::new(),
            restarts: Vec::new(),
            evictions: None,
            problems: Vec::new(),
            notes: Vec::new(),
            wanted: Vec::new(),
            writes: Vec::new(),
            has_strategy: false,
            has_own_fields: false,
        }
    }

    /// Records what becomes of the resource itself.
    pub fn apply(&mut self, before: Option<&Object>, after: &Object) {
        let Some(before) = before else {
            self.action = Some(Action::Create);
            return;
        };
        for (pointer, prefix) in [("/spec", "spec."), ("/metadata/annotations", "metadata.annotations.")] {
            let [old, new] = [before, after].map(|object| object.json().pointer(pointer).unwrap_or(&Value::Null));
            let changed = crate::object::keys_of(&[old, new]).into_iter().filter(|key| old[key] != new[key]);
            self.changed_fields.extend(changed.map(|key| format!("{prefix}{key}")));
        }
        self.action = (!self.changed_fields.is_empty()).then_some(Action::Update);
    }

    /// Masks the values that a chart has taken from Secrets.
    pub fn mask(&mut self, known: &Known) {
        for remark in self.problems.iter_mut().chain(&mut self.notes) {
            remark.message = known.text(&remark.message);
        }
        for field in self.changes.iter_mut().flat_map(|change| &mut change.fields) {
            field.old.iter_mut().chain(&mut field.new).for_each(|value| known.object(value));
        }
    }

    pub fn changes_anything(&self) -> bool {
        self.action.is_some() || !self.changes.is_empty()
    }
}

impl PlannedWrite {
    pub fn object(&self) -> Option<&Object> {
        self.after.as_ref().or(self.before.as_ref())
    }

    /// `None` if the writes leave the object as it is.
    pub fn change(&self, owner: &Owner) -> Option<PlannedChange> {
        let object = self.object()?.id();
        let action = match (&self.before, &self.after) {
            (None, _) => Action::Create,
            (_, None) => Action::Prune,
            _ if self.deleted => Action::Recreate,
            (Some(before), Some(after)) if same_content(before, after) => return None,
            (Some(before), _) if owner.claim(before, None) != Ownership::Ours => Action::Adopt,
            _ => Action::Update,
        };
        let fields = match (&self.before, &self.after) {
            (Some(before), Some(after)) if !object.is("", "Secret") => diff::fields(before, after, &self.sent),
            _ => Vec::new(),
        };
        Some(PlannedChange { action, object, fields })
    }
}

impl From<Problem> for Remark {
    fn from(problem: Problem) -> Self {
        Self { reason: problem.reason().to_string(), message: problem.message().to_owned() }
    }
}
