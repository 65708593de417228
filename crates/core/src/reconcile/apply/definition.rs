//! CRDs of an API that other programs install too, in releases older or newer than ours.
//!
//! Such a CRD names its release in an annotation. It is never downgraded, someone else's is used only if it serves the
//! version that we need, and an upgrade moves the stored objects to the new storage version.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use kube::core::Version;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::object::items;
use crate::object::keys::{CRD_GROUP, RELEASE};
use crate::object::set;
use crate::{Object, Problem, Reason};

/// Stored versions to retire.
#[derive(Debug)]
pub struct Migration {
    /// The wanted CRD, plus the stored versions that it drops, marked as not served. The server refuses a CRD that
    /// lacks a stored version.
    pub bridge: Object,
    /// The version that objects are stored in from now on.
    pub storage: String,
    /// Why the migration is unsafe. This matters only if an object of the kind exists.
    pub obstacle: Option<Problem>,
}

pub fn is_released(wanted: &Object) -> bool {
    wanted.is(CRD_GROUP, "CustomResourceDefinition") && wanted.annotation(RELEASE).is_some()
}

/// Whether applying `wanted` would be a downgrade. Other programs record no release, so the content is compared too.
pub fn is_newer(live: &Object, wanted: &Object) -> bool {
    let release = |crd: &Object| -> Vec<u32> {
        crd.annotation(RELEASE).unwrap_or_default().split('.').map_while(|part| part.parse().ok()).collect()
    };
    let age = |name: &str| Version::parse(name).generation();
    let needed = newest(wanted);
    release(live) > release(wanted)
        || age(newest(live)) > age(needed)
        || age(storage(live)) > age(storage(wanted))
        || !fields(live, needed).is_subset(&fields(wanted, needed))
}

/// A version, field or allowed value that `live` has and `wanted` lacks. Applying `wanted` would take it from resources.
pub fn first_loss(live: &Object, wanted: &Object) -> Option<String> {
    fn compare(old: &Value, new: &Value, path: &str) -> Option<String> {
        let (old, new) = (old.get("items").unwrap_or(old), new.get("items").unwrap_or(new));
        let allowed = items(&new["enum"]);
        if let Some(value) = items(&old["enum"]).iter().find(|it| !allowed.is_empty() && !allowed.contains(it)) {
            return Some(format!("the value {value} of {}", path.trim_start_matches('.')));
        }
        old["properties"].as_object()?.iter().find_map(|(name, field)| match new["properties"].get(name) {
            Some(kept) => compare(field, kept, &format!("{path}.{name}")),
            None if path.is_empty() || new["x-kubernetes-preserve-unknown-fields"] == true => None,
            None => Some(format!("the field {}.{name}", path.trim_start_matches('.'))),
        })
    }
    live.items("/spec/versions").iter().filter(|old| old["served"] == true).find_map(|old| {
        match version(wanted, old["name"].as_str()?) {
            Some(new) => compare(&old["schema"]["openAPIV3Schema"], &new["schema"]["openAPIV3Schema"], ""),
            None => Some(format!("the version {}", old["name"].as_str()?)),
        }
    })
}

/// Checks that a live CRD which is not ours to change serves the version that we need.
pub fn check_usable(live: &Object, wanted: &Object, can_adopt: bool) -> Result<(), Problem> {
    let needed = newest(wanted);
    if version(live, needed).is_some_and(|version| version["served"] == true) {
        return Ok(());
    }
    let remedy = if is_newer(live, wanted) {
        "it is from a newer release and is never downgraded, so upgrade csikeeper"
    } else if can_adopt {
        "upgrade it with the tool that installed it, or set spec.adopt to have it upgraded"
    } else {
        "upgrade it with the tool that installed it"
    };
    let message = format!("{} stores {} and does not serve {needed}; {remedy}", live.id(), storage(live));
    Err(Problem::new(Reason::StoredVersions, message))
}

/// The migration after which `live` stores objects only in the storage version of `wanted`. `None` if it does already.
pub fn migration(live: &Object, wanted: &Object) -> Option<Migration> {
    let target = storage(wanted);
    let stored = live.items("/status/storedVersions").iter().filter_map(Value::as_str);
    let stale: Vec<&str> = stored.filter(|name| *name != target).collect();
    if stale.is_empty() {
        return None;
    }
    let mut bridge = wanted.clone();
    let versions = bridge.json_mut().pointer_mut("/spec/versions")?.as_array_mut()?;
    for dropped in stale.iter().filter(|name| version(wanted, name).is_none()) {
        let mut entry = version(live, dropped)?.clone();
        set(&mut entry, "served", false.into());
        set(&mut entry, "storage", false.into());
        versions.push(entry);
    }
    let obstacle = stale.iter().find_map(|name| obstacle(live, wanted, name));
    Some(Migration { bridge, storage: target.to_owned(), obstacle })
}

/// A version in which the CRD's objects can be listed, for preference one that needs no conversion.
pub fn readable_version(crd: &Object) -> Option<&str> {
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    served.max_by_key(|version| version["storage"] == true)?["name"].as_str()
}

