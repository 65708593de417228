//! What the operator must know of a kind besides its objects, above all of one that replaces an existing operator.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use crate::Object;
use crate::api::Status;

/// The annotation on a resource that lets a [`Fixed`] value change. It must hold the resource's current generation,
/// so that one left in Git does not stay armed.
pub const ALLOW_UNSAFE_CHANGE: &str = "csikeeper.io/allow-unsafe-change";

/// What [`Operand::conventions`](crate::Operand::conventions) returns. Each field can be used without the others.
///
/// ```
/// use csikeeper_core::conventions::{Conventions, Fixed};
///
/// let mut conventions = Conventions::default();
/// conventions.owner_references = true;
/// conventions.inherited_kinds = &[("apps/v1", "DaemonSet"), ("v1", "ConfigMap")];
/// conventions.fixed = Some(|object| {
///     object.text("/data/layout").map(|layout| Fixed::new("spec.layout", layout)).into_iter().collect()
/// });
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Conventions {
    /// Says that the spec has [`Settings`](crate::Settings) flattened into it, so that its fields are StorageDriver's.
    ///
    /// Remedies then name those fields. And while the rest of a spec cannot be decoded, they still say whether to repair,
    /// remove or orphan its objects. Without this, nothing of such a resource is touched until its spec is corrected.
    pub settings_in_spec: bool,

    /// Gives each object a controlling owner reference to the resource, and counts an object that has one as ours.
    /// Objects that are never deleted, and create-only ones, get none.
    ///
    /// `kubectl delete --cascade=orphan` then leaves the objects, and `--cascade=foreground` deletes them all at once,
    /// whatever the finalizer waits for. The operator needs the right to update the kind's `finalizers` subresource.
    pub owner_references: bool,

    /// The kinds, as API version and kind, in which an earlier operator may have left objects that the resource
    /// controls by owner reference. They are searched once, when the resource has no stored state.
    ///
    /// What is found is taken over if it is rendered, and pruned if not. The default namespace becomes that of the
    /// newest object of the first kind that has one, so put the node plugin's kind first.
    pub inherited_kinds: &'static [(&'static str, &'static str)],

    /// Reads from an object the values that the driver's volumes depend on.
    ///
    /// While a PersistentVolume of the driver exists, a spec that changes one is refused with `ImmutableField`, unless
    /// [`ALLOW_UNSAFE_CHANGE`] permits it. The old value is that of the live object, else of the last valid spec.
    pub fixed: Option<fn(object: &Object) -> Vec<Fixed>>,

    /// Copies into an object that is about to be applied what must be kept of the live one. Without it, whatever a
    /// person has added to an object is removed.
    pub keep: Option<fn(wanted: &mut Value, live: &Object)>,

    /// Turns the standard status into one of the kind's own shape, and says which events the change calls for.
    ///
    /// It is written only if it differs from [`Report::previous`], so its times must not move by themselves.
    pub status: Option<fn(report: &Report<'_>) -> Presentation>,
}

/// A value that must not change while the driver has volumes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fixed {
    /// The field of the resource that it comes from, such as `spec.layout`.
    pub field: String,
    /// The value. It goes into status, so it must not be secret.
    pub value: String,
}

/// What a status of a kind's own shape is made from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report<'a> {
    /// The resource, which may not be valid.
    pub resource: &'a Object,
    /// What a StorageDriver would show. It is not stored, so its transition times, and the wait before Degraded, start
    /// again with the operator.
    pub status: &'a Status,
    /// The kind's own status as it was last written; null if there is none.
    pub previous: &'a Value,
    /// The time of the reconcile.
    pub now: Time,
}

/// A status of a kind's own shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Presentation {
    /// The whole status.
    pub status: Value,
    /// Recorded once the status is written, in the place of the standard events about phases and components.
    pub events: Vec<Notice>,
}

/// An event about a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// The component that it comes from.
    pub source: String,
    /// Whether its type is Warning, and not Normal.
    pub warning: bool,
    /// The cause, as one word for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
}

impl Conventions {
    /// Those of csikeeper's own kinds.
    pub(crate) fn built_in() -> Self {
        Self { settings_in_spec: true, ..Self::default() }
    }

    /// How a message names one of the [`Settings`](crate::Settings), given as a path such as `rollout.windows`.
    pub(crate) fn field(&self, setting: &str) -> String {
        if self.settings_in_spec { format!("spec.{setting}") } else { format!("the setting {setting}") }
    }

    /// Words that tell the user to change a setting, unless the kind has no field for it.
    pub(crate) fn if_settable<'a>(&self, remedy: &'a str) -> &'a str {
        if self.settings_in_spec { remedy } else { "" }
    }
}

impl Fixed {
    /// A value, and the field that it comes from.
    pub fn new(field: impl Into<String>, value: impl Into<String>) -> Self {
        Self { field: field.into(), value: value.into() }
    }
}

impl<'a> Report<'a> {
    /// A report from its parts. The operator makes these; call it to test a status.
    pub fn new(resource: &'a Object, status: &'a Status, previous: &'a Value, now: Time) -> Self {
        Self { resource, status, previous, now }
    }
}

impl Presentation {
    /// A status, and the events that go with it.
    pub fn new(status: Value, events: Vec<Notice>) -> Self {
        Self { status, events }
    }
}

impl Notice {
    /// An event of the type Normal.
    pub fn normal(source: impl Into<String>, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { source: source.into(), warning: false, reason: reason.into(), message: message.into() }
    }

    /// An event of the type Warning.
    pub fn warning(source: impl Into<String>, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(source, reason, message) }
    }
}
