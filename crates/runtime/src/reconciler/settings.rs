//! The cluster's settings, as the task that observes them hands them to every reconcile.

use csikeeper_core::observer::ObservedConfig;
use csikeeper_core::{Problem, Reason};
use tokio::sync::watch;

/// The values to render with. There are none until the first round of observation has ended.
#[derive(Clone, Default)]
pub(crate) struct Published(watch::Sender<Option<Result<ObservedConfig, Problem>>>);

impl Published {
    /// Waits for the first round. An error means that the stored values cannot be read.
    pub(super) async fn loaded(&self) -> Result<ObservedConfig, Problem> {
        let mut receiver = self.0.subscribe();
        let loaded = receiver.wait_for(Option::is_some).await.ok().and_then(|loaded| loaded.clone());
        loaded.unwrap_or_else(|| Err(Problem::new(Reason::Deploying, "the cluster's settings are not loaded yet")))
    }

    pub(crate) fn is(&self, values: &Result<ObservedConfig, Problem>) -> bool {
        self.0.borrow().as_ref() == Some(values)
    }

    pub(crate) fn set(&self, values: Result<ObservedConfig, Problem>) {
        self.0.send_replace(Some(values));
    }
}
