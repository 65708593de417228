//! The sidecar that owes a step: whether it is there, runs, and has its rights.

use super::super::problem::kubectl;
use super::super::walk::{Step, Stop, Walk, if_seen};
use super::{Cause, Problem, driver, refusal};
use crate::inspect::doctor::kinds::{RBAC_KINDS, SNAPSHOT_LEASE};
use crate::model::kind::{CSI_DRIVER, LEASE};
use crate::model::pod::{PodView, Verdict};
use crate::model::sidecars::{self, Role};
use crate::model::workload::account_of;
use crate::model::{known_drivers, lease, rbac};
use crate::object::clock::span;
use crate::object::keys::OWNER_KEY;
use crate::{Object, ObjectId};

/// Each role with what it is called, how its Lease's name starts, and the cause if a driver lacks it.
const ROLES: [(Role, &str, &str, Cause); 5] = [
    (Role::Provisioner, "provisioner", "", Cause::ProvisionerMissing),
    (Role::Attacher, "attacher", "external-attacher-leader-", Cause::AttacherMissing),
    (Role::Resizer, "resizer", "external-resizer-", Cause::ResizerMissing),
    (Role::Snapshotter, "snapshotter", "external-snapshotter-leader-", Cause::SnapshotterMissing),
    (Role::SnapshotController, "snapshot controller", SNAPSHOT_LEASE, Cause::SnapshotControllerMissing),
];

#[derive(Clone)]
pub(in super::super) enum Sidecar {
    /// Its workload, and the pod that leads or else any that is ready.
    Running(ObjectId, ObjectId),
    /// No workload has it, and its Lease is held. Managed clouds run controllers out of sight.
    Hidden,
    /// With one of the driver's controllers, if it has any in sight.
    Missing(Option<ObjectId>),
}

/// `Ok` unless the sidecar is shown not to work. `origin` is blamed if it is missing, or else the driver's controller.
/// The snapshot controller has no driver, so its `driver` is empty.
pub(super) fn works(walk: &mut Walk<'_>, driver: &str, role: Role, origin: Option<&ObjectId>) -> Step {
    let (_, word, _, cause) = row(role);
    let controller = match find(walk, driver, role)? {
        Sidecar::Running(workload, _) => {
            walk.good(workload, format!("its {word} runs"));
            return Ok(());
        }
        Sidecar::Hidden => return Ok(()),
        Sidecar::Missing(controller) => controller,
    };
    let object = origin.or(controller.as_ref()).cloned().unwrap_or_else(|| CSI_DRIVER.id(None, driver));
    if role == Role::SnapshotController {
        let remedy = "Install one, as a SnapshotStack does. One serves all the drivers of a cluster.";
        return Problem::new(cause, object, "No snapshot controller runs in the cluster.", remedy).found();
    }
    let place = controller.as_ref().map_or("the driver's controller".to_owned(), ToString::to_string);
    let add = format!("Add the csi-{word} sidecar to {place}; a chart usually has a value for it.");
    let never_attaches = "create its CSIDriver again with `attachRequired: false`";
    let remedy = match (role, known_drivers::find(driver)) {
        (Role::Attacher, Some(known)) if !known.attaches => format!("{driver} never attaches, so {never_attaches}."),
        (Role::Attacher, None) => format!("{add} If the driver never attaches, {never_attaches} instead."),
        (Role::Provisioner, _) => {
            format!("{add} If the driver creates no volumes, create the PersistentVolume by hand.")
        }
        _ => add,
    };
    let problem =
        Problem::new(cause, object, format!("{driver} runs without a csi-{word}, which this step needs."), remedy);
    if controller.is_some() {
        return problem.found();
    }
    let doubt = "The driver has no controller in sight and holds no Lease, but a managed cloud may run one elsewhere";
    walk.suspect.get_or_insert(problem.with_evidence([doubt.to_owned()]).suspected());
    Ok(())
}

