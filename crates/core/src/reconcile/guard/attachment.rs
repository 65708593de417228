//! A CSIDriver's `attachRequired`. Volumes that were set up one way cannot be torn down the other.

use crate::reconcile::{ReconcileFacts, Step, Stop};
use crate::state::State;
use crate::{Object, Problem, Reason};

/// Why `new` cannot take the place of `old`, if they are CSIDrivers that differ in it and the driver has volumes.
pub(crate) fn hold_attachment_change(old: &Object, new: &Object, facts: &ReconcileFacts) -> Step<Option<Problem>> {
    let attaches = |driver: &Object| driver.json()["spec"]["attachRequired"] != false;
    if !new.is("storage.k8s.io", "CSIDriver") || attaches(old) == attaches(new) {
        return Ok(None);
    }
    Ok(facts.storage.volumes_of(new.name())?.first().map(|volume| {
        let message = format!(
            "{}: spec.attachRequired cannot change while the driver has volumes, such as PersistentVolume {}; undo the \
             change, or delete the volumes first",
            new.id(),
            volume.name
        );
        Problem::new(Reason::ImmutableField, message)
    }))
}

/// Compares the objects of a new revision with the stored target's, because the live CSIDriver may have been deleted.
pub(crate) fn hold_attachment_changes(
    state: &State,
    objects: &[&Object],
    facts: &ReconcileFacts,
) -> Step<Vec<Problem>> {
    let Some(target) = facts.revision(state.target.as_ref())? else { return Ok(Vec::new()) };
    let mut problems = Vec::new();
    for new in objects.iter().filter(|object| object.kind() == "CSIDriver") {
        if let Some(old) = target.objects.iter().find(|old| old.id() == new.id()) {
            let hold = Stop::catch(hold_attachment_change(old, new, facts))?;
            problems.extend(hold.unwrap_or_else(|refusal| Some(refusal.explain(&new.id(), "persistentvolumes"))));
        }
    }
    Ok(problems)
}
