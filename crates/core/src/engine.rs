//! The decisions that the runtime and the command line act on. They are public only because those are other crates,
//! which require this exact version: nothing here is an interface for other programs.

#![allow(missing_docs)]

mod clock;
pub mod cluster_operator;
pub mod config_status;
pub mod content;
pub mod default_class;
pub mod definition;
pub mod diagnosis;
mod digest;
pub mod fields;
mod fit;
pub mod fixed;
pub mod forecast;
pub mod handover;
pub mod health;
pub mod lineage;
pub mod observation;
pub mod overview;
mod ownership;
pub(crate) mod placement;
mod plan;
pub mod prerequisite;
pub mod probe;
pub mod redact;
pub mod refusal;
mod revision;
pub mod rollout;
pub mod running;
mod state;
pub mod status;
pub mod succession;
pub mod takeover;
pub mod tls;
pub mod usage;

pub use clock::Clock;
pub use digest::Digest;
pub use fit::{fingerprint, fit, same_content};
pub(crate) use ownership::CREATE_ONLY;
pub use ownership::{Claim, OWNER_KEY, Owner, Retention, is_create_only};
pub(crate) use plan::apply_order;
pub use plan::{Plan, Wave, namespace_for};
pub use revision::Revision;
pub use state::{Entry, FORMAT, State};

pub use crate::names::{is_label, is_subdomain};
pub use crate::object::{LAST_APPLIED, group_of};
pub use crate::render::render_with;
pub use crate::scope::defines;
