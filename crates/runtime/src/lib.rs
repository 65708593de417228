//! The csikeeper engine as a library.
//!
//! An [`Operator`] keeps the objects of every resource of an [`Operand`] kind: it validates, applies, repairs, prunes
//! and removes them, and reports their status. `examples/vendor.rs` is a complete operator.

mod cluster;
#[doc(hidden)]
pub mod helm;
#[doc(hidden)]
pub mod inspect;
mod metrics;
pub mod probe;
mod process;
mod reconciler;
mod store;
mod tasks;
mod webhook;

/// The API client. It is public only for the `csikeeper` command, and is no interface for other programs.
#[doc(hidden)]
pub mod client {
    pub use crate::cluster::client::{Api, Error, List, Propagation, Query};
}

pub use csikeeper_core::conventions;
pub use csikeeper_core::observer;
pub use csikeeper_core::reconcile::rehearsal::{Outcome, Rehearsal};
pub use csikeeper_core::render::render;
pub use csikeeper_core::{
    Context, Input, Installation, Object, ObjectError, ObjectId, Operand, Problem, Reason, Settings, Template, api,
    hook, manifest,
};
pub use inspect::plan::Plan;
pub use process::operator::{Error, Operator, Options};
pub use reconciler::serving::Serving;
#[doc(hidden)]
pub use tasks::closures::open_nodes;
pub use tasks::trigger::Trigger;
#[doc(hidden)]
pub use webhook::Webhook;
pub use {k8s_openapi, kube, schemars, serde, serde_json};

/// Has the examples in the manual's page on the library run as tests.
#[cfg(doctest)]
#[doc = include_str!("../GUIDE.md")]
struct Guide;
