//! Whether a workload has rolled out, and for a node plugin, whether the driver is registered on its nodes.

use std::sync::Arc;

use crate::api::{NodeProblem, Nodes};
use crate::model::event::WarningView;
use crate::model::live_workload::WorkloadView;
use crate::model::node::{NodeSet, NodeView};
use crate::model::pod::{PodView, Verdict};
use crate::model::provider::{Provider, Service};
use crate::model::topology::DriverTopology;
use crate::model::workload::{is_node_plugin, is_plugin_daemon_set};
use crate::object::Clock;
use crate::object::keys::OBJECTS;
use crate::{Object, ObjectId, Problem, Reason};

const NODE_DOWN: &str = "NodeDown";
const NODE_JOINING: &str = "NodeJoining";

/// A workload to report on.
#[derive(Clone, Debug)]
pub struct Subject {
    pub id: ObjectId,
    pub component: String,
    /// For a node plugin, the drivers that it may register. One of them must be on each of its nodes.
    pub drivers: Vec<String>,
    /// Whether it is a node plugin, or a DaemonSet that serves the mounts of one.
    pub is_on_nodes: bool,
}

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "independent facts about one workload")]
pub struct Health {
    pub(crate) id: ObjectId,
    pub component: String,
    /// `None` until the workload's controller has reported.
    pub available: Option<bool>,
    /// What it waits for, until it has rolled out.
    pub pending: Option<Problem>,
    /// Whether every pod has the current template, working or not.
    pub updated: bool,
    /// Whether every pod works, current or not.
    pub working: bool,
    pub fault: Option<Problem>,
    pub version: Option<String>,
    /// For a node plugin, or a DaemonSet that serves the mounts of one.
    pub nodes: Option<Nodes>,
    pub registers: bool,
    /// Whether events might explain more.
    pub wants_warnings: bool,
}

impl Subject {
    pub(crate) fn registration(&self, node: &str, cluster: &NodeSet) -> Verdict {
        let drivers = &self.drivers;
        let registered = cluster.registrations.get(node).is_some_and(|on| drivers.iter().any(|d| on.has(d)));
        if drivers.is_empty() || registered {
            return Verdict::Working;
        }
        let detail = format!("is ready, but the kubelet has not registered {}", drivers.join(" or "));
        Verdict::Failing(Reason::NotRegistered, detail)
    }
}

impl Health {
    /// Whether it is a node plugin that works wherever it should, but for nodes that are `excused`.
    pub fn fails_only_on(&self, excused: impl Fn(&str) -> bool) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| {
            let spared = nodes.problems.iter().filter(|node| is_excused(node) || excused(&node.name));
            nodes.registered > 0 && nodes.registered + count(spared.count()) >= nodes.desired
        }) && self.fault.as_ref().is_some_and(|fault| fault.reason() != Reason::MissingReference)
    }

    /// Marks a workload as lacking something that its pods need. That explains any other fault.
    pub fn lack(&mut self, problem: Problem) {
        self.pending.get_or_insert_with(|| problem.clone());
        self.fault = Some(problem);
    }

    /// Says what a node plugin's rollout waits for. A pause is about the pods that are left, and idle nodes and windows
    /// matter only while all pods work. `is_behind` says that the DaemonSet itself has not been updated.
    pub fn hold(&mut self, why: &Problem, is_behind: bool) {
        let applies = match why.reason() {
            Reason::WaitingForIdleNodes => self.working && !self.updated,
            Reason::WaitingForWindow => self.working && (is_behind || !self.updated),
            Reason::RolloutPaused => is_behind || !self.updated,
            _ => true,
        };
        if self.nodes.is_some() && applies {
            self.pending = Some(why.clone());
        }
    }
}

/// The workloads among `objects`. `name` stands in for the driver's name if they hold no CSIDriver.
pub fn subjects(name: &str, objects: &[&Object], nodes: &NodeSet) -> Vec<Subject> {
    let topology = DriverTopology::of(objects.iter().copied());
    let workloads = &topology.workloads;
    let subject = |object: &&Object| {
        let taken = [OBJECTS, "operator", "tls", "probe"].contains(&object.name())
            || workloads.iter().filter(|other| other.name() == object.name()).count() > 1;
        let id = object.id();
        Subject {
            component: if taken { id.to_string().replace(' ', "/") } else { id.name.clone() },
            id,
            drivers: topology.registered_by(object, name, nodes),
            is_on_nodes: is_node_plugin(object) || is_plugin_daemon_set(object),
        }
    };
    workloads.iter().map(subject).collect()
}

