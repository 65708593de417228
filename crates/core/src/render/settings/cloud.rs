//! The cloud provider, its volume plugin and its configuration, from OpenShift's Infrastructure and FeatureGate.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::pod::Files;
use super::{MAX_FILE_BYTES, config_map, openshift};
use crate::api::CloudConfig;
use crate::model::workload;
use crate::object::items;
use crate::render::observer::{Facts, ObservedConfig, Observer};
use crate::{Input, Object, Problem};

pub(crate) const PATH: &str = "cloud";
const FILES: &str = "private.cloud";

const GATE: &str = "ExternalCloudProvider";
const FEATURE_SETS: [&str; 7] =
    ["", "Default", "CustomNoUpgrade", "DevPreviewNoUpgrade", "LatencySensitive", "OKD", "TechPreviewNoUpgrade"];
/// The platforms that had a provider inside Kubernetes, and its name.
const PROVIDERS: [(&str, &str); 5] =
    [("AWS", "aws"), ("Azure", "azure"), ("GCP", "gce"), ("OpenStack", "openstack"), ("VSphere", "vsphere")];
const ONLY_EXTERNAL: [&str; 5] = ["AlibabaCloud", "IBMCloud", "KubeVirt", "Nutanix", "PowerVS"];
/// Where OpenShift's kube-controller-manager finds the configuration.
const FOLDER: &str = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cloud {
    platform: String,
    external: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    extended_arguments: BTreeMap<String, Vec<String>>,
}

impl Cloud {
    pub(crate) fn arguments(&self) -> Vec<String> {
        let external = self.external.then(|| "--cloud-provider=external".to_owned());
        let each =
            self.extended_arguments.iter().flat_map(|(flag, all)| all.iter().map(move |x| format!("--{flag}={x}")));
        external.into_iter().chain(each).collect()
    }
}

pub(super) fn observer() -> Observer {
    Observer::with_paths(PATH, [PATH, FILES], |facts, _| observe(facts).into())
        .reads(openshift("Infrastructure"))
        .reads(openshift("FeatureGate"))
        .follows(|facts| provider(infrastructure(facts)?).map(|_| managed_config()))
        .follows(|facts| Some(source(facts, infrastructure(facts)?).ok()??.0))
}

pub(super) fn apply(
    objects: &mut Vec<Object>,
    prefix: &str,
    wanted: &CloudConfig,
    observed: &ObservedConfig,
) -> Result<(), Problem> {
    // These are checked on every cluster, so that a slip shows before the driver reaches one with a cloud.
    if !wanted.mount_path.starts_with('/') || wanted.mount_path.trim_matches('/').is_empty() {
        return Err(Problem::invalid("cloudConfig.mountPath must be an absolute path below /, such as /etc/cloud"));
    }
    let containers = objects.iter().filter_map(Object::pod_template).flat_map(workload::containers);
    let known: BTreeSet<&str> = containers.filter_map(|container| container["name"].as_str()).collect();
    if let Some(name) = wanted.containers.iter().find(|name| !known.contains(name.as_str())) {
        return Err(Problem::invalid(format!(
            "cloudConfig.containers: no workload has a container {name:?}; the containers are {}",
            Vec::from_iter(known).join(", ")
        )));
    }
    let data = observed.at(FILES);
    if data.is_null() {
        return Ok(());
    }
    let files = Files {
        config_map: format!("{prefix}-cloud-config"),
        volume: "csikeeper-cloud-config",
        mount_path: &wanted.mount_path,
        data: data.clone(),
    };
    files.mount(objects, |template| {
        if wanted.containers.is_empty() {
            return workload::main_container(template).map(|main| main["name"].clone()).into_iter().collect();
        }
        let names = workload::containers(template).map(|container| container["name"].clone());
        names.filter(|name| wanted.containers.iter().any(|wanted| name == wanted)).collect()
    })
}

