//! `pods-failing` and `not-registered`. A CSINode can still list a plugin that was killed, so a node counts as working
//! only if neither check finds a fault.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, CheckInput, ClusterFacts, Driver, Finding, Severity, kinds};
use crate::model::kind;
use crate::model::live_workload::WorkloadView;
use crate::model::placement::runs_on;
use crate::model::pod::{PodView, Verdict};
use crate::object::names::listing;
use crate::object::{Clock, redact};
use crate::{Object, ObjectId};

/// A workload with its pods.
struct Running<'a> {
    facts: &'a ClusterFacts,
    clock: &'a Clock,
    object: &'a Object,
    view: WorkloadView,
    pods: &'a [PodView],
}

pub(super) fn check(input: &CheckInput, drivers: &[Driver], clock: &Clock) -> Vec<Finding> {
    let facts = input.facts;
    let sees_nodes = facts.knows(&[kind::NODE, kind::CSI_NODE]);
    let mut findings = Vec::new();
    for object in &input.workloads {
        let (id, Some(view)) = (object.id(), WorkloadView::of(object.json())) else { continue };
        let running = Running { facts, clock, object, view, pods: facts.pods.get(&id).map_or(&[], Vec::as_slice) };
        findings.extend(running.cannot_create().into_iter().chain(running.failing()));
        let own = drivers.iter().filter(|driver| driver.node_plugins.contains(&id));
        let own: Vec<&str> = own.map(|driver| driver.name.as_str()).collect();
        if sees_nodes && !own.is_empty() {
            findings.extend(running.unregistered(&own));
        }
    }
    if sees_nodes && facts.knows(kinds::WORKLOAD_KINDS) {
        findings.extend(drivers.iter().filter(|driver| !driver.is_gone(facts)).filter_map(|one| unserved(facts, one)));
    }
    findings
}

impl Running<'_> {
    /// Why the workload's pods cannot be created. Events outlast their cause, so they count only while pods are
    /// missing.
    fn cannot_create(&self) -> Option<Finding> {
        let lacks_pods =
            self.facts.knows(&[kind::POD]) && usize::try_from(self.view.desired).ok() > Some(self.pods.len());
        // A DaemonSet whose pods are all refused never gets a status.
        let event = self.warning(&self.view.uid).filter(|_| lacks_pods || !self.view.observed);
        let cause = self.view.cannot_create.as_deref().or(event)?;
        let message = format!("its pods cannot be created: {}", redact::text(cause));
        Some(Finding::new(Severity::Error, Check::PodsFailing, self.object.id(), message, describe(&self.object.id())))
    }

    fn failing(&self) -> Option<Finding> {
        let on_live_node = |pod: &&PodView| {
            pod.deadline.is_none()
                && pod
                    .node
                    .as_ref()
                    .and_then(|name| self.facts.cluster.nodes.get(name))
                    .is_none_or(|node| node.up && !(node.is_virtual && self.object.kind() == "DaemonSet"))
        };
        let fault = |pod| match PodView::verdict(pod, self.clock) {
            Verdict::Failing(_, detail) => Some((pod, detail)),
            Verdict::Working | Verdict::Starting => None,
        };
        let faults: Vec<(&PodView, String)> = self.pods.iter().filter(on_live_node).filter_map(fault).collect();
        let (pod, detail) = faults.first()?;
        let node = pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let event = self.warning(&pod.uid).filter(|_| pod.is_stuck(self.clock));
        let detail = redact::text(&event.map_or_else(|| detail.clone(), |event| format!("{detail}: {event}")));
        let message = format!("{} of {} pods fail; {}{node} {detail}", faults.len(), self.pods.len(), pod.name);
        // A controller needs only one pod that works.
        let has_spare =
            self.object.kind() != "DaemonSet" && self.view.has_ready_pods() && faults.len() < self.pods.len();
        let remedy = describe(&kind::POD.id(self.object.namespace(), &pod.name));
        Some(Finding::new(Severity::error_if(!has_spare), Check::PodsFailing, self.object.id(), message, remedy))
    }

    /// Reports the nodes where this node plugin should run and none of `drivers` is registered.
    fn unregistered(&self, drivers: &[&str]) -> Vec<Finding> {
        let mut by_node: BTreeMap<&str, Vec<&PodView>> = BTreeMap::new();
        for pod in self.pods {
            by_node.entry(pod.node.as_deref().unwrap_or_default()).or_default().push(pod);
        }
        let mut causes: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
        for (name, node) in self.facts.cluster.nodes.iter() {
            let pods = by_node.get(name.as_str()).map_or(&[][..], Vec::as_slice);
            let is_due = !pods.is_empty() || (self.object.kind() == "DaemonSet" && runs_on(self.object, name, node));
            let is_joining = node.is_joining(&self.view, self.clock);
            let is_replaced = pods.iter().any(|pod| pod.deadline.is_some() && pod.lingers(self.clock));
            if !is_due
                || node.is_virtual
                || !node.up
                || is_joining
                || is_replaced
                || is_registered(self.facts, name, drivers)
            {
                continue;
            }
            let cause = match pods.first().map(|pod| pod.verdict(self.clock)) {
                Some(Verdict::Starting) => continue,
                Some(Verdict::Working) => (
                    ", though its pod there is ready",
                    "see the registrar's log, and that its --kubelet-registration-path and the plugins_registry volume \
                     are in the kubelet's own directory",
                ),
                Some(Verdict::Failing(..)) => (", where its pod fails", "mend the pod"),
                None if self.facts.knows(&[kind::POD]) => (", where it has no pod", "see the workload's events"),
                None => ("", "see its pods there"),
            };
            causes.entry(cause).or_default().push(name);
        }
        let finding = |((cause, remedy), nodes): ((&str, &str), Vec<&str>)| {
            let message = format!("{} is not registered on {}{cause}", drivers.join(" or "), listing(&nodes));
            Finding::new(Severity::Error, Check::NotRegistered, self.object.id(), message, remedy)
        };
        causes.into_iter().map(finding).collect()
    }

    fn warning(&self, uid: &str) -> Option<&str> {
        self.facts.warnings.get(uid).map(|(_, warning)| warning.message.as_str())
    }
}

