//! The decisions of csikeeper, as pure functions over values: no async, no I/O and no clock.
//!
//! [`api`] holds the resource types. A resource that implements [`Operand`] is turned into objects by [`render()`].
//! The `csikeeper-runtime` crate keeps those objects in a cluster.

// The hidden modules are public only because the runtime and the command line are other crates, which require this
// exact version. Nothing in them is an interface for other programs, unless it is exported below.
pub mod api;
#[doc(hidden)]
pub mod chart;
#[cfg(test)]
mod fuzz;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod inspect;
pub mod manifest;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod object;
mod patch;
#[doc(hidden)]
pub mod reconcile;
#[doc(hidden)]
pub mod render;
#[doc(hidden)]
pub mod state;
#[doc(hidden)]
pub mod webhook;

pub use model::input::Input;
#[doc(hidden)]
pub use object::decode::{decode, decode_strictly};
pub use object::problem::{Problem, Reason};
pub use object::{Object, ObjectError, ObjectId};
pub use render::context::Context;
pub use render::installation::Installation;
pub use render::operand::{Operand, Settings};
pub use render::template::Template;
pub use render::{conventions, hook, observer, render};
