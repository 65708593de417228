//! What roles and bindings grant to a ServiceAccount.

mod needs;

use std::collections::BTreeSet;

use serde_json::Value;
use serde_json::json;

pub(crate) use self::needs::{Need, needs};
use super::kind;
use super::selector::selects_labels;
use crate::object::items;
use crate::object::keys::RBAC_GROUP;
use crate::{Object, ObjectId};

/// A rule, and the namespace that it is limited to.
pub(crate) type Grant<'a> = (&'a Value, Option<&'a str>);

/// What is kept of anyone's RoleBinding or ClusterRoleBinding.
#[derive(Debug, PartialEq, Eq)]
pub struct Binding(pub(crate) Object);

impl Binding {
    pub fn of(binding: &Value) -> Option<Self> {
        let metadata = json!({"name": binding["metadata"]["name"], "namespace": binding["metadata"]["namespace"]});
        let kept = ["apiVersion", "kind", "roleRef", "subjects"].map(|field| (field, binding[field].clone()));
        kept.into_iter().chain([("metadata", metadata)]).collect::<Value>().try_into().ok().map(Self)
    }
}

pub(crate) fn is_binding(id: &ObjectId) -> bool {
    id.group == RBAC_GROUP && id.kind.ends_with("Binding")
}

/// The ServiceAccounts among a binding's subjects.
pub(crate) fn accounts(binding: &Value) -> impl Iterator<Item = ObjectId> {
    let subjects = items(&binding["subjects"]).iter().filter(|subject| subject["kind"] == "ServiceAccount");
    subjects.filter_map(|subject| Some(kind::SERVICE_ACCOUNT.id(home_of(subject, binding), subject["name"].as_str()?)))
}

/// Whether a binding applies to an account, by name or through a group.
pub(crate) fn binds(binding: &Object, account: &ObjectId) -> bool {
    let home = account.namespace.as_deref().unwrap_or_default();
    items(&binding.json()["subjects"]).iter().any(|subject| {
        let name = subject["name"].as_str().unwrap_or_default();
        match subject["kind"].as_str() {
            Some("ServiceAccount") => {
                name == account.name && home_of(subject, binding.json()) == account.namespace.as_deref()
            }
            Some("User") => {
                name.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':'))
                    == Some((home, &account.name))
            }
            Some("Group") => {
                ["system:authenticated", "system:serviceaccounts"].contains(&name)
                    || name.strip_prefix("system:serviceaccounts:") == Some(home)
            }
            _ => false,
        }
    })
}

fn home_of<'a>(subject: &'a Value, binding: &'a Value) -> Option<&'a str> {
    subject["namespace"].as_str().filter(|it| !it.is_empty()).or_else(|| binding["metadata"]["namespace"].as_str())
}

/// What the bindings and roles among `objects` grant to an account.
pub(crate) fn grants<'a>(objects: &[&'a Object], account: &ObjectId) -> Vec<Grant<'a>> {
    let mut grants = Vec::new();
    for binding in objects.iter().filter(|object| binds(object, account)) {
        let id = role_of(binding);
        let role = objects.iter().find(|object| object.name() == id.name && object.id() == id);
        grants.extend(role.into_iter().flat_map(|role| rules(objects, role)).map(|rule| (rule, binding.namespace())));
    }
    grants
}

pub(crate) fn role_of(binding: &Object) -> ObjectId {
    let name = binding.text("/roleRef/name").unwrap_or_default();
    match binding.text("/roleRef/kind") {
        Some("Role") => kind::ROLE.id(binding.namespace(), name),
        _ => kind::CLUSTER_ROLE.id(None, name),
    }
}

/// A role's rules, with those that the server would aggregate into it.
fn rules<'a>(objects: &[&'a Object], role: &'a Object) -> Vec<&'a Value> {
    let (mut rules, mut queue, mut seen) = (Vec::new(), vec![role], BTreeSet::from([role.name()]));
    while let Some(role) = queue.pop() {
        rules.extend(role.items("/rules"));
        for selector in role.items("/aggregationRule/clusterRoleSelectors") {
            let roles = objects.iter().copied().filter(|object| object.kind() == "ClusterRole");
            let parts = roles.filter(|part| selects_labels(selector, |key| part.label(key)));
            queue.extend(parts.filter(|part| seen.insert(part.name())));
        }
    }
    rules
}
