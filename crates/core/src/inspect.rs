//! Explaining a cluster to a person: what a change would do, what is wrong, and how the drivers stand.

pub mod doctor;
pub mod plan;
pub mod status;
pub mod text;
pub mod why;
