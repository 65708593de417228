//! A CSIDriver's `attachRequired`, which must not change while it has volumes.

use crate::{Object, ObjectId, Problem, Reason};

/// Whether two CSIDrivers differ in `attachRequired`. Volumes that were set up one way cannot be torn down the other.
pub fn changes_attachment(old: &Object, new: &Object) -> bool {
    let attaches = |driver: &Object| driver.json()["spec"]["attachRequired"] != false;
    new.is("storage.k8s.io", "CSIDriver") && attaches(old) != attaches(new)
}

pub fn attachment_in_use(id: &ObjectId, volume: &str) -> Problem {
    Problem::new(
        Reason::ImmutableField,
        format!(
            "{id}: spec.attachRequired cannot change while the driver has volumes, such as PersistentVolume {volume}; \
             undo the change, or delete the volumes first"
        ),
    )
}

/// Whether the problem is that a webhook among `objects` did not answer. A driver's own must not lock out its repair.
pub fn is_own_webhook(problem: &Problem, objects: &[Object]) -> bool {
    let mut names = objects.iter().flat_map(|object| object.items("/webhooks")).map(|webhook| &webhook["name"]);
    names.any(|name| problem.message().contains(&format!("failed calling webhook {name}")))
}