pub(super) fn find(walk: &mut Walk<'_>, driver: &str, role: Role) -> Step<Sidecar> {
    let key = (driver.to_owned(), row(role).1);
    if !walk.sidecars.contains_key(&key) {
        let found = judge(walk, driver, role);
        walk.sidecars.insert(key.clone(), found);
    }
    walk.sidecars.get(&key).cloned().unwrap_or(Err(Stop::Unseen))
}

pub(super) fn has_any_lease(walk: &Walk<'_>, driver: &str) -> Step<bool> {
    let names: Vec<String> = ROLES.iter().map(|(role, ..)| lease_name(driver, *role)).collect();
    Ok(walk
        .facts
        .list(&LEASE, None)?
        .any(|it| names.iter().any(|name| name == it.name()) && expired(walk, &it).is_none()))
}

fn judge(walk: &mut Walk<'_>, driver: &str, role: Role) -> Step<Sidecar> {
    let all: Vec<&Object> = match role {
        Role::SnapshotController => walk.facts.storage_workloads()?.collect(),
        _ => driver::find(walk, driver)?.controllers.clone(),
    };
    let name = lease_name(driver, role);
    let leases = if_seen(walk.facts.list(&LEASE, None))?.into_iter().flatten().filter(|lease| lease.name() == name);
    let lease = leases.min_by_key(|lease| expired(walk, lease));
    let is_held = lease.as_ref().is_some_and(|lease| expired(walk, lease).is_none());
    let has_role = |workload: &&Object| sidecars::of(workload).any(|sidecar| sidecar.role == role);
    let mut verdicts =
        all.iter().copied().filter(has_role).map(|it| of_workload(walk, driver, role, it, lease.as_ref()));
    let Some(first) = verdicts.next() else {
        let controller = all.first().filter(|_| role != Role::SnapshotController).map(|it| it.id());
        return Ok(if is_held { Sidecar::Hidden } else { Sidecar::Missing(controller) });
    };
    // One workload that works is enough.
    let is_fault = |verdict: &Step<Sidecar>| matches!(verdict, Err(Stop::Found(_)));
    if is_fault(&first) { verdicts.find(|verdict| !is_fault(verdict)).unwrap_or(first) } else { first }
}

fn of_workload(walk: &Walk<'_>, driver: &str, role: Role, workload: &Object, lease: Option<&Object>) -> Step<Sidecar> {
    let (id, (_, word, ..)) = (workload.id(), row(role));
    let (cause, what) = match role {
        Role::SnapshotController => (Cause::SnapshotControllerMissing, "The snapshot controller".to_owned()),
        _ => (Cause::ControllerDown, format!("The {word} of {driver}")),
    };
    if workload.json()["spec"]["replicas"] == 0 {
        let remedy = match workload.annotation(OWNER_KEY) {
            Some(owner) => format!("Give it a replica in {owner}, which manages it."),
            None => format!("Run {}.", kubectl("scale", &id, "--replicas=1")),
        };
        let message = format!("{what} does not run: {id} is scaled to zero.");
        return Problem::new(cause, id, message, remedy).lasting(true).found();
    }
    let pods = walk.facts.pods_of(workload, None)?.into_iter().filter_map(|pod| Some((PodView::of(pod.json())?, pod)));
    let mut pods: Vec<(PodView, Object)> = pods.filter(|(view, _)| view.deadline.is_none()).collect();
    let holder = lease.and_then(|lease| lease.text("/spec/holderIdentity")).unwrap_or_default();
    pods.sort_by_key(|(view, pod)| (fault(walk, workload, role, pod, view).is_some(), !holder.contains(&view.name)));
    let describe = format!("See what stops it with {}.", kubectl("describe", &id, ""));
    let Some((view, pod)) = pods.first() else {
        let message = format!("{what} does not run: {id} has no pod.");
        let refusal = crate::model::live_workload::WorkloadView::of(workload.json()).and_then(|it| it.cannot_create);
        return Problem::new(cause, id, message, describe).lasting(refusal.is_some()).with_evidence(refusal).found();
    };
    if let Some(detail) = fault(walk, workload, role, pod, view) {
        let message = format!("{what} does not run: {} {detail}.", pod.id());
        return Problem { object: id, ..refusal::of_pod(cause, message, workload, pod, view) }.found();
    }
    super::super::walk::unless_unseen(has_rights(walk, workload, role))?;
    let sidecar = sidecars::of(workload).find(|sidecar| sidecar.role == role).map(|sidecar| sidecar.container);
    let elects = sidecar.is_some_and(|container| container.switch("leader-election") == Some(true));
    if let Some((lease, age)) = lease.filter(|_| elects).and_then(|lease| Some((lease, expired(walk, lease)?))) {
        let message = format!("{what} has a ready pod, but has not renewed {} for {}.", lease.id(), span(age));
        let log = kubectl("logs", &pod.id(), &format!("-c {}", sidecar.map(|it| it.name()).unwrap_or_default()));
        let remedy = format!("Read {log}. If it hangs, run {}.", kubectl("rollout restart", &id, ""));
        return Problem::new(cause, id, message, remedy).found();
    }
    Ok(Sidecar::Running(id, pod.id()))
}

