//! Rollouts: the wait for the controller, the gate that every change to a node plugin's pods goes through, and what a
//! success or a failure does.

pub mod closure;
pub mod controller;
pub mod eviction;
mod evidence;
mod failure;
mod gate;
#[cfg(test)]
mod gate_tests;
pub mod handover;
mod history;
pub mod mount_check;
mod nodes;
pub mod plugins;
mod record;
pub mod replacement;
mod settle;
#[cfg(test)]
mod tests;
mod volumes;
pub(crate) mod window;

pub use self::failure::{node_failure, pod_failures};
use self::gate::Policy;
pub use self::gate::Progress;
pub use self::nodes::NodePlugin;
use self::nodes::{Access, Condition, MountVerdict, NodeRollout, Plugin};
pub use self::settle::{Assumed, Settlement, assume_success, settle};
