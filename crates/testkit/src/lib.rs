//! A throwaway Kubernetes cluster, a sample CSI driver and an image writer for csikeeper's tests.
//!
//! ```no_run
//! use csikeeper_testkit::{Cluster, Options, Tier, command, sample};
//!
//! # fn main() -> anyhow::Result<()> {
//! if !Tier::Nodes.available() {
//!     return Ok(());
//! }
//! let cluster = Cluster::start(&Options { nodes: 1, ..Options::default() })?;
//! cluster.load_image(&sample::image()?)?;
//! let manifests = sample::manifests(&sample::Options::default());
//! command::pipe(cluster.kubectl().args(["apply", "-f", "-"]), &manifests)?;
//! # Ok(())
//! # }
//! ```

pub mod cargo;
mod cluster;
pub mod command;
pub mod digest;
pub mod image;
pub mod json;
pub mod manual;
pub mod metrics;
#[cfg(feature = "proxy")]
pub mod proxy;
pub mod repository;
pub mod sample;
pub mod seed;
mod tier;
pub mod tools;
pub mod wait;

pub use cluster::{AuditEvent, Cluster, DEFAULT_KUBELET_DIR, Options, stop_kept};
pub use tier::{SKIP_LOG_VARIABLE, Tier, corpus, in_ci};
