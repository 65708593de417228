//! Applying one object: what it waits for, what it should be, whose it is, and which write brings it there.

mod compare;
pub mod content;
pub mod definition;
pub mod fields;
pub mod merge;
mod migration;
mod note;
pub mod owner_references;
mod prepare;
pub mod prerequisite;
mod selectors;
pub mod strategy;
pub mod takeover;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::compare::{Action, Claim, check_creation, claim, compare, create, mark};
pub use self::note::{FIGHT_REPAIRS, Note, Repair};
pub use self::prepare::{Prepared, prepare};
pub use self::verdict::Verdict;
