//! Whether the operator is ready: it is once every kind that it needs can be listed. A standby is ready too, or a
//! rolling update could never replace a leader.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::watch_loop::{Next, Task};
use crate::cluster::watch::Reads;
use crate::reconciler::kind::ManagedKind;

pub(crate) struct Readiness {
    pub(crate) kinds: Vec<Arc<ManagedKind>>,
    pub(crate) ready: Arc<AtomicBool>,
}

impl Task for Readiness {
    async fn round(&mut self, reads: &mut Reads) -> Option<Next> {
        let mut listed = true;
        for kind in self.kinds.iter().filter(|kind| !kind.serving.optional) {
            if let Err(error) = kind.names(reads).await {
                let hint = if error.code() == Some(404) { "; install its CRD" } else { "" };
                tracing::warn!("not ready: cannot list {}: {error}{hint}", kind.source.kind.name);
                listed = false;
            }
        }
        if !self.ready.swap(listed, Ordering::SeqCst) && listed {
            tracing::info!("ready");
        }
        Some(Next::default())
    }
}
