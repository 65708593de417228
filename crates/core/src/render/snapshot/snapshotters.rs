//! The drivers' snapshotters, which the stack must agree with.

use crate::api::SnapshotStackSpec;
use crate::model::running::{NODE_SNAPSHOTTER, OLD_GROUP_SNAPSHOTTER};
use crate::{Context, Input, Object, Problem, Reason};

pub(super) fn inputs() -> Vec<Input> {
    [per_node(), old_with_groups()].concat()
}

/// Whether the controller is to hand snapshots to nodes.
pub(super) fn are_distributed(spec: &SnapshotStackSpec, context: &Context) -> Result<bool, Problem> {
    Ok(spec.controller.distributed_snapshotting.unwrap_or(first(&per_node(), context)?.is_some()))
}

/// The problem of a snapshotter on each node that the spec leaves without work.
pub(super) fn unserved(spec: &SnapshotStackSpec, context: &Context) -> Option<Problem> {
    let found =
        first(&per_node(), context).ok()?.filter(|_| spec.controller.distributed_snapshotting == Some(false))?;
    Some(Problem::invalid(format!(
        "{} takes snapshots on each node, and is given none while spec.controller.distributedSnapshotting is false; \
         remove that field",
        found.id()
    )))
}

/// Our group CRDs convert nothing, and would drop the members of such a snapshotter's group snapshots.
pub(super) fn check_groups(spec: &SnapshotStackSpec, context: &Context) -> Result<(), Problem> {
    let Some(found) = first(&old_with_groups(), context)?.filter(|_| spec.group_snapshots) else { return Ok(()) };
    let message = format!(
        "{} takes group snapshots with a snapshotter older than 8.4, and under this stack's CRDs none of them could be \
         restored; upgrade that sidecar, or turn its group snapshots off",
        found.id()
    );
    Err(Problem::new(Reason::Conflict, message))
}

fn first<'a>(inputs: &[Input], context: &'a Context) -> Result<Option<&'a Object>, Problem> {
    let lists: Vec<&[Object]> = inputs.iter().map(|input| context.list(input)).collect::<Result<_, _>>()?;
    Ok(lists.into_iter().find_map(<[Object]>::first))
}

fn per_node() -> Vec<Input> {
    running(NODE_SNAPSHOTTER)
}

fn old_with_groups() -> Vec<Input> {
    running(OLD_GROUP_SNAPSHOTTER)
}

fn running(program: &str) -> Vec<Input> {
    ["DaemonSet", "Deployment", "StatefulSet"].map(|kind| Input::running(kind, program)).into()
}
