//! Every request and every watch.
//!
//! A reconcile reaches the API server only through [`Cluster`], which answers its queries (`gather`) and sends the
//! writes that the guard has cleared (`writer`).

pub(crate) mod capabilities;
pub(crate) mod client;
pub(crate) mod connection;
mod definitions;
pub(crate) mod diagnosis;
pub(crate) mod discovery;
pub(crate) mod dry_run;
pub(crate) mod events;
mod gather;
mod lookup;
pub(crate) mod memo;
pub(crate) mod probe_runner;
mod resource;
mod storage;
pub(crate) mod time;
pub(crate) mod watch;
pub(crate) mod withdrawals;
mod writer;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use csikeeper_core::model::storage::Usage;
use csikeeper_core::object::Digest;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::client::Kind;
use self::connection::{Connection, Identity};
pub(crate) use self::lookup::Located;
use self::memo::Memos;
use self::watch::Reads;
use self::withdrawals::Judging;

/// The cluster, as the reconciles of one resource see it.
pub(crate) struct Cluster {
    /// Private, so that no stage of a reconcile can send a write past the guard.
    connection: Arc<Connection>,
    /// The kind of the resource.
    kind: Kind,
    /// Starts the resource's next reconcile.
    wake: Arc<Notify>,
    /// The kinds that were asked for and are not served.
    unserved: Memos<()>,
    /// Whether the APIs that a chart tests are served.
    served_apis: Memos<capabilities::Served>,
    /// By a DaemonSet's UID: its template, and the hash that its controller gives that.
    template_hashes: HashMap<String, (Digest, String)>,
    /// Which pods use the driver on each node, for as long as the reconciles read all pods.
    usage: Weak<Mutex<Usage>>,
}

impl Cluster {
    pub(crate) fn new(connection: Arc<Connection>, kind: Kind, wake: Arc<Notify>) -> Self {
        Self {
            connection,
            kind,
            wake,
            unserved: Memos::default(),
            served_apis: Memos::default(),
            template_hashes: HashMap::new(),
            usage: Weak::new(),
        }
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.connection.identity
    }

    /// A new set of subscriptions, each of which starts a reconcile.
    pub(crate) fn reads(&self) -> Reads {
        self.connection.watches.reads(&self.wake)
    }

    /// Waits for the turn to take something away, and gives the reads on which to judge that.
    pub(crate) async fn turn_to_take_away(&self) -> (Judging, Reads) {
        (self.connection.withdrawals.judge().await, self.connection.watches.current())
    }

    /// Starts a reconcile. A changed spec has every kind asked for again.
    pub(crate) fn begin(&mut self, spec_has_changed: bool) {
        self.unserved.begin(|()| !spec_has_changed);
        self.served_apis.begin(|_| !spec_has_changed);
    }

    /// Ends a reconcile, and says when to ask for a kind again.
    pub(crate) fn end(&mut self) -> Option<Instant> {
        self.unserved.end().into_iter().chain(self.served_apis.end()).min()
    }
}
