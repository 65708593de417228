//! Every request and every watch.

pub(crate) mod client;
pub(crate) mod discovery;
pub(crate) mod dry_run;
pub(crate) mod events;
pub(crate) mod time;
pub(crate) mod watch;
