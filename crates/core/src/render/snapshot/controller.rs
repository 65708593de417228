//! The Kubernetes project's snapshot controller, and what to do about one that is running already.

use serde_json::{Value, json};

use super::service::{READ, Service, annotate, rule};
use super::{NAME as STACK, RELEASE};
use crate::api::SnapshotStackSpec;
use crate::model::sidecars::DISTRIBUTED_SNAPSHOTTING;
use crate::object::child;
use crate::object::keys::{AFTER, COORDINATION_GROUP, GROUP_SNAPSHOT_GROUP, OWNER_KEY, SNAPSHOT_GROUP};
use crate::object::{items, set};
use crate::{Context, Input, Object, ObjectId, Problem, Reason};

/// The name that most installers use too, so that `adopt` finds their Deployment.
const NAME: &str = "snapshot-controller";
const ELECTION: &str = "--leader-election-namespace=";
const CHANGE: &[&str] = &["update", "patch"];
const OWN: &[&str] = &["create", "update", "patch", "delete"];
/// The image names no user, and so would run as root.
const USER: u32 = 65532;
/// It has no probe, and runs for 30 seconds before it gives up on its CRDs.
const MIN_READY_SECONDS: u32 = 35;

pub(super) fn inputs() -> Vec<Input> {
    running().into_iter().chain([installed()]).collect()
}

pub(super) fn objects(spec: &SnapshotStackSpec, crds: &[Value], context: &Context) -> Result<Vec<Value>, Problem> {
    let replicas = spec.controller.replicas.unwrap_or(context.observed.replicas().into());
    let service = Service { name: NAME, field: "controller", namespace: &context.namespace, replicas };
    let election = election_namespace(spec.adopt, context)?;
    let pinned = format!("registry.k8s.io/sig-storage/{NAME}:v{RELEASE}");
    let mut args = vec![
        "--v=2".to_owned(),
        "--leader-election=true".to_owned(),
        format!("{ELECTION}{election}"),
        // The default differs between releases, and with the gate on it exits unless the group CRDs exist.
        format!("--feature-gates=CSIVolumeGroupSnapshot={}", spec.group_snapshots),
    ];
    args.extend(
        super::snapshotters::are_distributed(spec, context)?.then(|| format!("--{DISTRIBUTED_SNAPSHOTTING}=true")),
    );
    let image = spec.controller.image.as_deref().filter(|image| !image.is_empty()).unwrap_or(&pinned);
    let container = json!({"image": image, "args": args});
    let mut deployment = service.deployment(container, &json!({"maxSurge": 0, "maxUnavailable": 1}))?;
    if let Some(security) = deployment.pointer_mut("/spec/template/spec/securityContext") {
        set(security, "runAsUser", USER.into());
    }
    set(child(&mut deployment, "spec"), "minReadySeconds", MIN_READY_SECONDS.into());
    annotate(&mut deployment, AFTER, &super::after(crds));

    let mut objects = service.supporting(&rules(spec.group_snapshots));
    objects.extend(
        service
            .grant(Some(election), &[rule(COORDINATION_GROUP, &["leases"], &[READ, &["create", "update", "delete"]])]),
    );
    objects.push(deployment);
    Ok(objects)
}

/// A controller that is not ours.
pub(super) fn other(context: &Context) -> Result<Option<&Object>, Problem> {
    let own = ObjectId::new("apps", "Deployment", Some(&context.namespace), NAME);
    for input in running() {
        if let Some(other) = context.list(&input)?.iter().find(|found| found.id() != own && !is_ours(found)) {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

pub(super) fn conflict(other: &Object) -> Problem {
    let id = other.id();
    Problem::new(
        Reason::Conflict,
        format!(
            "{id} already runs a snapshot controller, and two would work on the same snapshots; remove it, or set \
             spec.adopt to run ours in the same leader election"
        ),
    )
}

/// Two controllers that elect in different namespaces would both lead, so ours joins the other's election.
fn election_namespace(adopt: bool, context: &Context) -> Result<&str, Problem> {
    let Some(other) = other(context)? else { return Ok(&context.namespace) };
    if let Some(namespace) = other.namespace().filter(|_| adopt) {
        return Ok(namespace);
    }
    // Once ours is installed, a refusal would not stop it, and would block the change that gets past a broken webhook.
    let ours = context.get(&installed())?.filter(|found| is_ours(found)).ok_or_else(|| conflict(other))?;
    let args = ours.items("/spec/template/spec/containers").iter().flat_map(|container| items(&container["args"]));
    Ok(args.filter_map(Value::as_str).find_map(|arg| arg.strip_prefix(ELECTION)).unwrap_or(&context.namespace))
}

/// The snapshot controllers in the cluster, whoever built or mirrored their images.
fn running() -> [Input; 2] {
    ["Deployment", "StatefulSet"].map(|kind| Input::running(kind, NAME))
}

fn installed() -> Input {
    Input::object("apps/v1", "Deployment", NAME)
}

fn is_ours(workload: &Object) -> bool {
    workload.annotation(OWNER_KEY) == Some(&format!("SnapshotStack/{STACK}"))
}

fn rules(groups: bool) -> Vec<Value> {
    let mut rules = vec![
        // With distributed snapshotting it does nothing until it has listed the nodes, and a patch may turn that on.
        rule("", &["nodes", "persistentvolumes"], &[READ]),
        rule("", &["persistentvolumeclaims"], &[READ, &["update"]]),
        rule("", &["events"], &[&["list", "watch", "create"], CHANGE]),
        rule(SNAPSHOT_GROUP, &["volumesnapshotclasses"], &[READ]),
        rule(SNAPSHOT_GROUP, &["volumesnapshots", "volumesnapshotcontents"], &[READ, OWN]),
        rule(SNAPSHOT_GROUP, &["volumesnapshots/status"], &[CHANGE]),
        rule(SNAPSHOT_GROUP, &["volumesnapshotcontents/status"], &[&["patch"]]),
    ];
    if groups {
        rules.extend([
            rule(GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshotclasses"], &[READ]),
            rule(GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshots"], &[READ, CHANGE]),
            rule(GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshotcontents"], &[READ, OWN]),
            rule(GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshots/status"], &[CHANGE]),
            rule(GROUP_SNAPSHOT_GROUP, &["volumegroupsnapshotcontents/status"], &[&["patch"]]),
        ]);
    }
    rules
}