/// What is wrong with a pod, unless that is only another sidecar, beside which this role's goes on working.
fn fault(walk: &Walk<'_>, workload: &Object, role: Role, pod: &Object, view: &PodView) -> Option<String> {
    let Verdict::Failing(_, detail) = view.verdict(walk.clock) else { return None };
    let role_of = |name: &str| sidecars::of(workload).find(|it| it.container.name() == name).map(|it| it.role);
    let is_anothers = view.culprit.as_ref().and_then(|(name, _)| role_of(name)).is_some_and(|other| other != role);
    let mut statuses = pod.items("/status/containerStatuses").iter();
    let runs = statuses.any(|it| it["ready"] == true && it["name"].as_str().and_then(role_of) == Some(role));
    (!(is_anothers && runs)).then_some(detail)
}

fn has_rights(walk: &Walk<'_>, workload: &Object, role: Role) -> Step {
    let mut objects = Vec::new();
    for kind in RBAC_KINDS {
        objects.extend(walk.facts.list(kind, None)?);
    }
    let account = account_of(workload);
    let grants = rbac::grants(&objects.iter().collect::<Vec<_>>(), &account);
    for sidecar in sidecars::of(workload).filter(|sidecar| sidecar.role == role) {
        let vital = rbac::needs(&sidecar).into_iter().filter_map(rbac::Need::into_vital);
        let lacking: Vec<String> = vital.filter_map(|need| need.lacking(&grants)).collect();
        if !lacking.is_empty() {
            let (name, rights) = (sidecar.container.name(), lacking.join("; "));
            let message = format!("Container {name} of {} lacks rights that it needs: {rights}.", workload.id());
            let remedy =
                format!("Add them to a role that is bound to {account}. The driver's own manifests should have one.");
            return Problem::new(Cause::SidecarForbidden, account, message, remedy).found();
        }
    }
    Ok(())
}

/// How many seconds ago the Lease was last renewed, if that is too long.
fn expired(walk: &Walk<'_>, lease: &Object) -> Option<i64> {
    let duration = lease.json()["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(0);
    let age = super::time(lease, "/spec/renewTime").map_or(i64::from(i32::MAX), |time| walk.clock.now() - time);
    (age > duration + lease::ABSENT_SECONDS).then_some(age)
}

fn lease_name(driver: &str, role: Role) -> String {
    let name = driver.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    [row(role).2, &name].concat()
}

fn row(role: Role) -> (Role, &'static str, &'static str, Cause) {
    ROLES.into_iter().find(|row| row.0 == role).unwrap_or(ROLES[0])
}
