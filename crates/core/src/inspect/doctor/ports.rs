//! `host-port-clash`: two workloads whose pods would take the same port of a node.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Check, CheckInput, Finding, Severity, kinds};
use crate::Object;
use crate::model::container::containers;
use crate::model::placement::runs_on;
use crate::model::sidecars::{self, Role};
use crate::object::items;
use crate::object::names::listing;

/// The flags with which sidecars and drivers are given a port or an address to listen on.
const FLAGS: &[&str] = &["http-endpoint", "health-port", "metrics-address", "metrics-addr", "metricsport"];
const LIVENESS_PROBE_DEFAULT: i64 = 9808;

/// By number and protocol.
type Ports<'a> = BTreeMap<(i64, &'a str), Use<'a>>;

#[derive(Clone, Copy, Default)]
pub(super) struct Use<'a> {
    /// Whether the scheduler knows of the port, and so keeps two pods that use it apart.
    declared: bool,
    address: Option<&'a str>,
}

/// Many drivers on the host's network declare no port, so with `inferred` their flags and probes count too.
pub(super) fn of(workload: &Object, inferred: bool) -> Ports<'_> {
    let mut ports = Ports::new();
    let Some(template) = workload.pod_template().filter(|_| workload.json()["spec"]["replicas"] != 0) else {
        return ports;
    };
    let on_host = template["spec"]["hostNetwork"] == true;
    if on_host && inferred {
        ports.extend(undeclared(workload).into_iter().map(|port| ((port, "TCP"), Use::default())));
    }
    for port in containers(workload).flat_map(|container| items(&container.json["ports"])) {
        let address = port["hostIP"].as_str().filter(|address| !["", "0.0.0.0", "::"].contains(address));
        let number = port[if on_host { "containerPort" } else { "hostPort" }].as_i64();
        let key = number.map(|number| (number, port["protocol"].as_str().unwrap_or("TCP")));
        ports.extend(key.map(|key| (key, Use { declared: true, address })));
    }
    ports.retain(|(number, _), _| *number > 0);
    ports
}

pub(super) fn check(input: &CheckInput) -> Vec<Finding> {
    let facts = input.facts;
    let is_subject = |object: &Object| input.workloads.iter().any(|workload| workload.id() == object.id());
    let all: Vec<(&Object, bool, Ports)> = kinds::WORKLOAD_KINDS
        .iter()
        .flat_map(|kind| facts.all(kind))
        .map(|object| (object, is_subject(object)))
        .map(|(object, subject)| (object, subject, of(object, subject || facts.is_storage(&object.id()))))
        .collect();
    let mut findings = Vec::new();
    for (index, (one, _, ours)) in all.iter().enumerate().filter(|(_, (_, subject, _))| *subject) {
        // A pair of subjects is reported once.
        for (_, (other, _, theirs)) in all.iter().enumerate().filter(|(at, (_, subject, _))| *at < index || !subject) {
            let both = ours.iter().filter_map(|(port, ours)| Some((port, ours, theirs.get(port)?)));
            for (port, ours, theirs) in both.filter(|(_, a, b)| a.address.zip(b.address).is_none_or(|(a, b)| a == b)) {
                findings.extend(clash(input, [one, other], *port, ours.declared && theirs.declared));
            }
        }
    }
    findings
}

fn clash(input: &CheckInput, pair: [&Object; 2], (port, protocol): (i64, &str), declared: bool) -> Option<Finding> {
    let nodes = &input.facts.cluster.nodes;
    let [ours, theirs] = pair.map(|workload| -> BTreeSet<&str> {
        nodes.iter().filter(|(name, node)| runs_on(workload, name, node)).map(|(name, _)| name.as_str()).collect()
    });
    let shared: Vec<&str> = ours.intersection(&theirs).copied().collect();
    // Whether it has a pod on a shared node, whatever the scheduler chooses.
    let is_bound =
        |workload: &Object, own: &BTreeSet<&str>| workload.kind() == "DaemonSet" || own.len() == shared.len();
    let has_set = pair.iter().any(|workload| workload.kind() == "DaemonSet");
    let certain =
        !shared.is_empty() && is_bound(pair[0], &ours) && is_bound(pair[1], &theirs) && (has_set || shared.len() == 1);
    let possible = if nodes.is_empty() {
        !exclude_each_other(pair) && (has_set || !declared)
    } else {
        !shared.is_empty() && !declared
    };
    if !(certain || possible) {
        return None;
    }
    let place = if certain { format!("on {}", listing(&shared)) } else { "on any node that gets both".to_owned() };
    let effect = if declared { "cannot be scheduled" } else { "cannot listen" };
    let message = format!(
        "it and {} both use the host's port {port}/{protocol}, so {place} the second pod {effect}",
        pair[1].id()
    );
    let remedy = "give one of them another port, in its flags, ports and probes, or keep them on different nodes";
    Some(Finding::new(Severity::error_if(certain), Check::HostPortClash, pair[0].id(), message, remedy))
}

fn exclude_each_other(pair: [&Object; 2]) -> bool {
    let [ours, theirs] = pair.map(|workload| &workload.json()["spec"]["template"]["spec"]["nodeSelector"]);
    ours.as_object().into_iter().flatten().any(|(key, value)| theirs.get(key).is_some_and(|other| other != value))
}

fn undeclared(workload: &Object) -> Vec<i64> {
    let mut ports = Vec::new();
    for container in containers(workload) {
        let addresses = FLAGS.iter().filter_map(|flag| container.flag(flag));
        ports.extend(addresses.filter_map(|address| address.rsplit(':').next()?.parse::<i64>().ok()));
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container.json[probe]["httpGet"]);
        let is_own =
            |probe: &&Value| probe["host"].as_str().is_none_or(|host| ["localhost", "127.0.0.1"].contains(&host));
        ports.extend(probes.into_iter().filter(is_own).filter_map(|probe| probe["port"].as_i64()));
    }
    let mut probes = sidecars::of(workload).filter(|sidecar| sidecar.role == Role::LivenessProbe);
    let by_default = probes.any(|probe| FLAGS.iter().all(|flag| probe.container.flag(flag).is_none()));
    ports.extend(by_default.then_some(LIVENESS_PROBE_DEFAULT));
    ports
}
