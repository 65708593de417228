//! Chooses `spec.namespace`, and gives it to what names none.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{ImportError, listing};
use crate::Object;
use crate::object::keys::RBAC_GROUP;
use crate::object::{scope, set};

/// The driver's namespace: `asked`, else the only one that `objects` name.
pub(super) fn settle(
    objects: &mut [Object],
    asked: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<String, ImportError> {
    let named = named(objects);
    let namespace = match (asked, named.first()) {
        (Some(asked), _) => asked,
        (None, Some(only)) if named.len() == 1 => only,
        (None, Some(_)) => return Err(ImportError::SeveralNamespaces(listing(&named))),
        (None, None) => return Err(ImportError::NoNamespace),
    };
    if !crate::object::names::is_label(namespace) {
        return Err(ImportError::BadNamespace(namespace.to_owned()));
    }
    if !named.is_empty() && !named.contains(namespace) {
        notes.push(format!(
            "objects that name a namespace ({}) stay there, and only the others go to {namespace}; \
             to move the driver, set the namespace with helm or kustomize before importing",
            listing(&named)
        ));
    }
    let homeless: HashSet<String> = accounts(objects)
        .filter(|account| account.namespace().is_none())
        .map(|account| account.name().into())
        .collect();
    scope::assign_namespace(objects, namespace);
    follow_accounts(objects, &homeless, namespace, notes);
    Ok(namespace.to_owned())
}

/// The namespaces that objects are in. Subjects do not count: they may be anyone's, or placeholders.
pub(super) fn named(objects: &[Object]) -> BTreeSet<String> {
    let crds: Vec<Object> = objects.iter().filter(|o| o.kind() == "CustomResourceDefinition").cloned().collect();
    let namespaced = objects.iter().filter(|object| !scope::is_cluster_scoped(object, &crds));
    namespaced.filter_map(Object::namespace).map(String::from).collect()
}

/// A kustomize base gives its ServiceAccounts no namespace and their subjects a placeholder, usually `default`, and
/// counts on kustomize to rewrite both. Left alone, the driver would have no rights, and a stranger's account would.
fn follow_accounts(objects: &mut [Object], homeless: &HashSet<String>, namespace: &str, notes: &mut Vec<String>) {
    let shipped: HashSet<(String, String)> = accounts(objects)
        .map(|account| (account.namespace().unwrap_or_default().into(), account.name().into()))
        .collect();
    for binding in objects.iter_mut().filter(|object| object.group() == RBAC_GROUP) {
        let id = binding.id();
        let subjects = binding.json_mut().get_mut("subjects").and_then(Value::as_array_mut);
        for subject in subjects.into_iter().flatten().filter(|subject| subject["kind"] == "ServiceAccount") {
            let [said, name] =
                ["namespace", "name"].map(|field| subject[field].as_str().unwrap_or_default().to_owned());
            if homeless.contains(&name) && !shipped.contains(&(said.clone(), name.clone())) {
                set(subject, "namespace", namespace.into());
                notes.push(format!(
                    "changed {id}: its subject {said}/{name} is now {namespace}/{name}, where that ServiceAccount goes"
                ));
            }
        }
    }
}

fn accounts(objects: &[Object]) -> impl Iterator<Item = &Object> {
    objects.iter().filter(|object| object.is("", "ServiceAccount"))
}
