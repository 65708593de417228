//! Rollouts: the wait for the controller, the gate that every change to a node plugin's pods goes through, and what a
//! success or a failure does.

pub mod controller;
mod evidence;
mod failure;
mod gate;
#[cfg(test)]
mod gate_tests;
pub mod handover;
mod history;
mod nodes;
pub mod plugins;
mod record;
pub mod replacement;
mod settle;
#[cfg(test)]
mod tests;
mod volumes;

pub use self::failure::pod_failures;
use self::gate::Policy;
pub use self::gate::Progress;
pub use self::nodes::NodePlugin;
use self::nodes::{Condition, NodeRollout, Plugin};
pub use self::settle::{Assumed, Settlement, assume_success, settle};
