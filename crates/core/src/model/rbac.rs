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
    subjects.filter_map(|subject| {
        let namespace = subject["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = namespace.or(binding["metadata"]["namespace"].as_str());
        Some(kind::SERVICE_ACCOUNT.id(namespace, subject["name"].as_str()?))
    })
}

/// Whether a binding applies to an account, by name or through a group.
pub(crate) fn binds(binding: &Object, account: &ObjectId) -> bool {
    if !binding.json()["subjects"].is_array() {
        return false;
    }
    let home = account.namespace.as_deref().unwrap_or_default();
    let user = format!("system:serviceaccount:{home}:{}", account.name);
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{home}")];
    let is_it = |subject: &Value| match (subject["kind"].as_str(), subject["name"].as_str()) {
        (Some("User"), Some(name)) => name == user,
        (Some("Group"), Some(name)) => groups.contains(&name),
        _ => false,
    };
    accounts(binding.json()).any(|subject| subject == *account) || binding.items("/subjects").iter().any(is_it)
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
