//! `missing-service-account`, `missing-secret` and `missing-config-map`.

use std::collections::BTreeSet;

use super::{Check, CheckInput, ClusterFacts, Finding, Severity};
use crate::model::content::{self, Reference};
use crate::model::kind;
use crate::model::workload::account_of;
use crate::object::{items, names};
use crate::{Object, ObjectId};

/// What these workloads and classes refer to.
pub(super) fn needs<'a>(
    workloads: impl Iterator<Item = &'a Object>,
    classes: impl IntoIterator<Item = &'a Object>,
) -> Vec<ObjectId> {
    let mut ids: BTreeSet<ObjectId> = classes.into_iter().flat_map(class_secrets).collect();
    for workload in workloads {
        ids.extend(workload.namespace().map(|name| kind::NAMESPACE.id(None, name)));
        ids.extend(content::references(workload).into_iter().map(|reference| reference.id));
        ids.extend(pull_secrets(workload).chain([account_of(workload)]));
    }
    ids.into_iter().collect()
}

pub(super) fn check(input: &CheckInput) -> Vec<Finding> {
    let mut findings = Vec::new();
    for workload in &input.workloads {
        let account = account_of(workload);
        // Every namespace gets its default account, also one that is yet to be made.
        if input.facts.lacks(&account) && account.name != "default" {
            let message = format!("its pods run as {account}, which does not exist, so none can be created");
            let remedy = "add the account to the driver's manifests, or correct serviceAccountName";
            findings.push(Finding::new(Severity::Error, Check::MissingServiceAccount, workload.id(), message, remedy));
        }
        findings.extend(content::references(workload).iter().filter_map(|to| lack(input, workload, to)));
        for secret in pull_secrets(workload).filter(|secret| input.facts.lacks(secret)) {
            let message = format!("it pulls images with {secret}, which does not exist");
            let remedy = "create it, or take it out of imagePullSecrets";
            findings.push(Finding::new(Severity::Warning, Check::MissingSecret, workload.id(), message, remedy));
        }
    }
    findings
}

pub(super) fn of_classes<'a>(facts: &ClusterFacts, classes: impl IntoIterator<Item = &'a Object>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for class in classes {
        for secret in class_secrets(class).into_iter().filter(|secret| facts.lacks(secret)) {
            let message = format!("its parameters name {secret}, which does not exist, so using the class fails");
            findings.push(Finding::new(
                Severity::Warning,
                Check::MissingSecret,
                class.id(),
                message,
                "create the Secret",
            ));
        }
    }
    findings
}

fn lack(input: &CheckInput, workload: &Object, reference: &Reference) -> Option<Finding> {
    let id = &reference.id;
    let (what, remedy) = if input.facts.lacks(id) {
        reference.required.then(|| (format!("{id}, which does not exist"), format!("create the {}", id.kind)))?
    } else {
        let keys = input.facts.contents.get(id)?.keys.as_ref()?;
        let missing: Vec<&str> = reference.required_keys.difference(keys).map(String::as_str).collect();
        let what = format!("the key {} of {id}, which has no such key", missing.join(" and "));
        (!missing.is_empty()).then(|| (what, format!("add it to the {}", id.kind)))?
    };
    let check = if kind::SECRET.is_of(id) { Check::MissingSecret } else { Check::MissingConfigMap };
    Some(Finding::new(input.broken(), check, workload.id(), format!("its pods cannot start without {what}"), remedy))
}

fn pull_secrets(workload: &Object) -> impl Iterator<Item = ObjectId> {
    let entries = workload.pod_template().into_iter().flat_map(|template| items(&template["spec"]["imagePullSecrets"]));
    let names = entries.filter_map(|entry| entry["name"].as_str()).filter(|name| !name.is_empty());
    names.map(|name| kind::SECRET.id(workload.namespace(), name))
}

/// The Secrets that a class names, except through templates such as `${pvc.name}`.
fn class_secrets(class: &Object) -> Vec<ObjectId> {
    let parameters = &class.json()["parameters"];
    let secret = |(key, name): (&String, &serde_json::Value)| {
        key.strip_prefix("csi.storage.k8s.io/")?.strip_suffix("secret-name")?;
        let (name, namespace) = (name.as_str()?, parameters[format!("{key}space")].as_str()?);
        (names::is_subdomain(name) && names::is_subdomain(namespace)).then(|| kind::SECRET.id(Some(namespace), name))
    };
    parameters.as_object().into_iter().flatten().filter_map(secret).collect()
}