/// Reports the nodes where a pod needs the driver and no node plugin is meant to run. Without such a pod, leaving a
/// node out is no fault.
fn unserved(facts: &ClusterFacts, driver: &Driver) -> Option<Finding> {
    let name = &driver.name;
    let mounts = facts.graph.mounts_seen(name);
    let sets = driver.node_plugins.iter().filter(|id| kind::DAEMON_SET.is_of(id)).filter_map(|id| facts.get(id));
    let sets: Vec<&Object> = sets.collect();
    let pods = driver.node_plugins.iter().filter_map(|id| facts.pods.get(id)).flatten();
    let with_pod: BTreeSet<&str> = pods.filter_map(|pod| pod.node.as_deref()).collect();
    let is_left_out = |node: &str| {
        let view = facts.cluster.nodes.get(node).filter(|view| view.up && !view.is_virtual);
        !(with_pod.contains(node) || is_registered(facts, node, &[name]))
            && view.is_some_and(|view| !sets.iter().any(|set| runs_on(set, node, view)))
    };
    let (nodes, pods): (Vec<&str>, Vec<Vec<&str>>) =
        mounts.pods_by_node().into_iter().filter(|(node, _)| is_left_out(node)).unzip();
    let object = driver.node_plugins.first().cloned().unwrap_or_else(|| kind::CSI_DRIVER.id(None, name));
    (!nodes.is_empty()).then(|| {
        let (nodes, pods) = (listing(&nodes), listing(&pods.concat()));
        let message =
            format!("{name} is not registered on {nodes}, where no node plugin runs and these pods need it: {pods}");
        let remedy = "widen the node plugin's nodeSelector, affinity or tolerations, or move the pods";
        Finding::new(Severity::Error, Check::NotRegistered, object, message, remedy)
    })
}

fn is_registered(facts: &ClusterFacts, node: &str, drivers: &[&str]) -> bool {
    facts.cluster.registrations.get(node).is_some_and(|on| drivers.iter().any(|driver| on.has(driver)))
}

fn describe(id: &ObjectId) -> String {
    let namespace = id.namespace.as_deref().unwrap_or_default();
    format!("see `kubectl -n {namespace} describe {} {}`", id.kind.to_lowercase(), id.name)
}
