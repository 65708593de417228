//! Rollouts: the gate that every change to a node plugin's pods goes through, and what a failure does.

mod gate;
#[cfg(test)]
mod gate_tests;
pub mod handover;
mod record;
pub mod replacement;
mod slots;
pub mod strategy;

pub use gate::{Decision, Policy, Progress};
pub use record::{Controls, Standing};
pub use slots::{Condition, NodePlugin, Plugin, Slot, slots};
