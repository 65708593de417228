//! Whether a workload works, judged from its pods and their nodes.

#[cfg(test)]
mod tests;
mod workload;

pub(crate) use self::workload::is_excused;
pub use self::workload::{Health, Subject, assess, no_nodes, subjects};
