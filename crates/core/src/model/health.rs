//! Whether a workload works, judged from its pods and their nodes.

#[cfg(test)]
mod tests;
mod workload;

pub use self::workload::{Health, Subject, assess, no_nodes, subjects};
pub(crate) use self::workload::{is_excused, no_controller};
