//! What the history says of a revision, so that a person can tell which one to return to.

use std::collections::BTreeSet;

use crate::Object;
use crate::api::PastRevision;
use crate::model::workload;
use crate::object::Clock;
use crate::state::Revision;

/// The status must stay small however large the driver is.
const MAX_ITEMS: usize = 12;

/// `previous` is the revision that this one has replaced.
pub(super) fn entry(revision: &Revision, previous: Option<&Revision>, clock: &Clock) -> PastRevision {
    let mut workloads: Vec<&Object> = revision.objects.iter().filter(|it| workload::is_workload(it)).collect();
    workloads.sort_by_key(|object| !workload::is_node_plugin(object));
    let main = workloads.first().and_then(|it| workload::main_container(it.pod_template()?)?["image"].as_str());
    let images: BTreeSet<&str> = workloads.iter().flat_map(|object| images(object)).map(|(_, image)| image).collect();
    PastRevision {
        revision: revision.id.clone(),
        time: clock.time(),
        version: main.map(|image| workload::image_version(image).to_owned()),
        images: at_most(images.into_iter().map(Into::into).collect()),
        changes: at_most(previous.map(|previous| changes(&previous.objects, &revision.objects)).unwrap_or_default()),
    }
}

/// Names objects and images, and no other value, since one may be a password.
fn changes(old: &[Object], new: &[Object]) -> Vec<String> {
    let mut changes = Vec::new();
    // Workloads come last in a revision, and matter most.
    for object in new.iter().rev() {
        let id = object.id();
        match old.iter().find(|old| old.id() == id) {
            None => changes.push(format!("{id} was added")),
            Some(old) if old == object => {}
            Some(old) => {
                let was = |name: &str| images(old).find(|(other, _)| *other == name).map(|(_, image)| image);
                let updated = images(object).filter(|(name, image)| was(name).is_some_and(|old| old != *image));
                let updated: Vec<String> =
                    updated.map(|(name, image)| format!("{name} to {}", workload::image_version(image))).collect();
                changes.push(if updated.is_empty() {
                    format!("{id} changed")
                } else {
                    format!("{id} updated {}", updated.join(", "))
                });
            }
        }
    }
    let removed = old.iter().map(Object::id).filter(|id| new.iter().all(|object| object.id() != *id));
    changes.extend(removed.map(|id| format!("{id} was removed")));
    changes
}

/// Each container's name and image.
fn images(object: &Object) -> impl Iterator<Item = (&str, &str)> {
    let containers = object.pod_template().into_iter().flat_map(workload::containers);
    containers.filter_map(|container| container["name"].as_str().zip(container["image"].as_str()))
}

fn at_most(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MAX_ITEMS {
        let more = items.split_off(MAX_ITEMS - 1).len();
        items.push(format!("and {more} more"));
    }
    items
}
