//! The decisions of csikeeper, as pure functions over values: no async, no I/O and no clock.
//!
//! [`api`] holds the resource types. A resource that implements [`Operand`] is turned into objects by [`render`].
//! The `csikeeper-runtime` crate keeps those objects in a cluster.

#[doc(hidden)]
pub mod admission;
pub mod api;
mod cluster;
pub mod conventions;
mod decode;
#[doc(hidden)]
pub mod engine;
#[cfg(test)]
mod fuzz;
pub mod hook;
#[doc(hidden)]
pub mod import;
mod input;
mod installation;
mod lint;
pub mod manifest;
mod names;
mod nulls;
mod object;
pub mod observer;
mod operand;
mod patch;
mod plugin;
mod problem;
mod render;
mod scope;
mod snapshot;
mod template;
mod workload;

#[doc(hidden)]
pub use decode::{decode, decode_strictly};
pub use input::{Context, Input};
pub use installation::Installation;
pub use object::{Object, ObjectError, ObjectId};
pub use operand::{Operand, Settings};
pub use problem::{Problem, Reason};
pub use render::render;
pub use template::Template;
