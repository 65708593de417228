//! The guard: no write takes away something that a volume, an attachment, a mount or a snapshot needs.
//!
//! Every write to a driver's objects and pods is put to [`clear`] just before it is sent. A whole revision and a whole
//! removal are judged by the same rule first, so that a change which would be held halfway does not begin.

mod access;
mod change;
mod classes;
mod csi_driver;
mod drivers;
mod fixed;
mod loss;
mod stranding;
#[cfg(test)]
mod tests;

use self::access::Needs;
pub(super) use self::access::accounts_to_keep;
use self::change::Change;
pub(super) use self::csi_driver::{hold_csi_driver_change, hold_csi_driver_changes};
pub(crate) use self::drivers::{counts, mounts, mounts_among, served};
pub(super) use self::fixed::hold_unsafe_change;
use self::stranding::Stranding;
use super::{Decision, ReconcileFacts, Request, Step, Stop, Write};

use crate::state::State;
use crate::{Object, ObjectId, Problem, Reason};

/// The permission to send one write. Only [`clear`] makes one, and the runtime sends nothing without it.
#[derive(Debug)]
pub struct Clearance<'a>(&'a Write);

/// What the guard says of a write.
#[derive(Debug)]
pub enum Ruling<'a> {
    Cleared(Clearance<'a>),
    Held(Problem),
    /// The write takes something away, and the watches show nothing that needs it. They may lag, so ask again with
    /// [current](ReconcileFacts::is_current) facts.
    Unconfirmed,
}

/// Lets a write be sent, or says why it is held. A write that takes nothing away needs no fact.
pub fn clear<'a>(request: &Request, state: &State, write: &'a Write, facts: &ReconcileFacts) -> Step<Ruling<'a>> {
    let Some(change) = Change::of_write(write) else { return Ok(Ruling::Cleared(Clearance(write))) };
    // A plan's watches do not show what it has deleted, and nothing has to wake it later.
    if request.is_plan() && !facts.is_current {
        return Ok(Ruling::Unconfirmed);
    }
    let unsafe_change = match write {
        Write::Update { body, live, .. } | Write::Recreate { body, live } => {
            hold_csi_driver_change(request, live, body, facts)?
        }
        _ => None,
    };
    Ok(match unsafe_change.or(hold(request, state, &change, facts)?.outcome) {
        Some(problem) => Ruling::Held(problem),
        None if facts.is_current => Ruling::Cleared(Clearance(write)),
        None => Ruling::Unconfirmed,
    })
}

/// Whether a clearance that was given on these facts may rest on this object staying as it is.
///
/// The guard counts only on objects that it has read one by one, and on another snapshot controller. What it finds in
/// any other list can only hold a write.
pub fn may_count_on(id: &ObjectId, facts: &ReconcileFacts) -> bool {
    facts.objects.contains_key(id)
        || facts.watched.contains_key(id)
        || facts.managed.contains_key(id)
        || facts.snapshot_controllers.iter().flatten().any(|controller| controller == id)
}

impl<'a> Clearance<'a> {
    pub fn into_write(self) -> &'a Write {
        self.0
    }
}

/// Why an object that the spec has dropped stays for now, though nothing is wrong with the spec. That is so of a class
/// that is in use, of rights that pods outside the spec still use, and of a workload's last binding.
pub(super) fn lingers(
    request: &Request,
    state: &State,
    id: &ObjectId,
    facts: &ReconcileFacts,
) -> Step<Option<Problem>> {
    if request.controls.forced {
        return Ok(None);
    }
    let stranding = Stop::catch(still_in_use(request, state, &Change::deleting(id), facts))?;
    // If the operator cannot tell, the write itself is held and says so.
    Ok(stranding.ok().flatten().map(|stranding| {
        let (holders, force) = (stranding.holders, force_command(request));
        let message =
            format!("{id} is no longer in the spec, and stays for {holders}; to delete it now, run `{force}`");
        Problem::new(Reason::VolumesInUse, message)
    }))
}

/// Why the whole driver cannot be removed yet.
pub(super) fn hold_removal(
    request: &Request,
    state: &State,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    hold(request, state, &Change::of_removal(request, state), facts)
}

/// Why a revision of these objects cannot take the place of what is live.
pub(super) fn hold_revision<'a>(
    request: &Request,
    state: &State,
    objects: impl IntoIterator<Item = &'a Object>,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    hold(request, state, &Change::of_revision(state, objects), facts)
}

/// Holds a change that would strand something, and also one for which the operator cannot tell.
fn hold(
    request: &Request,
    state: &State,
    change: &Change<'_>,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    if request.controls.forced {
        return Ok(Decision::new(None));
    }
    let stranding = Stop::catch(stranding(request, state, change, facts))?;
    let cause = match &stranding {
        Ok(None) => return Ok(Decision::new(None)),
        Ok(Some(Stranding { what, holders, until })) => {
            format!("{what} is held by {holders}, and goes on once {until}")
        }
        Err(refusal) => {
            format!("{change} is held because the operator cannot tell whether volumes are in use: {refusal}")
        }
    };
    let message = format!("{cause}; to strand them instead, run `{}`", force_command(request));
    Ok(Decision::new(Some(Problem::new(Reason::VolumesInUse, message))).retried_if(stranding.is_err()))
}

fn stranding(request: &Request, state: &State, change: &Change<'_>, facts: &ReconcileFacts) -> Step<Option<Stranding>> {
    if let Some(stranding) = loss::of_services(request, state, change, facts)? {
        return Ok(Some(stranding));
    }
    match access::of_the_spec(request, state, (change, Needs::Known), facts)? {
        None if change.is_one_write() => still_in_use(request, state, change, facts),
        stranding => Ok(stranding),
    }
}

/// What uses an object that the spec may rightly drop.
fn still_in_use(
    request: &Request,
    state: &State,
    change: &Change<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<Stranding>> {
    if let Some(id) = change.gone.first() {
        let stranding = match Stranding::of(change, classes::users(id, facts)?) {
            None if access::of_the_spec(request, state, (change, Needs::Known), facts)?.is_none() => {
                access::of_the_spec(request, state, (change, Needs::Possible), facts)?
            }
            stranding => stranding,
        };
        if stranding.is_some() {
            return Ok(stranding);
        }
    }
    access::of_others(request, state, change, facts)
}

fn force_command(request: &Request) -> String {
    let (resource, generation) = (request.owner.for_kubectl(), request.controls.generation);
    format!("kubectl annotate --overwrite {resource} csikeeper.io/force-remove={generation}")
}
