//! Building a resource's status from what a reconcile found.

pub mod cluster_operator;
pub mod config;

use std::collections::BTreeSet;

use csikeeper_pki::{Cause, Outcome, Stage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::RolloutPhase;
use crate::api::NodeProblem;
use crate::api::{Component, Nodes, Phase, Rollout, Status, Version};
use crate::model::health::{Health, is_excused};
use crate::model::ownership::Retention;
use crate::object::Clock;
use crate::object::keys::OBJECTS;
use crate::object::redact::Known;
use crate::render::tls;
use crate::state::State;
use crate::{ObjectId, Problem, Reason};

/// How long a fault that may clear by itself lasts before it counts as Degraded.
const DEGRADED_SECONDS: i64 = 120;
const MAX_NODE_PROBLEMS: usize = 10;
const MAX_MESSAGES: usize = 3;

/// The types of the conditions that warn.
pub const WARNINGS: [&str; 2] = [HELM_RELEASE, PAUSED];
pub(crate) const HELM_RELEASE: &str = "HelmRelease";
pub(crate) const PAUSED: &str = "Paused";

/// What a reconcile found.
#[derive(Debug, Default)]
pub struct Findings {
    /// Why the spec is not in effect, or an object could not be written.
    pub problems: Vec<Problem>,
    /// Objects that wait for a CRD. They do not count against Ready.
    pub waiting: Vec<Problem>,
    pub workloads: Vec<Health>,
    pub parts: Vec<Part>,
    /// What a person should know. It goes into the message of Ready, and does not count against it.
    pub notes: Vec<Problem>,
    /// Whether the reconcile changed an object.
    pub wrote: bool,
    pub phase: RolloutPhase,
    /// Whether the resource is to be removed, and is kept because it is in use.
    pub removal_held: bool,
    /// Whether a person has paused the rollouts.
    pub paused: bool,
    /// The nodes on which mounted volumes are in trouble.
    pub nodes_in_use: Vec<NodeProblem>,
    /// The least number of nodes that need the node plugin, whatever its DaemonSets say.
    pub needed_nodes: i64,
    /// With a startup taint, how many nodes still have it.
    pub awaiting_startup: Option<i64>,
    /// How many nodes are closed for an eviction.
    pub closed_nodes: usize,
    /// The values that a chart has taken from Secrets, which nothing may show.
    pub secret: Known,
}

/// A component that is not a workload, such as the certificates.
#[derive(Clone, Debug)]
pub struct Part {
    pub name: &'static str,
    pub faults: Vec<Problem>,
    /// What is under way. Like `notes`, it does not count against Ready.
    pub progress: Vec<Problem>,
    pub notes: Vec<Problem>,
}

impl Part {
    pub fn new(name: &'static str) -> Self {
        Self { name, faults: Vec::new(), progress: Vec::new(), notes: Vec::new() }
    }
}

/// Builds the status of one generation from the previous status, which supplies transition times and versions.
pub struct Reporter<'a> {
    pub generation: i64,
    pub previous: &'a Status,
    pub state: &'a State,
    pub clock: &'a Clock,
}

/// One component's contribution to the resource's own conditions.
struct Share<'a> {
    name: &'a str,
    available: Option<bool>,
    progressing: Vec<&'a Problem>,
    faults: Vec<&'a Problem>,
    /// Everything that keeps it from being ready.
    unready: Vec<&'a Problem>,
    notes: &'a [Problem],
}

