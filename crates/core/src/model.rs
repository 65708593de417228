//! Typed views of a cluster: what is there. The guard, the rollout, `plan` and `doctor` all judge from these.

pub(crate) mod admission;
pub(crate) mod container;
pub mod content;
pub mod event;
pub mod health;
pub(crate) mod input;
pub mod kind;
pub(crate) mod known_drivers;
pub mod lease;
pub mod live_workload;
pub mod managed;
pub mod node;
pub mod ownership;
pub(crate) mod placement;
pub mod pod;
pub mod provider;
pub mod rbac;
pub mod refusal;
pub mod running;
pub(crate) mod selector;
pub(crate) mod sidecars;
pub mod storage;
pub mod topology;
pub mod wave;
pub mod workload;
