//! Rollouts: the gate that every change to a node plugin's pods goes through, and what a failure does.

pub mod handover;
pub mod replacement;
mod gate;
#[cfg(test)]
mod gate_tests;
mod record;
mod slots;
pub mod strategy;

pub use gate::{Decision, Policy, Progress};
pub use record::{Controls, Standing};
pub use slots::{Condition, NodePlugin, Plugin, Slot, slots};