impl Reporter<'_> {
    /// The status of a resource that is being kept.
    pub fn managed(&self, findings: &Findings, operator_version: &str) -> Status {
        let parts = self.shares(findings);
        let degraded: Vec<Vec<&Problem>> = parts.iter().map(|part| self.degraded(part)).collect();
        let components = parts.iter().zip(&degraded).map(|(part, degraded)| self.component(part, degraded)).collect();
        let mut degraded = degraded.concat();
        let mut unready: Vec<&Problem> = parts.iter().flat_map(|part| part.unready.clone()).collect();
        // Whoever has deleted the resource waits for this alone. The components still show the rest.
        for problems in [&mut degraded, &mut unready].into_iter().filter(|_| findings.removal_held) {
            problems.retain(|problem| problem.reason() == Reason::VolumesInUse);
        }
        let progressing: Vec<&Problem> = parts.iter().flat_map(|part| part.progressing.clone()).collect();
        let stalled: Vec<&Problem> = unready.iter().copied().filter(|p| p.reason().needs_person()).collect();
        let unavailable: Vec<&Problem> =
            parts.iter().filter(|part| part.available != Some(true)).flat_map(|part| part.unready.clone()).collect();
        let available = if parts.iter().any(|part| part.available == Some(false)) {
            Some(false)
        } else {
            parts.iter().all(|part| part.available.is_some()).then_some(true)
        };

        let previous = &self.previous.conditions;
        let mut ready = self.condition(previous, "Ready", Some(unready.is_empty()), &unready);
        if unready.is_empty() {
            let notes = findings.parts.iter().flat_map(|part| &part.notes).chain(&findings.notes);
            ready.message = summary(&findings.waiting.iter().chain(notes).collect::<Vec<_>>()).1;
        }
        let mut conditions = vec![
            ready,
            self.condition(previous, "Available", available, &unavailable),
            self.condition(previous, "Progressing", Some(!progressing.is_empty()), &progressing),
            self.condition(previous, "Degraded", Some(!degraded.is_empty()), &degraded),
            self.condition(previous, "Upgradeable", Some(degraded.is_empty()), &degraded),
        ];
        if !stalled.is_empty() {
            conditions.push(self.condition(previous, "Stalled", Some(true), &stalled));
        }
        conditions.extend(self.warnings(findings));
        let phase = match () {
            () if findings.removal_held => Phase::Removing,
            () if !degraded.is_empty() => Phase::Failed,
            () if !self.state.was_ready && !unready.is_empty() => Phase::Initializing,
            () if matches!(findings.phase, RolloutPhase::WaitingForIdle | RolloutPhase::WaitingForWindow(_)) => {
                Phase::Updating
            }
            () if !unready.is_empty() && !progressing.is_empty() => Phase::Updating,
            () => Phase::Running,
        };
        let versions = self.versions(
            findings,
            (unready.is_empty() && findings.phase == RolloutPhase::Settled).then_some(operator_version),
        );
        let nodes = nodes(findings);
        let closed_nodes = findings.closed_nodes.try_into().ok().filter(|count| *count > 0);
        let rollout = self.rollout(findings.phase).map(|rollout| Rollout { closed_nodes, ..rollout });
        let mut status = Status { conditions, components, nodes, rollout, versions, ..self.base(phase) };
        super::masking::status(&mut status, &findings.secret);
        self.finish(status, findings.wrote)
    }

    /// The status of a resource that is being removed or has been. `obstacles` are what removal waits for.
    pub fn removing(&self, obstacles: &[Problem], wrote: bool) -> Status {
        let done = [Problem::new(Reason::Removed, "the objects have been removed")];
        let why: Vec<&Problem> = if obstacles.is_empty() { &done } else { obstacles }.iter().collect();
        let stalled: Vec<&Problem> = obstacles.iter().filter(|problem| problem.reason().needs_person()).collect();
        let previous = &self.previous.conditions;
        let mut conditions = vec![
            self.condition(previous, "Ready", Some(false), &why),
            self.condition(previous, "Available", Some(false), &why),
            self.condition(previous, "Progressing", Some(!obstacles.is_empty()), &why),
            self.condition(previous, "Degraded", Some(!stalled.is_empty()), &stalled),
            self.condition(previous, "Upgradeable", Some(true), &[]),
        ];
        if !stalled.is_empty() {
            conditions.push(self.condition(previous, "Stalled", Some(true), &stalled));
        }
        let phase = if obstacles.is_empty() { Phase::Removed } else { Phase::Removing };
        self.finish(Status { conditions, ..self.base(phase) }, wrote)
    }

    /// The status of a resource for which the operator cannot act at all. What was known of its objects is kept.
    pub fn blocked(&self, problem: &Problem) -> Status {
        let condition = |type_, holds| self.condition(&self.previous.conditions, type_, holds, &[problem]);
        let conditions = vec![
            condition("Ready", Some(false)),
            condition("Available", None),
            condition("Progressing", Some(false)),
            condition("Degraded", Some(true)),
            condition("Upgradeable", Some(false)),
            condition("Stalled", Some(true)),
        ];
        let (inventory, versions) = (self.previous.inventory.clone(), self.previous.versions.clone());
        self.finish(Status { conditions, versions, inventory, ..self.base(Phase::Failed) }, false)
    }

    /// The status of a resource that the operator does not look after, so that nothing is known of its health.
    pub fn unmanaged(&self, notes: &[Problem]) -> Status {
        let why = Problem::new(Reason::Unmanaged, "the resource is Unmanaged: nothing is applied, repaired or checked");
        let why =
            Problem::new(why.reason(), notes.iter().fold(why.to_string(), |text, note| format!("{text}; {note}")));
        let unknown = |type_| self.condition(&self.previous.conditions, type_, None, &[&why]);
        let conditions = ["Ready", "Available", "Progressing", "Degraded", "Upgradeable"].map(unknown).into();
        self.finish(Status { conditions, ..self.base(Phase::Unmanaged) }, false)
    }

    /// The status of a resource whose reconciles keep breaking off. What was true of its objects may no longer be.
    pub fn unknown(&self, cause: &str) -> Status {
        let message = format!("{cause}; the operator keeps trying, and until then cannot tell how the objects are");
        let problem = &Problem::new(Reason::RequestFailed, message);
        let unknown = |type_| self.condition(&self.previous.conditions, type_, None, &[problem]);
        let conditions = ["Ready", "Available", "Progressing", "Degraded", "Upgradeable"].map(unknown).into();
        self.finish(
            Status {
                observed_generation: self.generation,
                conditions,
                components: Vec::new(),
                nodes: None,
                ..self.previous.clone()
            },
            false,
        )
    }

    /// The conditions that are there only while a person should know of something that does not count against Ready.
    fn warnings(&self, findings: &Findings) -> Vec<Condition> {
        let pause =
            Problem::new(Reason::RolloutPaused, "node plugins are not updated until `csikeeper rollout resume`");
        let releases: Vec<&Problem> =
            findings.notes.iter().filter(|note| note.reason() == Reason::HelmRelease).collect();
        let all = [(HELM_RELEASE, releases), (PAUSED, Vec::from_iter(findings.paused.then_some(&pause)))];
        let present = all.iter().filter(|(_, why)| !why.is_empty());
        present.map(|(type_, why)| self.condition(&self.previous.conditions, type_, Some(true), why)).collect()
    }

    fn shares<'a>(&self, findings: &'a Findings) -> Vec<Share<'a>> {
        let (deploying, faults): (Vec<&Problem>, _) =
            findings.problems.iter().partition(|problem| problem.reason() == Reason::Deploying);
        let no_nodes = faults.iter().any(|problem| problem.reason() == Reason::NoNodes);
        let objects = Share {
            name: OBJECTS,
            available: Some(!findings.workloads.is_empty() && !no_nodes),
            progressing: deploying.into_iter().chain(&findings.waiting).collect(),
            faults,
            unready: findings.problems.iter().collect(),
            notes: &findings.notes,
        };
        let counts =
            |problem: &&Problem| ![Reason::WaitingForIdleNodes, Reason::WaitingForWindow].contains(&problem.reason());
        let workloads = findings.workloads.iter().map(|health| {
            // A pod that breaks long after its rollout is a fault, not progress.
            let rolling = health.fault.is_none() || !health.updated || self.state.good != self.state.target;
            Share {
                name: &health.component,
                available: health.available,
                progressing: health.pending.iter().filter(|_| rolling).collect(),
                faults: health.fault.iter().collect(),
                unready: health.fault.as_ref().or(health.pending.as_ref()).filter(counts).into_iter().collect(),
                notes: &[],
            }
        });
        let others = findings.parts.iter().map(|part| Share {
            name: part.name,
            available: Some(true),
            progressing: part.progress.iter().collect(),
            faults: part.faults.iter().collect(),
            unready: part.faults.iter().collect(),
            notes: &part.notes,
        });
        [objects].into_iter().chain(workloads).chain(others).collect()
    }

    fn previous_conditions(&self, component: &str) -> &[Condition] {
        self.previous.components.iter().find(|old| old.name == component).map_or(&[], |old| &old.conditions)
    }

    fn degraded<'a>(&self, part: &Share<'a>) -> Vec<&'a Problem> {
        if part.faults.is_empty() {
            return Vec::new();
        }
        let healthy = self.condition(self.previous_conditions(part.name), "Healthy", Some(false), &[]);
        let lasting = !self.clock.within(healthy.last_transition_time.0.as_second(), DEGRADED_SECONDS);
        part.faults.iter().copied().filter(|fault| lasting || fault.reason().needs_person()).collect()
    }

    fn component(&self, part: &Share<'_>, degraded: &[&Problem]) -> Component {
        let previous = self.previous_conditions(part.name);
        let unavailable: &[&Problem] = if part.available == Some(true) { &[] } else { &part.unready };
        let health: Vec<&Problem> =
            part.faults.iter().copied().chain(part.notes.iter().filter(|_| part.faults.is_empty())).collect();
        let conditions = vec![
            self.condition(previous, "Available", part.available, unavailable),
            self.condition(previous, "Progressing", Some(!part.progressing.is_empty()), &part.progressing),
            self.condition(previous, "Degraded", Some(!degraded.is_empty()), degraded),
            self.condition(previous, "Healthy", Some(part.faults.is_empty()), &health),
        ];
        Component { name: part.name.to_owned(), conditions }
    }

    fn condition(&self, previous: &[Condition], type_: &str, holds: Option<bool>, why: &[&Problem]) -> Condition {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged = previous.iter().find(|old| old.type_ == type_ && old.status == status);
        let (reason, message) = summary(why);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message,
            last_transition_time: unchanged.map_or_else(|| self.clock.time(), |old| old.last_transition_time.clone()),
            observed_generation: Some(self.generation),
        }
    }

    fn versions(&self, findings: &Findings, operator: Option<&str>) -> Vec<Version> {
        let operands = findings
            .workloads
            .iter()
            .map(|health| (health.component.as_str(), health.version.as_deref().filter(|_| health.pending.is_none())));
        let version = |(name, reached): (&str, Option<&str>)| match reached {
            Some(version) => Some(Version { name: name.to_owned(), version: version.to_owned() }),
            None => self.previous.versions.iter().find(|old| old.name == name).cloned(),
        };
        operands.chain([("operator", operator)]).filter_map(version).collect()
    }

    fn base(&self, phase: Phase) -> Status {
        let state = self.state;
        // Someone else's Namespace, CRD or create-only object is used, not managed.
        let managed = state.inventory.iter().filter(|entry| {
            entry.uid.is_some() || !(entry.create_only || Retention::of(&entry.id()) == Retention::Shared)
        });
        Status {
            observed_generation: self.generation,
            last_updated: self.previous.last_updated.clone(),
            phase: Some(phase),
            rollout: self.rollout(RolloutPhase::Settled),
            chart: state.chart.source_of(state.target.as_ref()).map(|render| render.chart.clone()),
            inventory: managed.map(|entry| entry.item.clone()).collect(),
            ..Status::default()
        }
    }

    fn rollout(&self, phase: RolloutPhase) -> Option<Rollout> {
        let (state, record) = (self.state, &self.state.rollout);
        let failure = record.halt.as_ref().or(record.rejected.as_ref());
        let first_failure = record.rejected.as_ref().or(failure);
        Some(Rollout {
            state: state.rollout_state(phase),
            current_revision: state.good.clone().filter(|_| !record.provisional),
            target_revision: record
                .rejected
                .as_ref()
                .map(|rejected| &rejected.revision)
                .or(state.target.as_ref())?
                .clone(),
            canary_node: record.gate.canary.clone(),
            closed_nodes: None,
            next_window: match phase {
                RolloutPhase::WaitingForWindow(opening) => opening.map(|opening| Clock::new(opening).time()),
                _ => None,
            },
            failed_node: failure.and_then(|failure| failure.fault.node.clone()),
            failed_log: first_failure.map(|failure| failure.fault.log.clone()).unwrap_or_default(),
            history: record.history.clone(),
        })
    }

    fn finish(&self, mut status: Status, wrote: bool) -> Status {
        if wrote || status != *self.previous {
            status.last_updated = Some(self.clock.time());
        }
        status
    }
}

