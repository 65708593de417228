//! Work that a command does once, with no running operator.
//!
//! This is public only for the `csikeeper` command: nothing here is an interface for other programs.

pub mod doctor;
pub mod plan;
pub(crate) mod probe;
pub mod why;
