//! Applying one object: what it waits for, what it should be, whose it is, and which write brings it there.

mod compare;
pub mod content;
mod contest;
pub mod definition;
mod exemption;
pub mod fields;
mod identity;
mod local;
pub mod merge;
mod migration;
mod note;
pub mod owner_references;
mod prepare;
pub mod prerequisite;
mod recreation;
mod selectors;
mod stamps;
pub mod strategy;
mod surge;
pub mod takeover;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::compare::{Action, Claim, check_creation, claim, compare, create, mark, try_takeover};
pub use self::contest::Contests;
pub use self::local::as_applied;
pub use self::note::{Note, Repair};
pub use self::prepare::{Prepared, prepare};
pub use self::verdict::Verdict;
