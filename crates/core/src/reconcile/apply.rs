//! Applying.

pub mod content;
pub mod default_class;
pub mod definition;
pub mod fields;
pub mod merge;
pub mod owner_references;
pub mod prerequisite;
pub mod selectors;
pub mod takeover;
