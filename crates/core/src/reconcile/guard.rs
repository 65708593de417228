//! The guard.

pub mod fixed;
