//! The decisions of a reconcile.

pub mod apply;
pub mod desired;
pub mod guard;
pub mod probe;
pub mod prune;
pub mod rollout;
pub mod status;
