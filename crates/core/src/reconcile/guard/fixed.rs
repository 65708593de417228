//! The values that a kind's conventions fix while its driver has volumes.

use super::stranding::Holder;
use crate::model::ownership::Ownership;
use crate::model::topology::DriverTopology;
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::render::conventions::{ALLOW_UNSAFE_CHANGE, Fixed};
use crate::state::State;
use crate::{Object, Problem, Reason};

/// Why a revision with these objects is refused, if it changes a fixed value and the driver has volumes.
pub(crate) fn hold_unsafe_change<'a>(
    request: &Request,
    state: &State,
    objects: impl IntoIterator<Item = &'a Object> + Clone,
    facts: &ReconcileFacts,
) -> Step<Option<Problem>> {
    let resource = &request.resource;
    let Some(read) = request.conventions.fixed.filter(|_| !request.controls.allows_unsafe_change) else {
        return Ok(None);
    };
    let mut changes = Vec::new();
    for object in objects.clone() {
        let new = read(object);
        if !new.is_empty() {
            let old: Vec<Fixed> = earlier_forms(request, state, object, facts)?.flat_map(read).collect();
            changes.extend(new.iter().filter_map(|new| describe_change(&old, new)));
        }
    }
    if changes.is_empty() {
        return Ok(None);
    }
    for driver in DriverTopology::of(objects).drivers_or(resource.name()) {
        if let Some(volume) = facts.storage.volumes_of(driver)?.first() {
            let message = format!(
                "{}: cannot change {} while the driver has volumes, such as {}; {}",
                resource.id(),
                changes.join(" and "),
                Holder::Volume(volume, None),
                remedy(request),
            );
            return Ok(Some(Problem::new(Reason::ImmutableField, message)));
        }
    }
    Ok(None)
}

/// Whether a person has accepted the risk of changing a CSIDriver, by either annotation.
pub(super) fn is_overridden(request: &Request) -> bool {
    request.controls.allows_unsafe_change || request.controls.forced
}

pub(super) fn remedy(request: &Request) -> String {
    let (resource, generation) = (request.owner.for_kubectl(), request.controls.generation);
    format!(
        "undo the change, delete the volumes, or accept the risk with `kubectl annotate --overwrite {resource} \
         {ALLOW_UNSAFE_CHANGE}={generation}`"
    )
}

/// The live object if it is ours, and then the stored one.
fn earlier_forms<'a>(
    request: &Request,
    state: &State,
    object: &Object,
    facts: &'a ReconcileFacts,
) -> Step<impl Iterator<Item = &'a Object> + use<'a>> {
    let id = object.id();
    let live = facts.watched(object.api_version(), &id)?.filter(|live| {
        request.settings.adopt
            || request.owns_by_reference(live)
            || request.owner.claim(live, state.uid(&id)) == Ownership::Ours
    });
    let target = facts.revision(state.target.as_ref())?;
    let stored = target.and_then(|target| target.objects.iter().find(|stored| stored.id() == id));
    Ok(live.into_iter().chain(stored))
}

/// Compares a value with the first of its field in `old`. One that has no old value is free.
fn describe_change(old: &[Fixed], new: &Fixed) -> Option<String> {
    let old = old.iter().find(|old| old.field == new.field).filter(|old| old.value != new.value)?;
    Some(format!("{} from {} to {}", new.field, old.value, new.value))
}
