//! Faults that neither a workload's status nor its pods' readiness shows. They keep a resource from being Ready, and
//! hold up no rollout.

mod accounts;
mod nodes;
#[cfg(test)]
mod tests;
pub mod webhook;

use super::status::Findings;
use super::{ApplyProgress, Decision, ReconcileFacts, Request, Step};
use crate::api::NodeProblem;
use crate::model::health;
use crate::model::provider::Service;
use crate::model::workload;
use crate::state::State;
use crate::{ObjectId, Problem};

#[derive(Debug, Default)]
pub struct Audit {
    problems: Vec<Problem>,
    notes: Vec<Problem>,
    /// The controllers that are needed and are to have no pod.
    idle: Vec<(ObjectId, Problem)>,
    nodes: Vec<NodeProblem>,
    /// How many nodes need the node plugin. It is zero unless the DaemonSets may be leaving one out.
    needed_nodes: i64,
}

/// The writes replace pods whose tokens are invalid.
pub fn audit(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Decision<Audit>> {
    let mut audit = Audit { idle: idle_controllers(state, progress, facts)?, ..Audit::default() };
    let mut writes = Vec::new();
    for object in progress.applied.iter().filter(|object| workload::is_workload(object)) {
        audit.problems.extend(accounts::missing_rights(object, progress, facts)?);
        if let Some((problem, write)) = accounts::invalid_tokens(request, state, object, progress, facts)? {
            audit.problems.push(problem);
            writes.extend(write);
        }
    }
    nodes::check(request, state, progress, &mut audit, facts)?;
    Ok(Decision::new(audit).writing(writes))
}

impl Audit {
    /// Adds it to findings that have the workloads' health already.
    pub fn add_to(self, findings: &mut Findings) {
        findings.problems.extend(self.problems);
        findings.notes.extend(self.notes);
        (findings.nodes_in_use, findings.needed_nodes) = (self.nodes, self.needed_nodes);
        for (id, problem) in self.idle {
            for health in findings.workloads.iter_mut().filter(|health| health.id == id) {
                (health.available, health.fault) = (Some(false), Some(problem.clone()));
            }
        }
    }
}

/// The workloads that are to have no pod, where no other does their work.
fn idle_controllers(
    state: &State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Vec<(ObjectId, Problem)>> {
    let (mut idle, mut provided) = (Vec::new(), Vec::<Service>::new());
    for object in progress.applied.iter().filter(|object| workload::is_workload(object)) {
        match facts.workload(state, &object.id())? {
            Some(live) if live.desired > 0 || !live.observed => provided.extend(&live.provider.services),
            Some(_) if !workload::is_node_plugin(object) => idle.push(object),
            _ => {}
        }
    }
    Ok(idle.into_iter().filter_map(|object| Some((object.id(), health::no_controller(object, &provided)?))).collect())
}
