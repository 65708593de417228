//! A resource's plan, from what its reconcile wrote and found in a dry run.

use super::{PlannedWrite, ResourcePlan, RestartInput, nodes};
use crate::api::Status;
use crate::model::live_workload::WorkloadView;
use crate::model::ownership::Retention;
use crate::model::ownership::is_kept;
use crate::model::storage::Mounts;
use crate::object::keys::OWNER_KEY;
use crate::reconcile::apply::definition;
use crate::reconcile::status::Findings;
use crate::reconcile::{ReconcileFacts, Request, Step, guard};
use crate::state::{Entry, State};
use crate::{Object, Problem, Reason};

/// What a reconcile has come to in a dry run.
pub struct DryRunResult<'a> {
    /// The resource's status before it.
    pub previous: &'a Status,
    pub writes: &'a [PlannedWrite],
    pub findings: &'a Findings,
    /// Why workloads' pods could not start yet.
    pub lacking: &'a [Problem],
}

impl ResourcePlan {
    /// This plan, with what the resource's reconcile would do.
    pub fn with_result(
        &self,
        request: &Request,
        state: &State,
        result: &DryRunResult<'_>,
        facts: &ReconcileFacts,
    ) -> Step<Self> {
        let live = |write: &PlannedWrite| WorkloadView::of(write.before.as_ref()?.json());
        let touches_nodes = result.writes.iter().filter_map(live).any(|workload| workload.is_node_plugin());
        let mounts = if touches_nodes { guard::mounts(request, state, facts)? } else { Mounts::default() };
        let mut workloads = Vec::new();
        for write in result.writes.iter().filter(|write| live(write).is_some()) {
            workloads.extend(
                write.object().map(|object| facts.pods_of(&object.id())).transpose()?.map(|pods| (write, pods)),
            );
        }
        let wanted = facts.revision(state.target.as_ref())?.map(|target| target.objects.clone()).unwrap_or_default();

        let mut plan = Self { wanted, writes: result.writes.to_vec(), ..self.clone() };
        plan.has_own_fields = !request.conventions.settings_in_spec;
        plan.has_strategy = request.settings.rollout.strategy.is_some();
        plan.changes = result.writes.iter().filter_map(|write| write.change(&request.owner)).collect();
        let (rollout, protects) = (&request.settings.rollout, state.good.is_some());
        let input = RestartInput { writes: result.writes, rollout, protects, mounts: &mounts };
        plan.restarts.extend(workloads.into_iter().filter_map(|(write, pods)| input.restart(write, pods)));

        let findings = result.findings;
        let faults = findings.parts.iter().flat_map(|part| &part.faults);
        plan.problems.extend(findings.problems.iter().chain(faults).cloned().map(Into::into));

        let mut notes = leftovers(result.previous, state, facts)?;
        notes.extend(result.writes.iter().filter_map(migration));
        let due = nodes::due(request, state, &plan, facts)?;
        plan.evictions = nodes::evictions(request, state, &due, facts)?;
        notes.extend(nodes::notes(request, state, &due, facts)?);
        if request.controls.paused && plan.restarts.iter().any(|restart| restart.batch_size.is_some()) {
            let resume = format!("csikeeper rollout resume {}", request.owner.name);
            notes.push(Problem::new(Reason::RolloutPaused, format!("the node plugin restarts only after `{resume}`")));
        }
        let remarks = findings.parts.iter().flat_map(|part| &part.notes);
        notes.extend(findings.waiting.iter().chain(&findings.notes).chain(remarks).cloned());
        notes.extend(result.lacking.iter().map(|problem| {
            Problem::new(problem.reason(), format!("{problem}. The rollout waits for that, and then goes as shown"))
        }));
        plan.notes.extend(notes.into_iter().map(Into::into));
        plan.mask(&findings.secret);
        Ok(plan)
    }
}

impl PlannedWrite {
    /// Whether it is to one of the driver's objects, and not to the resource's finalizer or the stored state.
    pub fn is_to_the_driver(&self, request: &Request) -> bool {
        let is_stored_state = |object: &Object| {
            matches!(object.kind(), "ConfigMap" | "Secret")
                && object.namespace() == Some(&request.operator_namespace)
                && object.label(OWNER_KEY).is_none()
        };
        self.object().is_some_and(|object| !is_stored_state(object) && object.id() != request.resource.id())
    }
}

/// What leaves the inventory and is not deleted.
fn leftovers(previous: &Status, state: &State, facts: &ReconcileFacts) -> Step<Vec<Problem>> {
    let listed: Vec<_> = state.inventory.iter().map(Entry::id).collect();
    let mut notes = Vec::new();
    for entry in State::new(&previous.inventory).inventory.iter().filter(|entry| !listed.contains(&entry.id())) {
        let id = entry.id();
        if Retention::of(&id) != Retention::Delete || facts.get(&entry.item.api_version, &id)?.is_some_and(is_kept) {
            notes.push(Problem::new(Reason::Unmanaged, format!("{id} is no longer managed, and stays")));
        }
    }
    Ok(notes)
}

fn migration(write: &PlannedWrite) -> Option<Problem> {
    let (before, after) = write.before.as_ref().zip(write.after.as_ref().filter(|crd| definition::is_released(crd)))?;
    let version = definition::migration(before, after)?.storage;
    Some(Problem::new(Reason::Deploying, format!("{}: its objects are stored again, as {version}", after.id())))
}
