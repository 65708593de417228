//! Rollouts: the gate that every change to a node plugin's pods goes through, and what a failure does.

mod gate;
#[cfg(test)]
mod gate_tests;
pub mod handover;
mod record;
pub mod replacement;
mod slots;
pub mod strategy;

pub use gate::{GateDecision, Policy, Progress};
pub use record::{Controls, RolloutPhase};
pub use slots::{Condition, NodePlugin, NodeRollout, Plugin, slots};
