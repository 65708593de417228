//! Changes that are refused while a driver has volumes.

use crate::render::conventions::{ALLOW_UNSAFE_CHANGE, Fixed};
use crate::{Object, Problem, Reason};

/// Whether the resource's annotation permits an unsafe change in its current generation.
pub fn is_overridden(resource: &Object) -> bool {
    resource.annotation(ALLOW_UNSAFE_CHANGE) == Some(&generation(resource))
}

/// Describes each value that differs from the first of its field in `old`. One with no old value is free.
pub fn changes(old: &[Fixed], new: &[Fixed]) -> Vec<String> {
    let change = |new: &Fixed| {
        let old = old.iter().find(|old| old.field == new.field).filter(|old| old.value != new.value)?;
        Some(format!("{} from {} to {}", new.field, old.value, new.value))
    };
    new.iter().filter_map(change).collect()
}

pub fn refusal(resource: &Object, changes: &[String], volume: &str) -> Problem {
    let message = format!(
        "{}: cannot change {} while the driver has volumes, such as PersistentVolume {volume}; undo the change, delete \
         the volumes, or accept the risk with `kubectl annotate --overwrite {} {} {ALLOW_UNSAFE_CHANGE}={}`",
        resource.id(),
        changes.join(" and "),
        resource.kind().to_lowercase(),
        resource.name(),
        generation(resource),
    );
    Problem::new(Reason::ImmutableField, message)
}

fn generation(resource: &Object) -> String {
    resource.json()["metadata"]["generation"].to_string()
}