fn observe(facts: &Facts) -> Result<Option<[Value; 2]>, String> {
    if !facts.serves(&openshift("Infrastructure"))? {
        return Ok(None);
    }
    let required = |input: Input| facts.get(&input)?.ok_or_else(|| format!("{input} does not exist; restore it"));
    let infrastructure = required(openshift("Infrastructure"))?;
    let gate = gate(required(openshift("FeatureGate"))?)?;
    let provider = provider(infrastructure);
    let external = match gate {
        // The gate moves a provider out of Kubernetes, and cannot give one to a platform that has none.
        Some(enabled) => enabled && (provider.is_some() || is_external_today(infrastructure)?),
        None => is_external_today(infrastructure)?,
    };
    let mut cloud = Cloud { platform: platform(infrastructure).into(), external, extended_arguments: BTreeMap::new() };
    let mut files = Value::Null;
    if let Some(provider) = provider {
        let flag = if external { "external-cloud-volume-plugin" } else { "cloud-provider" };
        cloud.extended_arguments.insert(flag.into(), vec![provider.into()]);
    }
    if let Some((input, key)) = source(facts, infrastructure)? {
        files = required(input.clone())?.json()["data"].clone();
        if !files[key].is_string() {
            return Err(format!("{input} has no key {key:?}; add it, or correct Infrastructure's spec.cloudConfig"));
        }
        if files.to_string().len() > MAX_FILE_BYTES {
            return Err(format!("{input} is larger than 400 KiB, and cannot be copied; remove what is not needed"));
        }
        cloud.extended_arguments.insert("cloud-config".into(), vec![format!("{FOLDER}/{key}")]);
    }
    Ok((external || provider.is_some()).then(|| [json!(cloud), files]))
}

fn infrastructure(facts: &Facts) -> Option<&Object> {
    facts.get(&openshift("Infrastructure")).ok().flatten()
}

fn platform(infrastructure: &Object) -> &str {
    let current = infrastructure.text("/status/platformStatus/type").filter(|name| !name.is_empty());
    current.or(infrastructure.text("/status/platform")).unwrap_or_default()
}

fn provider(infrastructure: &Object) -> Option<&'static str> {
    PROVIDERS.iter().find(|(name, _)| *name == platform(infrastructure)).map(|(_, provider)| *provider)
}

fn is_external_today(infrastructure: &Object) -> Result<bool, String> {
    let status = &infrastructure.json()["status"]["platformStatus"];
    if status.is_null() {
        return Err("Infrastructure cluster has no status.platformStatus; wait for OpenShift to fill it in".into());
    }
    Ok(match platform(infrastructure) {
        "External" => status["external"]["cloudControllerManager"]["state"] == "External",
        name => provider(infrastructure).is_some() || ONLY_EXTERNAL.contains(&name),
    })
}

/// Whether the gate is enabled; `None` if it is not listed.
fn gate(gates: &Object) -> Result<Option<bool>, String> {
    let set = gates.text("/spec/featureSet").unwrap_or_default();
    if !FEATURE_SETS.contains(&set) {
        return Err(format!("FeatureGate cluster has the unknown spec.featureSet {set:?}; upgrade the operator"));
    }
    let verdict = |lists: &Value| {
        let has = |list: &str| items(&lists[list]).iter().any(|gate| gate == GATE || gate["name"] == GATE);
        if has("disabled") { Some(false) } else { has("enabled").then_some(true) }
    };
    if let Some(custom) = verdict(&gates.json()["spec"]["customNoUpgrade"]).filter(|_| set == "CustomNoUpgrade") {
        return Ok(Some(custom));
    }
    // There is one entry for each version of OpenShift, so there are two during an upgrade.
    let mut verdicts: BTreeSet<bool> = gates.items("/status/featureGates").iter().filter_map(verdict).collect();
    if verdicts.len() > 1 {
        return Err(format!("the versions in FeatureGate cluster disagree on {GATE}; let the upgrade finish"));
    }
    Ok(verdicts.pop_first())
}

fn managed_config() -> Input {
    config_map("openshift-config-managed", "kube-cloud-config")
}

/// The ConfigMap that holds the configuration, and its key.
fn source<'a>(facts: &Facts, infrastructure: &'a Object) -> Result<Option<(Input, &'a str)>, String> {
    if provider(infrastructure).is_none() {
        return Ok(None);
    }
    if facts.get(&managed_config())?.is_some() {
        return Ok(Some((managed_config(), "cloud.conf")));
    }
    let name = infrastructure.text("/spec/cloudConfig/name").filter(|name| !name.is_empty());
    let key = infrastructure.text("/spec/cloudConfig/key").unwrap_or_default();
    Ok(name.map(|name| (config_map("openshift-config", name), key)))
}
