//! The fields of a CSIDriver that say how volumes are set up. One that was set up one way cannot be torn down another.

use super::fixed::{is_overridden, remedy};
use super::stranding::Holder;
use crate::model::kind::CSI_DRIVER;
use crate::reconcile::{ReconcileFacts, Request, Step, Stop};
use crate::state::State;
use crate::{Object, Problem, Reason};

#[derive(Clone, Copy)]
pub(super) enum UnsafeField {
    AttachRequired,
    /// This one of the `volumeLifecycleModes` is dropped.
    Mode(&'static str),
}

pub(super) fn requires_attachment(driver: &Object) -> bool {
    driver.json()["spec"]["attachRequired"] != false
}

/// The field whose change from `old` to `new` existing volumes may not survive, if they are CSIDrivers.
pub(super) fn unsafe_field(old: &Object, new: &Object) -> Option<UnsafeField> {
    unsafe_fields(old, new).next()
}

/// Why `new` cannot take the place of `old`.
pub(crate) fn hold_csi_driver_change(
    request: &Request,
    old: &Object,
    new: &Object,
    facts: &ReconcileFacts,
) -> Step<Option<Problem>> {
    for field in unsafe_fields(old, new).filter(|_| !is_overridden(request)) {
        let holder = if let UnsafeField::Mode("Ephemeral") = field {
            let mounts = facts.storage.mounts_of(&[new.name().to_owned()])?;
            mounts.pods().find(|pod| mounts.is_inline(pod)).map(|pod| format!("that of pod {}", pod.name))
        } else {
            facts.storage.volumes_of(new.name())?.first().map(|volume| Holder::Volume(volume, None).to_string())
        };
        let what = match field {
            UnsafeField::AttachRequired => "spec.attachRequired cannot change".to_owned(),
            UnsafeField::Mode(mode) => format!("spec.volumeLifecycleModes cannot lose {mode}"),
        };
        if let Some(holder) = holder {
            let message =
                format!("{}: {what} while the driver has volumes, such as {holder}; {}", new.id(), remedy(request));
            return Ok(Some(Problem::new(Reason::ImmutableField, message)));
        }
    }
    Ok(None)
}

/// Compares the objects of a new revision with the stored target's, because the live CSIDriver may have been deleted.
pub(crate) fn hold_csi_driver_changes(
    request: &Request,
    state: &State,
    objects: &[&Object],
    facts: &ReconcileFacts,
) -> Step<Vec<Problem>> {
    let Some(target) = facts.revision(state.target.as_ref())? else { return Ok(Vec::new()) };
    let mut problems = Vec::new();
    for new in objects.iter().filter(|object| object.kind() == "CSIDriver") {
        if let Some(old) = target.objects.iter().find(|old| old.id() == new.id()) {
            let hold = Stop::catch(hold_csi_driver_change(request, old, new, facts))?;
            problems.extend(hold.unwrap_or_else(|refusal| Some(refusal.explain(&new.id(), "persistentvolumes"))));
        }
    }
    Ok(problems)
}

fn unsafe_fields(old: &Object, new: &Object) -> impl Iterator<Item = UnsafeField> {
    let supports = |driver: &Object, mode: &str| match driver.items("/spec/volumeLifecycleModes") {
        [] => mode == "Persistent",
        modes => modes.iter().any(|listed| listed == mode),
    };
    let attachment = (requires_attachment(old) != requires_attachment(new)).then_some(UnsafeField::AttachRequired);
    let modes = ["Persistent", "Ephemeral"].into_iter().filter(move |mode| supports(old, mode) && !supports(new, mode));
    attachment.into_iter().chain(modes.map(UnsafeField::Mode)).filter(|_| CSI_DRIVER.is_of(&new.id()))
}