pub fn assess(
    subject: &Subject,
    workload: Option<&WorkloadView>,
    pods: &[Arc<PodView>],
    warnings: &[Arc<WarningView>],
    cluster: &NodeSet,
    clock: &Clock,
) -> Health {
    let id = &subject.id;
    let deploying = |detail: &str| Some(Problem::new(Reason::Deploying, format!("{id}: {detail}")));
    let Some(workload) = workload else {
        return Health {
            id: id.clone(),
            component: subject.component.clone(),
            available: None,
            pending: deploying("does not exist yet"),
            updated: false,
            working: false,
            fault: None,
            version: None,
            nodes: subject.is_on_nodes.then(Nodes::default),
            registers: !subject.drivers.is_empty(),
            wants_warnings: false,
        };
    };
    // A Deployment controls its pods through ReplicaSets. The others' pods may be those of a deleted namesake.
    let ours =
        |pod: &&PodView| pod.deadline.is_none() && (id.kind == "Deployment" || pod.controller_uid == workload.uid);
    let pods: Vec<&PodView> = pods.iter().map(AsRef::as_ref).filter(ours).collect();
    let input = HealthInput { subject, workload, warnings, cluster, clock };
    let tally = input.tally(&pods);

    let missing = workload.desired - count(pods.len());
    let excused = tally.excused + if missing > 0 { missing.min(input.nodes_without_pod(&pods)) } else { 0 };
    let updated = workload.observed
        && workload.outdated == 0
        && (workload.updated >= workload.desired
            || (id.kind == "DaemonSet" && tally.updated + excused >= workload.desired));
    // The pods and the workload come from different watches, so each may be ahead: both must agree.
    let working = tally.working.min(workload.available);
    let available = working > 0 || (workload.desired == 0 && workload.observed);
    let fault = tally.fault.or_else(|| input.cannot_create(missing > 0 || !updated));
    let all_work = available && working + excused >= workload.desired && fault.is_none();
    let pending = if !workload.observed {
        deploying("its controller has not seen the change yet")
    } else if !updated && workload.on_delete && !workload.gated {
        deploying("its update strategy is OnDelete, so its pods are updated when you delete them")
    } else if !updated {
        deploying(&format!("{} of {} pods are updated", workload.updated, workload.desired))
    } else if !all_work {
        deploying(&format!("{working} of {} pods are ready", workload.desired))
    } else {
        None
    };
    let nodes = Nodes {
        desired: workload.desired - tally.on_virtual_nodes,
        updated: if workload.observed { workload.updated.min(workload.desired - tally.on_virtual_nodes) } else { 0 },
        ready: tally.ready,
        registered: tally.working,
        awaiting_startup: None,
        problems: tally.nodes,
    };
    Health {
        id: id.clone(),
        component: subject.component.clone(),
        available: (workload.observed || available).then_some(available),
        pending,
        updated,
        working: all_work,
        fault,
        version: Some(workload.version.clone()),
        nodes: subject.is_on_nodes.then_some(nodes),
        registers: !subject.drivers.is_empty(),
        wants_warnings: missing > 0 || pods.iter().any(|pod| pod.is_stuck(clock)),
    }
}

/// The problem of a driver that runs on no node. One node plugin without nodes, as for Windows, is none.
pub fn no_nodes(name: &str, workloads: &[Health], cluster: &NodeSet) -> Option<Problem> {
    let plugins: Vec<&Health> = workloads.iter().filter(|health| health.registers).collect();
    let message = if plugins.is_empty() {
        let registered = cluster.registrations.values().any(|node| node.has(name));
        (!registered).then(|| {
            format!("no node has registered {name}, and no workload mounts plugins_registry; add the node plugin, or see why the driver has not started its own")
        })
    } else {
        let idle = |health: &&Health| health.updated && health.nodes.as_ref().is_some_and(|nodes| nodes.desired == 0);
        plugins.iter().all(idle).then(|| {
            let names: Vec<&str> = plugins.iter().map(|health| health.component.as_str()).collect();
            format!("node plugin {} matches no node; check its nodeSelector and tolerations", names.join(", "))
        })
    };
    message.map(|message| Problem::new(Reason::NoNodes, message))
}

/// The problem of a workload that is to have no pod, if it would do something for volumes that is not `provided`.
pub(crate) fn no_controller(idle: &Object, provided: &[Service]) -> Option<Problem> {
    Provider::services_when_running(idle.json()).iter().find(|it| !it.is_on_nodes() && !provided.contains(it))?;
    let cause = if idle.kind() == "DaemonSet" {
        "it matches no node; check its nodeSelector and tolerations"
    } else {
        "it is scaled to zero; give it a replica"
    };
    Some(Problem::new(Reason::NoController, format!("{} has no pod, because {cause}", idle.id())))
}

/// Whether the node is down or has only just joined, so that its problem does not count against Ready.
pub(crate) fn is_excused(node: &NodeProblem) -> bool {
    [NODE_DOWN, NODE_JOINING].contains(&node.reason.as_str())
}

struct HealthInput<'a> {
    subject: &'a Subject,
    workload: &'a WorkloadView,
    warnings: &'a [Arc<WarningView>],
    cluster: &'a NodeSet,
    clock: &'a Clock,
}

#[derive(Default)]
struct Tally {
    ready: i64,
    /// Ready, and for a node plugin also registered.
    working: i64,
    /// A DaemonSet's pods that have the current template and are not excused.
    updated: i64,
    /// Pods on nodes that are down or have only just joined.
    excused: i64,
    /// A DaemonSet's pods that can never run, and count for nothing.
    on_virtual_nodes: i64,
    fault: Option<Problem>,
    nodes: Vec<NodeProblem>,
}

