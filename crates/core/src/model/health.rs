//! Whether a workload works, judged from its pods and their nodes.

#[cfg(test)]
mod tests;
mod workload;

pub(crate) use self::workload::is_excused;
pub use self::workload::{Health, Subject, assess, no_nodes, subjects};
// The views that `assess` takes.
pub use super::event::WarningView;
pub use super::node::{NodeSet, NodeView, Registrations};
pub use super::pod::PodView;
pub(crate) use super::pod::{PodState, Verdict};
pub use super::workload::WorkloadView;
