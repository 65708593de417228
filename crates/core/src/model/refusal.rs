//! Why the API server has refused a request. Its answer is read once, here, and everything else goes by the [`Cause`].

use std::fmt;

use kube::core::Status;
use kube::core::response::StatusCause;

use crate::object::names::first_of;
use crate::{Object, ObjectId, Problem, Reason};

/// The immutable fields for which deleting and creating the object is safe. Anything else might be a typo, or hold
/// data.
const RECREATABLE: &[(&str, &str, &[&str])] = &[
    // The server misspells attachRequired in its error.
    ("storage.k8s.io", "CSIDriver", &["spec.attachedRequired", "spec.attachRequired", "spec.volumeLifecycleModes"]),
    ("storage.k8s.io", "StorageClass", &["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"]),
    ("rbac.authorization.k8s.io", "RoleBinding", &["roleRef"]),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding", &["roleRef"]),
    ("apps", "StatefulSet", &["spec"]),
    ("batch", "Job", &["spec.template", "spec.completions", "spec.completionMode", "spec.podFailurePolicy"]),
    ("scheduling.k8s.io", "PriorityClass", &["value", "Value", "preemptionPolicy", "PreemptionPolicy"]),
    ("", "Service", &["spec.clusterIP", "spec.clusterIPs[0]"]),
];

/// An error response of the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: u16,
    /// The server's own words, for people.
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The authorizer refused. A quota, Pod Security and admission webhooks also answer 403.
    MissingRights,
    /// A role or binding grants rights that the client does not have.
    Escalation,
    MissingNamespace,
    TerminatingNamespace,
    /// The kind's CRD is being deleted, or has been.
    MissingDefinition,
    /// A CRD's update drops a version that objects are stored in.
    DroppedStoredVersion,
    /// Nothing is wrong but that these fields cannot change.
    ImmutableFields(Vec<String>),
    /// A field is unknown, repeated or of the wrong type. The text says which, and quotes no value.
    Malformed(String),
    /// The admission webhook of this name did not answer.
    UnreachableWebhook(String),
    Other,
}

impl Refusal {
    /// What the server answers for a kind that it does not serve.
    pub fn not_served() -> Self {
        let message = "the server could not find the requested resource".to_owned();
        Self { code: 404, message, cause: Cause::MissingDefinition }
    }

    /// Of a request about a Secret. The server's message can quote the whole object, so it is kept only for causes that
    /// have nothing to do with the content.
    pub fn of_secret(status: &Status) -> Self {
        let refusal = Self::from(status);
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let fields = first_of(causes.map(|cause| &cause.field).filter(|it| !["", "patch"].contains(&it.as_str())), 5);
        let message = match &refusal.cause {
            Cause::MissingRights | Cause::MissingNamespace | Cause::TerminatingNamespace => return refusal,
            Cause::Other | Cause::MissingDefinition if matches!(status.code, 401 | 404 | 429) => return refusal,
            Cause::Malformed(cause) => cause.clone(),
            Cause::UnreachableWebhook(name) => format!("failed calling webhook \"{name}\""),
            _ => {
                let what = match status.code {
                    _ if !fields.is_empty() => format!(" about {fields}"),
                    400 | 422 => {
                        ", as it does for a value that is not a string, or under data is not base64".to_owned()
                    }
                    _ => String::new(),
                };
                format!(
                    "the server answered {}{what} (its message is left out, since it can quote values)",
                    status.code
                )
            }
        };
        Self { message, ..refusal }
    }

    pub fn lacks_rights(&self) -> bool {
        matches!(self.cause, Cause::MissingRights | Cause::Escalation)
    }

    /// Whether an update failed only because of immutable fields for which the object may be recreated.
    pub fn calls_for_recreation(&self, id: &ObjectId) -> bool {
        let Cause::ImmutableFields(changed) = &self.cause else { return false };
        let is_known = |field: &String| {
            RECREATABLE.iter().any(|(group, kind, fields)| id.is(group, kind) && fields.contains(&field.as_str()))
        };
        changed.iter().all(is_known)
    }

