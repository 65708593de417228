//! The decisions of a reconcile, one module for each stage.
//!
//! A decision is a pure function of the [`Request`], the stored state and the [`ReconcileFacts`]. When it lacks a
//! fact it stops with a [`Need`], and the runtime gathers that and asks again. When it has them all it returns a
//! [`Decision`], which the runtime carries out.

pub mod admit;
pub mod apply;
pub mod audit;
pub mod certificates;
pub mod chart;
mod decision;
pub mod default_class;
pub mod desired;
pub mod events;
mod facts;
pub mod guard;
mod health;
pub mod lifecycle;
pub mod masking;
mod object_list;
mod orphans;
pub mod probe;
mod progress;
pub mod prune;
pub mod pull_secrets;
pub mod rehearsal;
mod request;
pub mod rollout;
#[cfg(test)]
pub(crate) mod scenario;
#[cfg(test)]
mod search;
pub mod startup_taint;
pub mod status;
mod tokens;
mod write;

pub use self::decision::{Decision, Requeue};
pub use self::facts::{DryRun, Need, Query, ReconcileFacts, Step, Stop};
pub use self::progress::{ApplyProgress, RolloutPhase};
pub use self::request::{Controls, Mode, Request};
pub use self::write::{ChangeSet, PatchPurpose, Precondition, Rejection, Target, Write};
