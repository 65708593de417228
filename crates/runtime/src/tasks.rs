//! The loops that run for as long as the operator does.

pub(crate) mod cluster_operator;
pub(crate) mod controller;
pub(crate) mod settings;
pub(crate) mod trigger;