impl HealthInput<'_> {
    fn tally(&self, pods: &[&PodView]) -> Tally {
        // After a return to an earlier template, its pods have an old generation and the current hash.
        let current = pods.iter().find(|pod| pod.template_generation == self.workload.template_generation);
        let mut tally = Tally::default();
        let mut faults = Vec::new();
        let mut excuses = Vec::new();
        for pod in pods {
            let node = pod.node.as_deref().unwrap_or_default();
            let view = self.cluster.nodes.get(node);
            if self.subject.id.kind == "DaemonSet" && view.is_some_and(|view| view.is_virtual) {
                tally.on_virtual_nodes += 1;
                continue;
            }
            if !node.is_empty() && view.is_none_or(|view| !view.up) {
                excuses.push(node_problem(node, NODE_DOWN, "the node is not Ready"));
                continue;
            }
            let mut verdict = pod.verdict(self.clock);
            if matches!(verdict, Verdict::Working) {
                tally.ready += 1;
                verdict = self.subject.registration(node, self.cluster);
            }
            match verdict {
                Verdict::Working => tally.working += 1,
                _ if view.is_some_and(|view| self.is_joining(view)) => {
                    excuses.push(node_problem(node, NODE_JOINING, "the node has only just joined"));
                    continue;
                }
                Verdict::Starting => {}
                Verdict::Failing(reason, detail) => faults.push((node, self.fault(pod, reason, &detail))),
            }
            tally.updated += i64::from(current.is_some_and(|current| current.template_hash == pod.template_hash));
        }

        tally.excused = count(excuses.len()) + tally.on_virtual_nodes;
        tally.fault = faults.iter().map(|(_, fault)| fault).min_by_key(|fault| fault.reason()).cloned();
        let on_nodes = faults.iter().filter(|(node, _)| !node.is_empty());
        tally.nodes = on_nodes.map(|(node, f)| node_problem(node, &f.reason().to_string(), f.message())).collect();
        tally.nodes.extend(excuses);
        tally
    }

    fn fault(&self, pod: &PodView, reason: Reason, detail: &str) -> Problem {
        let (id, name) = (&self.subject.id, &pod.name);
        let node = pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let event = self.warning(&pod.uid).filter(|_| pod.is_stuck(self.clock));
        let event = event.map(|message| format!(": {message}")).unwrap_or_default();
        let remedy = match reason {
            Reason::NotRegistered => {
                "check the registrar's log and its --kubelet-registration-path; if the kubelet's directory is not the \
                 one in that path, set spec.kubeletDir in StorageConfig cluster"
                    .to_owned()
            }
            _ => format!("see `kubectl -n {} describe pod {name}`", id.namespace.as_deref().unwrap_or_default()),
        };
        Problem::new(reason, format!("{id}: pod {name}{node} {detail}{event}; {remedy}"))
    }

    /// Why the workload's pods cannot be created. Events outlast their cause, so they count only while pods are
    /// missing.
    fn cannot_create(&self, lacks_pods: bool) -> Option<Problem> {
        let none_created = self.workload.updated == 0 || self.workload.ready < self.workload.desired;
        let event = self.warning(&self.workload.uid).filter(|_| lacks_pods && none_created);
        let cause = self.workload.cannot_create.as_deref().or(event)?;
        let remedy = if cause.contains("failed calling webhook") {
            "; bring that webhook's server back, or give it a namespaceSelector that leaves out this namespace"
        } else {
            ""
        };
        Some(Problem::new(
            Reason::PodsFailing,
            format!("{}: its pods cannot be created: {cause}{remedy}", self.subject.id),
        ))
    }

    fn warning(&self, uid: &str) -> Option<&str> {
        self.warnings.iter().rfind(|warning| warning.subject == uid).map(|warning| warning.message.as_str())
    }

    fn is_joining(&self, node: &NodeView) -> bool {
        self.subject.id.kind == "DaemonSet" && node.is_joining(self.workload, self.clock)
    }

    /// The nodes, down or joining, on which a DaemonSet may lack a pod through no fault of its own.
    fn nodes_without_pod(&self, pods: &[&PodView]) -> i64 {
        let covered: foldhash::HashSet<&str> = pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
        let uncovered = self.cluster.nodes.iter().filter(|(name, _)| !covered.contains(name.as_str()));
        let excused = uncovered.filter(|(_, node)| !node.up || self.is_joining(node));
        if self.subject.id.kind == "DaemonSet" { count(excused.count()) } else { 0 }
    }
}

fn node_problem(node: &str, reason: &str, message: &str) -> NodeProblem {
    NodeProblem { name: node.to_owned(), reason: reason.to_owned(), message: message.to_owned() }
}

fn count(length: usize) -> i64 {
    i64::try_from(length).unwrap_or(i64::MAX)
}
