//! One process's connection to the cluster, which all its tasks share.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::client::{Api, Error, Kind};
use super::discovery::Discovery;
use super::watch::Watches;
use super::withdrawals::Withdrawals;

pub(crate) struct Connection {
    pub(crate) api: Api,
    pub(crate) watches: Arc<Watches>,
    pub(crate) discovery: Discovery,
    pub(crate) identity: Identity,
    /// Held through the write of a class that asks to be the default, so that two drivers cannot both find that there
    /// is none.
    pub(super) default_class: Mutex<()>,
    pub(super) withdrawals: Withdrawals,
}

/// Who the operator is.
pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) version: String,
    /// Where it keeps its Lease and its stored state.
    pub(crate) namespace: String,
    pub(crate) image: Option<String>,
}

impl Connection {
    pub(crate) fn new(api: Api, identity: Identity) -> Arc<Self> {
        Self::with(Watches::new(api.clone()), api, identity)
    }

    /// `api` must turn writes into dry runs.
    pub(crate) fn for_plan(api: Api, identity: Identity) -> Arc<Self> {
        Self::with(Watches::for_plan(api.clone()), api, identity)
    }

    fn with(watches: Arc<Watches>, api: Api, identity: Identity) -> Arc<Self> {
        let (discovery, default_class) = (Discovery::default(), Mutex::default());
        Arc::new(Self { api, watches, discovery, identity, default_class, withdrawals: Withdrawals::default() })
    }

    /// `None` if the server does not serve the kind in this version.
    pub(crate) async fn kind(&self, api_version: &str, name: &str) -> Result<Option<Arc<Kind>>, Error> {
        self.discovery.kind(&self.api, api_version, name).await
    }
}
