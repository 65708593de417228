//! Whether a workload works, judged from its pods and their nodes.

mod pod;
#[cfg(test)]
mod tests;
mod views;
mod workload;

pub use pod::PodView;
pub(crate) use pod::{PodState, Verdict};
pub(crate) use views::Distribution;
pub use views::{NodeView, Registrations, WarningView, WorkloadView};
pub use workload::{Health, NodeSet, Subject, assess, no_nodes, subjects};
