//! Trying a driver with a real volume.
//!
//! An operator runs the probe on a schedule when [`Settings::probe`](crate::Settings::probe) is set. The pod runs the
//! operator's image with the arguments [`SUBCOMMAND`] and a folder, and the program must then call [`exercise`].

pub use csikeeper_core::reconcile::probe::SUBCOMMAND;

pub use crate::inspect::probe::{Error, Probe};
pub use crate::process::probe_volume::exercise;
