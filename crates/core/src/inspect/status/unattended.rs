//! Checking a status against the workloads, when no operator may be there to keep it true.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::{Overview, Plan};
use crate::model::live_workload::WorkloadView;
use crate::model::node::{NodeSet, Registrations};
use crate::model::ownership::Ownership;
use crate::model::pod::PodView;
use crate::model::{health, kind, workload};
use crate::object::Clock;
use crate::{Object, ObjectId};

const NO_OPERATOR: &str = "NoOperator";

/// The managed workloads of a cluster, with their pods and the nodes.
#[derive(Debug, Default)]
pub struct LiveWorkloads {
    workloads: Vec<Object>,
    pods: BTreeMap<ObjectId, Vec<Arc<PodView>>>,
    nodes: NodeSet,
}

impl LiveWorkloads {
    /// Takes a workload, a pod, a Node or a CSINode.
    pub fn add(&mut self, object: Object) {
        match object.kind() {
            "Node" => self.nodes.add_node(object.name().into(), object.json()),
            "CSINode" => self.nodes.add_registrations(object.name().into(), Registrations::of(object.json())),
            "Pod" => {
                let Some(pod) = PodView::of(object.json()) else { return };
                let (kind, name) = pod.workload.split_once('/').unwrap_or_default();
                self.pods.entry(ObjectId::new("apps", kind, object.namespace(), name)).or_default().push(Arc::new(pod));
            }
            _ => self.workloads.push(object),
        }
    }

    /// The namespaces whose pods are needed.
    pub fn namespaces(&self) -> BTreeSet<String> {
        self.workloads.iter().filter_map(Object::namespace).map(Into::into).collect()
    }

    /// Makes a resource that says it is Ready not so, if its workloads show otherwise.
    pub fn verify(&self, resource: &mut Overview, clock: &Clock) {
        let faults = if resource.has_workloads_to_verify() { self.faults(resource, clock) } else { Vec::new() };
        if !faults.is_empty() {
            resource.overrule(Some(false), &faults.join("\n"));
        }
    }

    fn faults(&self, resource: &Overview, clock: &Clock) -> Vec<String> {
        let own: Vec<&Object> =
            self.workloads.iter().filter(|it| resource.owner.claim(it, None) == Ownership::Ours).collect();
        let listed = resource.inventory.iter().filter(|id| workload::is_workload_id(id));
        let gone = listed.filter(|id| own.iter().all(|live| live.id() != **id));
        let mut faults: Vec<String> = gone.map(|id| format!("{id} does not exist")).collect();

        let drivers = resource.inventory.iter().filter(|id| kind::CSI_DRIVER.is_of(id)).filter_map(|id| {
            json!({"apiVersion": kind::CSI_DRIVER.api_version, "kind": id.kind, "metadata": {"name": id.name}})
                .try_into()
                .ok()
        });
        let drivers: Vec<Object> = drivers.collect();
        let mut all = Vec::new();
        for subject in health::subjects(&resource.name, &[&own[..], &Vec::from_iter(&drivers)].concat(), &self.nodes) {
            let view = own.iter().find(|live| live.id() == subject.id).and_then(|live| WorkloadView::of(live.json()));
            let pods = self.pods.get(&subject.id).map_or(&[][..], Vec::as_slice);
            let health = health::assess(&subject, view.as_ref(), pods, &[], &self.nodes, clock);
            faults.extend(
                health.fault.as_ref().or(health.pending.as_ref()).filter(|_| !health.working).map(ToString::to_string),
            );
            all.push(health);
        }
        let running = own.iter().filter_map(|live| WorkloadView::of(live.json())).filter(|view| view.desired > 0);
        let provided: Vec<_> = running.flat_map(|view| view.provider.services).collect();
        let idle = own.iter().filter(|live| live.json()["spec"]["replicas"] == 0);
        faults
            .extend(idle.filter_map(|live| health::no_controller(live, &provided)).map(|problem| problem.to_string()));
        if faults.is_empty() && !resource.drivers.is_empty() {
            faults.extend(health::no_nodes(&resource.name, &all, &self.nodes).map(|problem| problem.to_string()));
        }
        faults
    }
}

impl Overview {
    /// Whether it says that it is Ready, and that rests on workloads.
    pub fn has_workloads_to_verify(&self) -> bool {
        self.ready == Some(true) && self.kind != kind::STORAGE_CONFIG.name
    }

    /// For a resource whose status nobody keeps, and whose workloads cannot be read.
    pub fn doubt(&mut self, cause: &str) {
        if self.has_workloads_to_verify() {
            self.overrule(None, &format!("its workloads cannot be read: {cause}"));
        }
    }

    fn overrule(&mut self, ready: Option<bool>, finding: &str) {
        self.message = format!("its status says Ready, but no operator seems to be keeping that true\n{finding}");
        (self.ready, self.reason, self.plan) = (ready, NO_OPERATOR.into(), Plan::Stalled);
        // These were true once.
        (self.phase, self.nodes, self.conditions, self.components) = Default::default();
    }
}