/// The most important reason, and the messages of the most important problems.
fn summary(problems: &[&Problem]) -> (Reason, String) {
    let mut problems = problems.to_vec();
    problems.sort_by_key(|problem| problem.reason());
    problems.dedup();
    let mut messages: Vec<&str> = problems.iter().take(MAX_MESSAGES).map(|problem| problem.message()).collect();
    let more = format!("and {} more", problems.len() - messages.len());
    if problems.len() > MAX_MESSAGES {
        messages.push(&more);
    }
    (problems.first().map_or(Reason::AsExpected, |problem| problem.reason()), messages.join("\n"))
}

fn nodes(findings: &Findings) -> Option<Nodes> {
    let mut sum =
        findings.workloads.iter().filter(|health| health.registers).filter_map(|health| health.nodes.clone()).reduce(
            |mut sum, nodes| {
                sum.desired += nodes.desired;
                sum.updated += nodes.updated;
                sum.ready += nodes.ready;
                sum.registered += nodes.registered;
                sum.problems.extend(nodes.problems);
                sum
            },
        )?;
    // Nodes that count against Ready come before those that are only down or joining.
    sum.problems.sort_by_cached_key(|node| (is_excused(node), node.name.clone()));
    sum.problems.dedup_by(|a, b| a.name == b.name);
    let in_use: BTreeSet<&String> = findings.nodes_in_use.iter().map(|node| &node.name).collect();
    sum.problems.retain(|node| !in_use.contains(&node.name));
    sum.problems.splice(..0, findings.nodes_in_use.iter().take(MAX_NODE_PROBLEMS).cloned());
    sum.problems.truncate(MAX_NODE_PROBLEMS);
    // A DaemonSet does not count a node that it could not give a pod, even if it has one there.
    sum.desired = sum.desired.max(findings.needed_nodes).max(sum.registered);
    sum.awaiting_startup = findings.awaiting_startup;
    Some(sum)
}

