//! The loops that run for as long as the operator does.

pub(crate) mod closures;
pub(crate) mod cluster_operator;
pub(crate) mod readiness;
pub(crate) mod settings;
pub(crate) mod trigger;
mod turns;
pub(crate) mod watch_loop;
pub(crate) mod workers;
