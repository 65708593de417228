//! What it means when the API server refuses an object, and changes that we refuse ourselves.

use kube::core::Status;
use kube::core::response::StatusCause;

use crate::{Object, ObjectId, Problem, Reason};

/// The immutable fields for which deleting and creating the object is safe. Anything else might be a typo, or hold data.
const RECREATABLE: &[(&str, &str, &[&str])] = &[
    // The server misspells attachRequired in its error.
    ("storage.k8s.io", "CSIDriver", &["spec.attachedRequired", "spec.attachRequired", "spec.volumeLifecycleModes"]),
    ("storage.k8s.io", "StorageClass", &["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"]),
    ("rbac.authorization.k8s.io", "RoleBinding", &["roleRef"]),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding", &["roleRef"]),
];

const ESCALATION: &str = "attempting to grant RBAC permissions";

/// Whether the update failed only because of immutable fields for which the object may be recreated.
pub fn calls_for_recreation(id: &ObjectId, status: &Status) -> bool {
    let known = |cause: &StatusCause| {
        RECREATABLE.iter().any(|(group, kind, fields)| id.is(group, kind) && fields.contains(&cause.field.as_str()))
    };
    status.code == 422 && !causes(status).is_empty() && causes(status).iter().all(|c| known(c) && is_immutable(c))
}

/// Whether the authorizer refused. A quota, Pod Security and admission webhooks also answer 403.
pub fn lacks_rights(status: &Status) -> bool {
    let says = |words| status.message.contains(words);
    status.code == 403 && ((says(" cannot ") && (says(" resource \"") || says(" path \""))) || says(ESCALATION))
}

/// Whether a create failed because the object's namespace does not exist.
pub fn lacks_namespace(status: &Status) -> bool {
    status.code == 404 && status.details.as_ref().is_some_and(|details| details.kind == "namespaces")
}

/// Whether a create failed because the kind's CRD is being deleted, or has been.
pub fn lacks_definition(status: &Status) -> bool {
    status.message.contains("custom resource definition is terminating")
        || (status.code == 404 && status.details.as_ref().is_none_or(|details| details.kind.is_empty()))
}

pub fn drops_stored_version(status: &Status) -> bool {
    !causes(status).is_empty() && causes(status).iter().all(|cause| cause.field.starts_with("status.storedVersions"))
}

/// The problem that an error response stands for. `plural` is the kind's resource name.
pub fn explain(id: &ObjectId, plural: &str, status: &Status) -> Problem {
    let message = status.message.as_str();
    let causes = causes(status);
    let fields = || causes.iter().map(|cause| cause.field.as_str()).collect::<Vec<_>>().join(", ");
    match status.code {
        403 if lacks_rights(status) && !message.contains(ESCALATION) => forbidden(id, plural),
        403 if lacks_rights(status) => Problem::new(
            Reason::Forbidden,
            format!("{id} grants rights that the operator lacks; give the operator `bind` and `escalate` on roles"),
        ),
        422 if drops_stored_version(status) => Problem::new(
            Reason::StoredVersions,
            format!(
                "{id}: the update drops a version that objects are stored in; keep that version, or migrate the \
                     objects and remove it from status.storedVersions: {message}"
            ),
        ),
        422 if !causes.is_empty() && causes.iter().all(is_immutable) => Problem::new(
            Reason::ImmutableField,
            format!(
                "{id}: {} cannot be changed; undo the change, or delete the object so that it is made anew",
                fields()
            ),
        ),
        403 if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => request_failed(id, message),
        400 | 403 | 405 | 413 | 415 | 422 => {
            Problem::invalid(format!("{id} was refused: {message}; correct it in the spec"))
        }
        // Unknown fields, wrong types and duplicate keys all come as HTTP 500.
        500 if message.contains("failed to create typed patch object") || message.contains("failed to convert new") => {
            let cause = message.split_once("): ").map_or(message, |(_, cause)| cause);
            // The value that follows may be a password that lacks its quotes.
            let lines = cause.lines().map(|line| line.split_once(", got ").map_or(line, |(expected, _)| expected));
            let cause = lines.collect::<Vec<_>>().join(" ");
            Problem::invalid(format!("{id} was refused: {cause}; correct it in the spec"))
        }
        _ => request_failed(id, message),
    }
}

/// The problem of a kind that the server does not serve. For a custom kind, that is only a matter of waiting.
pub fn unserved(object: &Object) -> Problem {
    const BUILT_IN: &[&str] = &[
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "scheduling",
        "storage",
    ];
    // In a group that nobody serves, these kinds are far more likely a slip of the pen than someone's custom resource.
    const BUILT_IN_KINDS: &[&str] = &[
        "CSIDriver",
        "ClusterRole",
        "ClusterRoleBinding",
        "CustomResourceDefinition",
        "DaemonSet",
        "Deployment",
        "PodDisruptionBudget",
        "PriorityClass",
        "Role",
        "RoleBinding",
        "StatefulSet",
        "StorageClass",
    ];
    let (id, version, group) = (object.id(), object.api_version(), object.group());
    if !group.contains('.')
        || BUILT_IN_KINDS.contains(&object.kind())
        || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name))
    {
        return Problem::invalid(format!(
            "{id}: this cluster has no such kind in {version}; correct its apiVersion or kind"
        ));
    }
    Problem::new(
        Reason::MissingReference,
        format!("{id} waits for the CRD of {} in {version}, and is created once that is installed", id.kind),
    )
}

/// Whether the problem is that a webhook among `objects` did not answer. A driver's own must not lock out its repair.
pub fn is_own_webhook(problem: &Problem, objects: &[Object]) -> bool {
    let mut names = objects.iter().flat_map(|object| object.items("/webhooks")).map(|webhook| &webhook["name"]);
    names.any(|name| problem.message().contains(&format!("failed calling webhook {name}")))
}

/// Whether two CSIDrivers differ in `attachRequired`. Volumes that were set up one way cannot be torn down the other.
pub fn changes_attachment(old: &Object, new: &Object) -> bool {
    let attaches = |driver: &Object| driver.json()["spec"]["attachRequired"] != false;
    new.is("storage.k8s.io", "CSIDriver") && attaches(old) != attaches(new)
}

pub fn attachment_in_use(id: &ObjectId, volume: &str) -> Problem {
    Problem::new(
        Reason::ImmutableField,
        format!(
            "{id}: spec.attachRequired cannot change while the driver has volumes, such as PersistentVolume {volume}; \
             undo the change, or delete the volumes first"
        ),
    )
}

pub fn forbidden(id: &ObjectId, plural: &str) -> Problem {
    Problem::new(
        Reason::Forbidden,
        format!(
            "{id}: the operator has no rights for this kind; bind its ServiceAccount to a ClusterRole with the rule \
             {{apiGroups: [\"{}\"], resources: [\"{plural}\"], verbs: [get, list, watch, create, patch, delete]}}",
            id.group
        ),
    )
}

fn request_failed(id: &ObjectId, message: &str) -> Problem {
    Problem::new(Reason::RequestFailed, format!("{id}: {message}; the operator keeps trying"))
}

fn causes(status: &Status) -> &[StatusCause] {
    status.details.as_ref().map_or(&[], |details| &details.causes)
}

/// Kubernetes has no one error for an immutable field.
fn is_immutable(cause: &StatusCause) -> bool {
    let text = cause.message.as_str();
    ["immutable", "cannot change", "may not change", "not be changed"].iter().any(|words| text.contains(words))
        || (text.contains("updates to") && text.contains("forbidden"))
}