/// The certificates' part in status. `authority` is the CA Secret.
pub fn certificates(outcome: &Outcome, authority: &ObjectId) -> Part {
    let fault = |problem: &csikeeper_pki::Problem| match problem.cause {
        Cause::StoredFormat => Problem::new(Reason::StoredState, format!("{authority}: {problem}")),
        Cause::MissingSecret => Problem::new(Reason::MissingReference, &problem.message),
        _ => Problem::new(Reason::InvalidCertificate, &problem.message),
    };
    let rotation = (outcome.stage != Stage::Stable).then(|| {
        let waits = outcome.waiting_for.iter().take(10).map(String::as_str).collect::<Vec<_>>().join(", ");
        let waits = if waits.is_empty() { waits } else { format!(", and waits for {waits}") };
        Problem::new(Reason::RotatingCA, format!("the CA rotation is at the stage {}{waits}", outcome.stage))
    });
    let warnings = outcome.warnings.iter().map(|warning| {
        let reason = if warning.identity.is_some() { Reason::CertificateExpiring } else { Reason::RotatingCA };
        Problem::new(reason, &warning.message)
    });
    Part {
        name: tls::COMPONENT,
        faults: outcome.problems.iter().map(fault).collect(),
        progress: rotation.into_iter().collect(),
        notes: warnings.collect(),
    }
}
