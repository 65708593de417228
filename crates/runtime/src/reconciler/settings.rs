//! The cluster's settings, as the task that observes them hands them to every reconcile.

use csikeeper_core::Problem;
use csikeeper_core::observer::ObservedConfig;
use tokio::sync::watch;

use crate::cluster::client::{Error, Failure, TIMEOUT};

/// The values to render with. There are none until the first round of observation has ended.
#[derive(Clone, Default)]
pub(crate) struct Published(watch::Sender<Option<Result<ObservedConfig, Problem>>>);

impl Published {
    /// Waits for the first round. A problem means that the stored values cannot be read.
    pub(super) async fn loaded(&self) -> Result<ObservedConfig, Failure> {
        let mut receiver = self.0.subscribe();
        let loaded = tokio::time::timeout(TIMEOUT, receiver.wait_for(Option::is_some)).await;
        let loaded = loaded.ok().and_then(|loaded| loaded.ok()?.clone());
        Ok(loaded.ok_or_else(|| Error::TimedOut("the cluster's settings cannot be read".into()))??)
    }

    pub(crate) fn is(&self, values: &Result<ObservedConfig, Problem>) -> bool {
        self.0.borrow().as_ref() == Some(values)
    }

    pub(crate) fn set(&self, values: Result<ObservedConfig, Problem>) {
        self.0.send_replace(Some(values));
    }
}
