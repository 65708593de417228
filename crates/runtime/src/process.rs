//! The operator as a process: starting, leading, serving its health, and stopping.

pub(crate) mod health_server;
mod lease;
mod mount_check;
pub(crate) mod operator;
mod own_pod;
pub(crate) mod probe_volume;
