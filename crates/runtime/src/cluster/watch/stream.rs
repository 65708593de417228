//! One list-and-watch that runs until it is dropped, and that says whenever it is not following the cluster.

use std::pin::pin;
use std::time::Duration;

use csikeeper_core::model::refusal::Refusal;
use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::Source;
use crate::cluster::client::{Api, Error, Lean, Page, TIMEOUT, with_type};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(15);
/// After this many failures in a row, readers are told instead of being kept waiting.
const FAILURES_UNTIL_STALE: u32 = 3;
/// A watch that lasts this long has worked.
const WORKS_AFTER: Duration = Duration::from_secs(1);
/// The server ends a watch after 290 seconds, so one that is silent for longer has lost its connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(295);

pub(super) enum Change {
    Listing,
    Listed(Value),
    ListDone,
    Applied(Value),
    Deleted(Value),
    /// Changes may be missed until the next `Resumed` or `ListDone`.
    Interrupted,
    Resumed,
    /// The kind is not served or may not be read, or the interruption lasts.
    Failed(Error),
}

pub(super) struct Follower {
    api: Api,
    source: Source,
    metadata_only: bool,
    page_size: u32,
    sink: Box<dyn Fn(Change) + Send + Sync>,
    /// Where a watch goes on from. `None` calls for a list.
    version: Option<String>,
    /// Whether readers have been told of a failure. Only a list with a working watch after it ends that.
    has_failed: bool,
    failures: u32,
}

impl Follower {
    pub(super) fn new(
        api: Api,
        source: Source,
        metadata_only: bool,
        page_size: u32,
        sink: Box<dyn Fn(Change) + Send + Sync>,
    ) -> Self {
        Self { api, source, metadata_only, page_size, sink, version: None, has_failed: false, failures: 0 }
    }

    pub(super) async fn run(mut self) {
        loop {
            let Err(error) = self.follow().await else { continue };
            self.failures = self.failures.saturating_add(1);
            let plural = self.source.kind.plural.to_string();
            let is_final = matches!(error.code(), Some(400 | 403..=405));
            // An expired resource version is routine.
            if self.failures == 1 && error.code() != Some(410) {
                tracing::warn!("cannot watch {plural}: {error}");
            }
            if is_final || error.code() == Some(410) {
                self.version = None;
            }

            self.has_failed |= is_final || self.failures >= FAILURES_UNTIL_STALE;
            (self.sink)(match error {
                error if is_final => Change::Failed(error),
                error if self.has_failed => Change::Failed(Error::Stale { plural, cause: Box::new(error) }),
                _ => Change::Interrupted,
            });
            tokio::time::sleep((FIRST_DELAY * 2_u32.pow(self.failures.min(8) - 1)).min(LONGEST_DELAY)).await;
        }
    }

    /// Lists if need be, and follows one watch to its end.
    async fn follow(&mut self) -> Result<(), Error> {
        let (version, is_listed) = match self.version.clone() {
            Some(version) => (version, false),
            None => (self.list().await?, true),
        };
        let request = self.watch_request(&version).map_err(|error| Error::NoAnswer(error.to_string()))?;
        let events = timeout(TIMEOUT, self.api.client.request_events::<Lean<Value>>(request)).await;
        let mut events = pin!(events.map_err(|_| Error::TimedOut("a watch did not start".into()))??);
        match (self.has_failed, is_listed) {
            // Nothing would show when this watch had caught up, so it has only proven that a list is worth its cost.
            (true, false) => {
                self.version = None;
                return Ok(());
            }
            (true, true) => (self.sink)(Change::ListDone),
            (false, _) => (self.sink)(Change::Resumed),
        }
        self.has_failed = false;

        let start = Instant::now();
        let result = loop {
            match timeout(LONGEST_SILENCE, events.next()).await {
                Ok(Some(Ok(WatchEvent::Error(status)))) => break Err(Refusal::from(&*status).into()),
                Ok(Some(Ok(event))) => self.take(event),
                Ok(Some(Err(error))) => break Err(error.into()),
                Ok(None) if start.elapsed() < WORKS_AFTER => break Err(Error::NoAnswer("it ended at once".into())),
                Ok(None) | Err(_) => break Ok(()),
            }
        };
        if start.elapsed() >= WORKS_AFTER {
            self.failures = 0;
        }
        result
    }

    /// Returns the list's resource version.
    async fn list(&mut self) -> Result<String, Error> {
        let mut params = ListParams {
            label_selector: self.source.labels.as_deref().map(Into::into),
            field_selector: self.source.fields.clone(),
            limit: Some(self.page_size),
            ..ListParams::default()
        };
        (self.sink)(Change::Listing);
        loop {
            let request = if self.metadata_only { Request::list_metadata } else { Request::list };
            let request = request(&self.collection(), &params).map_err(|error| Error::NoAnswer(error.to_string()))?;
            let Page { metadata, items } = self.api.send_request(request).await?;
            let malformed = || Error::Malformed(format!("the list of {} cannot be read", self.source.kind.plural));
            if !metadata.is_object() {
                return Err(malformed());
            }
            for text in items.flatten().unwrap_or_default() {
                let Lean(item) = serde_json::from_str(text.get()).map_err(|_| malformed())?;
                (self.sink)(Change::Listed(with_type(item, &self.source.kind.api_version, &self.source.kind.name)));
            }
            params.continue_token = metadata["continue"].as_str().filter(|token| !token.is_empty()).map(Into::into);
            if params.continue_token.is_none() {
                if !self.has_failed {
                    (self.sink)(Change::ListDone);
                }
                return Ok(self
                    .version
                    .insert(metadata["resourceVersion"].as_str().unwrap_or_default().into())
                    .clone());
            }
        }
    }

    fn watch_request(&self, version: &str) -> Result<http::Request<Vec<u8>>, kube::core::request::Error> {
        let params = WatchParams {
            label_selector: self.source.labels.as_deref().map(Into::into),
            field_selector: self.source.fields.clone(),
            ..WatchParams::default()
        };
        let request = if self.metadata_only { Request::watch_metadata } else { Request::watch };
        request(&self.collection(), &params, version)
    }

    fn collection(&self) -> Request {
        Request::new(self.source.kind.collection(self.source.namespace.as_deref()))
    }

    fn take(&mut self, event: WatchEvent<Lean<Value>>) {
        let (change, object): (fn(Value) -> Change, _) = match event {
            WatchEvent::Added(Lean(object)) | WatchEvent::Modified(Lean(object)) => (Change::Applied, object),
            WatchEvent::Deleted(Lean(object)) => (Change::Deleted, object),
            WatchEvent::Bookmark(bookmark) => return self.version = Some(bookmark.metadata.resource_version),
            WatchEvent::Error(_) => return,
        };
        self.version = object["metadata"]["resourceVersion"].as_str().map(Into::into);
        (self.sink)(change(object));
    }
}