    /// The problem of the object that the request was about. `plural` is the resource name of its kind.
    pub fn explain(&self, id: &ObjectId, plural: &str) -> Problem {
        let message = &self.message;
        let invalid = |cause: &str| Problem::invalid(format!("{id} was refused: {cause}; correct it in the spec"));
        let failed = || Problem::new(Reason::RequestFailed, format!("{id}: {message}; the operator keeps trying"));
        match &self.cause {
            Cause::MissingRights => forbidden(id, plural),
            Cause::Escalation => Problem::new(
                Reason::Forbidden,
                format!("{id} grants rights that the operator lacks; give the operator `bind` and `escalate` on roles"),
            ),
            Cause::DroppedStoredVersion => Problem::new(
                Reason::StoredVersions,
                format!(
                    "{id}: the update drops a version that objects are stored in; keep that version, or migrate the \
                     objects and remove it from status.storedVersions: {message}"
                ),
            ),
            Cause::ImmutableFields(fields) => Problem::new(
                Reason::ImmutableField,
                format!(
                    "{id}: {} cannot be changed; undo the change, or delete the object so that it is made anew",
                    fields.join(", ")
                ),
            ),
            Cause::TerminatingNamespace => failed(),
            Cause::Malformed(cause) => invalid(cause),
            _ if matches!(self.code, 400 | 403 | 405 | 413 | 415 | 422) => invalid(message),
            _ => failed(),
        }
    }
}

