//! The csikeeper engine as a library.
//!
//! An [`Operator`] keeps the objects of every resource of an [`Operand`] kind: it validates, applies, repairs, prunes
//! and removes them, and reports their status. `examples/vendor.rs` is a complete operator.

mod client;
mod cluster_operator;
mod controller;
#[doc(hidden)]
pub mod diagnosis;
mod discovery;
mod events;
#[doc(hidden)]
pub mod forecast;
mod hash_key;
mod lease;
mod metrics;
mod operator;
mod own_pod;
mod pass;
pub mod probe;
mod probes;
mod rehearsal;
mod serving;
mod settings;
mod store;
mod trigger;
mod watch;
mod webhook;

pub use csikeeper_core::conventions;
pub use csikeeper_core::observer;
pub use csikeeper_core::{
    Context, Input, Installation, Object, ObjectError, ObjectId, Operand, Problem, Reason, Settings, Template, api,
    hook, manifest,
};
pub use csikeeper_core::render::render;
pub use operator::{Error, Operator, Options};
pub use serving::Serving;
pub use trigger::Trigger;
#[doc(hidden)]
pub use webhook::Webhook;
