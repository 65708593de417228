//! Every documented item of the libraries, with its type. If one is removed or changed, this does not compile.
//!
//! The functions are never called. A struct is taken apart, and an enum is matched, with no `..` or `_` wherever a
//! program may do so, since a new field or variant would break that program.

#![allow(dead_code, clippy::type_complexity, clippy::items_after_statements)]

/// Compiles only if the type has the bounds.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {{
        fn check<Subject: $($bounds)+>() {}
        check::<$type>();
    }};
}

mod core_api_chart;
mod core_api_cluster;
mod core_api_driver;
mod core_api_nodes;
mod core_api_status;
mod core_conventions;
mod core_extension;
mod core_manifest;
mod core_root;
mod operand;
mod pki;
mod pmem;
mod reexports;
mod runtime;

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use csikeeper_core::api::annotations;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The traits that the compiler gives a type by itself, and that a new private field can take away.
trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
trait Plain: Auto + Clone + Debug + PartialEq {}
trait Data: Plain + Serialize + DeserializeOwned {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Auto for T {}
impl<T: Auto + Clone + Debug + PartialEq> Plain for T {}
impl<T: Plain + Serialize + DeserializeOwned> Data for T {}

#[test]
fn every_released_constant_has_the_same_value() {
    assert_eq!(annotations::FORCE_REMOVE, "csikeeper.io/force-remove");
    assert_eq!(annotations::PAUSED, "csikeeper.io/paused");
    assert_eq!(annotations::PIN_REVISION, "csikeeper.io/pin-revision");
    assert_eq!(annotations::PROMOTE, "csikeeper.io/promote");
    assert_eq!(annotations::REGENERATE, "csikeeper.io/regenerate");
    assert_eq!(annotations::RETRY, "csikeeper.io/retry");
    assert_eq!(csikeeper_core::conventions::ALLOW_UNSAFE_CHANGE, "csikeeper.io/allow-unsafe-change");
    assert_eq!(csikeeper_core::Installation::PORT, 8080);
    assert_eq!(csikeeper_pmem::IMAGE_KEY, "image");
    assert_eq!(csikeeper_runtime::probe::SUBCOMMAND, "probe-volume");
}