impl From<&Status> for Refusal {
    fn from(status: &Status) -> Self {
        // This is the answer to a JSON patch that no longer fits its object. Ours are made from the object as it was read.
        let is_outdated = status.code == 422
            && status.details.as_ref().is_some_and(|details| details.causes.is_empty() && details.name.is_empty());
        let code = if is_outdated { 409 } else { status.code };
        Self { code, message: status.message.clone(), cause: Cause::of(status) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Cause {
    pub fn of(status: &Status) -> Self {
        let says = |words| status.message.contains(words);
        let (kind, causes) =
            status.details.as_ref().map_or(("", &[][..]), |details| (details.kind.as_str(), details.causes.as_slice()));
        let only = |is: fn(&StatusCause) -> bool| !causes.is_empty() && causes.iter().all(is);
        match status.code {
            _ if says("custom resource definition is terminating") => Self::MissingDefinition,
            403 if says("attempting to grant RBAC permissions") => Self::Escalation,
            403 if says(" cannot ") && (says(" resource \"") || says(" path \"")) => Self::MissingRights,
            403 if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => Self::TerminatingNamespace,
            404 if kind == "namespaces" => Self::MissingNamespace,
            404 if kind.is_empty() => Self::MissingDefinition,
            422 if only(|cause| cause.field.starts_with("status.storedVersions")) => Self::DroppedStoredVersion,
            422 if only(is_immutable) => {
                Self::ImmutableFields(causes.iter().map(|cause| cause.field.clone()).collect())
            }
            // Unknown fields, wrong types and duplicate keys all come as HTTP 500.
            500 if says("failed to create typed patch object") || says("failed to convert new") => {
                Self::Malformed(without_values(&status.message))
            }
            _ => {
                let rest = status.message.split_once("failed calling webhook \"").map(|(_, rest)| rest);
                let name = rest.and_then(|rest| rest.split_once('"')).map(|(name, _)| name.to_owned());
                name.map_or(Self::Other, Self::UnreachableWebhook)
            }
        }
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

/// Kubernetes has no one error for an immutable field.
fn is_immutable(cause: &StatusCause) -> bool {
    let text = cause.message.as_str();
    ["immutable", "cannot change", "may not change", "not be changed"].iter().any(|words| text.contains(words))
        || (text.contains("updates to") && text.contains("forbidden"))
}

/// The value that the server quotes may be a password that lacks its quotes.
fn without_values(message: &str) -> String {
    let cause = message.split_once("): ").map_or(message, |(_, cause)| cause);
    let lines = cause.lines().map(|line| line.split_once(", got ").map_or(line, |(expected, _)| expected));
    lines.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refusal(code: u16, message: &str, details: &Value) -> Refusal {
        let status: Status =
            serde_json::from_value(json!({"code": code, "message": message, "details": details})).unwrap();
        Refusal::from(&status)
    }

    fn invalid(causes: &[(&str, &str)]) -> Refusal {
        let causes: Value = causes.iter().map(|(field, message)| json!({"field": field, "message": message})).collect();
        refusal(422, "is invalid", &json!({"causes": causes}))
    }

    #[test]
    fn a_patch_that_its_object_has_outgrown_is_a_conflict() {
        let answers =
            [refusal(422, "rejected", &json!({})), refusal(422, "denied", &Value::Null), invalid(&[("a", "b")])];
        assert_eq!(answers.map(|answer| answer.code), [409, 422, 422]);
    }

    #[test]
    fn each_answer_has_one_cause_and_one_reason() {
        let none = Value::Null;
        let webhook = r#"Internal error occurred: failed calling webhook "a.example.com": no endpoints"#;
        let terminating = json!({"causes": [{"reason": "NamespaceTerminating"}]});
        let cases = [
            (refusal(403, r#"User "u" cannot patch resource "x""#, &none), Cause::MissingRights, Reason::Forbidden),
            (refusal(403, r#"User "u" cannot get path "/apis""#, &none), Cause::MissingRights, Reason::Forbidden),
            (refusal(403, "is attempting to grant RBAC permissions", &none), Cause::Escalation, Reason::Forbidden),
            (refusal(403, "exceeded quota", &none), Cause::Other, Reason::InvalidSpec),
            (refusal(403, "is terminated", &terminating), Cause::TerminatingNamespace, Reason::RequestFailed),
            (refusal(404, "", &json!({"kind": "namespaces"})), Cause::MissingNamespace, Reason::RequestFailed),
            (refusal(404, "", &json!({"kind": "pods"})), Cause::Other, Reason::RequestFailed),
            (refusal(404, "", &none), Cause::MissingDefinition, Reason::RequestFailed),
            (invalid(&[("status.storedVersions[0]", "")]), Cause::DroppedStoredVersion, Reason::StoredVersions),
            (invalid(&[("a", "field is immutable")]), Cause::ImmutableFields(vec!["a".into()]), Reason::ImmutableField),
            (invalid(&[("a", "field is immutable"), ("b", "is required")]), Cause::Other, Reason::InvalidSpec),
            (refusal(500, webhook, &none), Cause::UnreachableWebhook("a.example.com".into()), Reason::RequestFailed),
            (refusal(503, "try later", &none), Cause::Other, Reason::RequestFailed),
        ];
        for (refusal, cause, reason) in cases {
            assert_eq!(refusal.cause, cause, "{refusal:?}");
            assert_eq!(refusal.explain(&ObjectId::new("", "Pod", None, "p"), "pods").reason(), reason, "{refusal:?}");
        }
    }

    #[test]
    fn a_malformed_value_is_not_quoted() {
        let message = "failed to create typed patch object (a/b; v1): .data.key: expected string, got hunter2";
        let problem = refusal(500, message, &Value::Null).explain(&ObjectId::new("", "ConfigMap", None, "c"), "");
        assert_eq!(problem.message(), "ConfigMap c was refused: .data.key: expected string; correct it in the spec");
    }

    #[test]
    fn only_listed_fields_of_listed_kinds_are_recreated() {
        let class = ObjectId::new("storage.k8s.io", "StorageClass", None, "c");
        let parameters = ("parameters", "updates to parameters are forbidden");
        assert!(invalid(&[parameters]).calls_for_recreation(&class));
        assert!(!invalid(&[parameters, ("other", "field is immutable")]).calls_for_recreation(&class));
        assert!(!invalid(&[("parameters", "is too long")]).calls_for_recreation(&class));
        assert!(!invalid(&[parameters]).calls_for_recreation(&ObjectId::new("apps", "StatefulSet", None, "c")));
    }
}
