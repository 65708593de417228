//! A pass in a rehearsal. It waits for no pod, so it goes all the way, and it ends in a forecast and not a status.

use csikeeper_core::api::Status;
use csikeeper_core::inspect::plan::{PlannedWrite, ResourcePlan, RestartInput};
use csikeeper_core::model::health::WorkloadView;
use csikeeper_core::model::ownership::Retention;
use csikeeper_core::model::storage::StorageGraph;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::reconcile::apply::definition;
use csikeeper_core::state::{Entry, State};
use csikeeper_core::{Object, Problem, Reason};

use super::waves::Trip;
use super::{Memory, Outcome, Pass};
use crate::cluster::client::{Error, Failure};

impl Memory {
    /// Adds what a pass does to `forecast`.
    pub(crate) async fn rehearse(&mut self, forecast: &mut ResourcePlan) -> Result<(), Error> {
        let Some(mut pass) = self.begin().await? else { return Ok(()) };
        let previous = pass.previous_status();
        match pass.act(&previous).await {
            Err(Failure::Request(error)) => return Err(error),
            Err(Failure::Problem(problem)) => pass.findings.problems.push(problem),
            Ok(Outcome::Removing(obstacles)) => pass.findings.problems.extend(obstacles),
            Ok(Outcome::Unmanaged(notes)) => pass.findings.notes.extend(notes),
            Ok(Outcome::Managed | Outcome::Released) => {}
        }
        pass.foresee(forecast, &previous).await
    }
}

impl Pass<'_> {
    pub(super) fn is_rehearsal(&self) -> bool {
        self.shared.dry_run.is_some()
    }

    /// What follows the waves if every pod comes up.
    pub(super) async fn assume_rolled_out(&mut self, mut trip: Trip<'_>) -> Result<(), Error> {
        if trip.failures.iter().all(passes) {
            let dropped = self.prunable(&trip).await?;
            trip.failures.extend(self.prune(dropped).await?);
        }
        let (waits, failures): (Vec<_>, Vec<_>) = trip.failures.into_iter().partition(passes);
        self.findings.waiting.extend(waits);
        self.findings.problems.extend(failures);
        Ok(())
    }

    async fn foresee(&mut self, forecast: &mut ResourcePlan, previous: &Status) -> Result<(), Error> {
        let mut writes = self.shared.dry_run.as_ref().map(|dry_run| dry_run.take_writes()).unwrap_or_default();
        writes.retain(|write| write.object().is_some_and(|object| !self.is_bookkeeping(object)));
        forecast.changes = writes.iter().filter_map(|write| write.change(&self.memory.owner)).collect();

        let live = |write: &PlannedWrite| WorkloadView::of(write.before.as_ref()?.json());
        let touches_nodes = writes.iter().filter_map(live).any(|workload| workload.is_node_plugin());
        let usage = if touches_nodes { self.usage().await? } else { StorageGraph::default() };
        let rollout = self.settings.rollout.clone();
        let scene = RestartInput {
            writes: &writes,
            rollout: &rollout,
            protects: self.state.good.is_some(),
            mounts: &usage.mounts_of(&self.drivers()).unwrap_or_default(),
        };
        for write in writes.iter().filter(|write| live(write).is_some()) {
            let Some(id) = write.object().map(Object::id) else { continue };
            forecast.restarts.extend(scene.restart(write, &self.pods_of(&id).await?));
        }

        let mut notes = self.leftovers(previous);
        notes.extend(writes.iter().filter_map(migration));
        if self.controls.paused && forecast.restarts.iter().any(|restart| restart.batch_size.is_some()) {
            let resume = format!("csikeeper rollout resume {}", self.memory.owner.name);
            notes.push(Problem::new(Reason::RolloutPaused, format!("the node plugin restarts only after `{resume}`")));
        }
        let findings = std::mem::take(&mut self.findings);
        let (faults, remarks): (Vec<_>, Vec<_>) =
            findings.parts.into_iter().map(|part| (part.faults, part.notes)).unzip();
        forecast.problems.extend([findings.problems, faults.concat()].concat().into_iter().map(Into::into));
        notes.extend([findings.waiting, findings.notes, remarks.concat()].concat());
        notes.extend(self.lacking.iter().map(|(_, problem)| {
            Problem::new(problem.reason(), format!("{problem}. The rollout waits for that, and then goes as shown"))
        }));
        forecast.notes.extend(notes.into_iter().map(Into::into));

        forecast.wanted = self.target().await?.map(|target| target.objects.clone()).unwrap_or_default();
        forecast.writes = writes;
        Ok(())
    }

    /// The resource's finalizer, and the stored state.
    fn is_bookkeeping(&self, object: &Object) -> bool {
        let stored = matches!(object.kind(), "ConfigMap" | "Secret")
            && object.namespace() == Some(&self.shared.namespace)
            && object.label(OWNER_KEY).is_none();
        stored || object.id() == self.resource.id()
    }

    /// What leaves the inventory and is never deleted.
    fn leftovers(&self, previous: &Status) -> Vec<Problem> {
        let listed: Vec<_> = self.state.inventory.iter().map(Entry::id).collect();
        let before = State::new(&previous.inventory).inventory;
        let kept =
            before.iter().map(Entry::id).filter(|id| Retention::of(id) != Retention::Delete && !listed.contains(id));
        kept.map(|id| Problem::new(Reason::Unmanaged, format!("{id} is no longer managed, and stays"))).collect()
    }
}

/// Whether the problem ends by itself once pods have come up, or something else has been created.
fn passes(problem: &Problem) -> bool {
    matches!(problem.reason(), Reason::Deploying | Reason::MissingReference)
}

fn migration(write: &PlannedWrite) -> Option<Problem> {
    let (before, after) = write.before.as_ref().zip(write.after.as_ref().filter(|crd| definition::is_released(crd)))?;
    let version = definition::migration(before, after)?.storage;
    Some(Problem::new(Reason::Deploying, format!("{}: its objects are stored again, as {version}", after.id())))
}