/// What discovery shows as `storageVersionHash` once the server writes this version.
pub fn storage_hash(api_version: &str, kind: &str) -> Value {
    json!(ByteString(Sha256::digest(format!("{api_version}/{kind}")).iter().copied().take(8).collect()))
}

/// Rewriting is safe if it drops no field, and if an object that it misses can still be read afterwards.
fn obstacle(live: &Object, wanted: &Object, stale: &str) -> Option<Problem> {
    let (name, target) = (live.name(), storage(wanted));
    let cause = if version(wanted, stale).is_none() {
        "which the new CRD does not have".to_owned()
    } else {
        let (old, new) = (fields(live, stale), fields(wanted, target));
        format!("whose field {} would be lost in {target}", old.difference(&new).next()?)
    };
    Some(Problem::new(
        Reason::StoredVersions,
        format!(
            "{}: objects are stored as {stale}, {cause}. Save them with `kubectl get {name} -A -o yaml`, set \
             deletionPolicy: Retain wherever data must outlast them, and delete them. The upgrade then goes on by \
             itself; create them again as {}",
            live.id(),
            newest(wanted)
        ),
    ))
}

fn version<'a>(crd: &'a Object, name: &str) -> Option<&'a Value> {
    crd.items("/spec/versions").iter().find(|version| version["name"] == name)
}

fn storage(crd: &Object) -> &str {
    let stored = crd.items("/spec/versions").iter().find(|version| version["storage"] == true);
    stored.and_then(|version| version["name"].as_str()).unwrap_or_default()
}

fn newest(crd: &Object) -> &str {
    let names = crd.items("/spec/versions").iter().filter_map(|version| version["name"].as_str());
    names.max_by_key(|name| Version::parse(name).generation()).unwrap_or_default()
}

/// The path of every field of a version.
fn fields(crd: &Object, name: &str) -> BTreeSet<String> {
    fn collect(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            collect(field.get("items").unwrap_or(field), &path, paths);
            paths.insert(path);
        }
    }

    let mut paths = BTreeSet::new();
    if let Some(version) = version(crd, name) {
        collect(&version["schema"]["openAPIV3Schema"], "", &mut paths);
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first version is the stored one.
    fn crd(release: Option<&str>, versions: &[(&str, &[&str])]) -> Object {
        let entry = |(index, (name, fields)): (usize, &(&str, &[&str]))| {
            let properties: Value = fields.iter().map(|field| (*field, json!({}))).collect();
            let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": properties}}}});
            json!({"name": name, "served": true, "storage": index == 0, "schema": schema})
        };
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "as.example.com", "annotations": {RELEASE: release}},
            "spec": {"versions": versions.iter().enumerate().map(entry).collect::<Value>()},
            "status": {"storedVersions": [versions[0].0]},
        });
        crd.try_into().unwrap()
    }

    fn wanted() -> Object {
        crd(Some("8.6.0"), &[("v1beta2", &["a", "b"]), ("v1", &["a", "b"]), ("v1beta1", &["a", "old"])])
    }

    #[test]
    fn a_later_release_version_storage_version_or_field_is_newer() {
        let newer = |release, versions| is_newer(&crd(release, versions), &wanted());
        assert!(newer(Some("8.10.0"), &[("v1beta2", &[])]));
        assert!(newer(None, &[("v1beta2", &[]), ("v2alpha1", &[])]));
        assert!(newer(None, &[("v1", &["a"])]));
        assert!(newer(None, &[("v1beta2", &[]), ("v1", &["a", "c"])]));
        assert!(!newer(Some("8.2.0"), &[("v1beta1", &["a", "old"]), ("v1", &["a"])]));
        assert!(!is_newer(&wanted(), &wanted()));
    }

    #[test]
    fn a_crd_that_stays_must_serve_our_newest_version() {
        assert_eq!(check_usable(&crd(None, &[("v1beta1", &[]), ("v1", &[])]), &wanted(), true), Ok(()));
        let message = |name| check_usable(&crd(None, &[(name, &[])]), &wanted(), true).unwrap_err().to_string();
        assert!(message("v1alpha1").contains("spec.adopt") && message("v2").contains("upgrade csikeeper"));
    }

    #[test]
    fn objects_are_rewritten_only_if_nothing_can_be_lost() {
        let from = |name, fields| migration(&crd(None, &[(name, fields)]), &wanted());
        assert!(from("v1beta2", &["a"]).is_none());
        assert_eq!(from("v1beta1", &["a"]).unwrap().obstacle, None);
        assert!(
            from("v1beta1", &["a", "old"]).unwrap().obstacle.unwrap().message().contains(".spec.old would be lost")
        );

        let Migration { bridge, obstacle, .. } = from("v1alpha1", &["a"]).unwrap();
        assert_eq!(obstacle.unwrap().reason(), Reason::StoredVersions);
        assert_eq!((storage(&bridge), &version(&bridge, "v1alpha1").unwrap()["served"]), ("v1beta2", &json!(false)));
    }

    #[test]
    fn the_storage_hash_is_the_one_that_kubernetes_shows() {
        assert_eq!(storage_hash("apps/v1", "Deployment"), "8aSe+NMegvE=");
    }
}
