//! The guard.

use crate::model::ownership::Owner;
use crate::{Problem, Reason};

pub mod attachment;
pub mod fixed;
pub mod loss;

/// The problem of something that is held, with the command that overrides the hold.
pub fn held(what: &str, cause: &str, owner: &Owner, generation: i64) -> Problem {
    let (kind, name) = (owner.kind.to_lowercase(), &owner.name);
    let force = format!("kubectl annotate --overwrite {kind} {name} csikeeper.io/force-remove={generation}");
    Problem::new(Reason::VolumesInUse, format!("{what} is held {cause}; to strand them instead, run `{force}`"))
}
