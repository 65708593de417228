//! Reading observers' inputs through watches. A kind that is not served costs no request until its group's CRDs change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::object::group_of;
use csikeeper_core::{Input, Object};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cluster::client::{Error, Kind};
use crate::cluster::connection::Connection;
use crate::cluster::discovery;
use crate::cluster::time::backoff;
use crate::cluster::watch::views::{self, Definition};
use crate::cluster::watch::{Reads, Source, input};

/// How long an input that does not answer keeps the other observers waiting, before and after the first round.
const PATIENCE_AT_START: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Inputs {
    connection: Arc<Connection>,
    pub(super) wake: Arc<Notify>,
    /// By API version, since one request answers for all its kinds.
    misses: HashMap<String, Miss>,
    /// Inputs that did not answer in time, and are given less of it until they do.
    overdue: Vec<Input>,
    patience: Duration,
    retry: Option<Instant>,
}

struct Miss {
    definitions: Reads,
    tries: u32,
    retry: Option<Instant>,
}

impl Inputs {
    pub(super) fn new(connection: Arc<Connection>, wake: Arc<Notify>) -> Self {
        Self { connection, wake, misses: HashMap::new(), overdue: Vec::new(), patience: PATIENCE_AT_START, retry: None }
    }

    /// From now on there are values to go on with.
    pub(super) fn hurry(&mut self) {
        self.patience = PATIENCE;
    }

    /// When to read again even if no watch reports a change.
    pub(super) fn take_retry(&mut self) -> Option<Instant> {
        self.retry.take()
    }

    /// What the input selects; `None` if its kind is not served.
    pub(super) async fn read(&mut self, input: &Input, reads: &mut Reads) -> Result<Option<Vec<Object>>, Error> {
        let patience = if self.overdue.contains(input) { Duration::from_secs(1) } else { self.patience };
        self.overdue.retain(|overdue| overdue != input);
        let result = tokio::time::timeout(patience, self.select(input, reads)).await.unwrap_or_else(|_| {
            self.overdue.push(input.clone());
            Err(Error::NoAnswer("a list timed out".into()))
        });
        // A watch that was refused says by itself when that has passed.
        if result.as_ref().is_err_and(|error| !matches!(error.code(), Some(400 | 403))) {
            self.retry_at(Instant::now() + PATIENCE);
        }
        result
    }

    pub(super) async fn source(&mut self, input: &Input) -> Result<Option<Source>, Error> {
        Ok(self.kind(input).await?.map(|kind| input::source(&kind, input, &self.connection.identity.namespace)))
    }

    async fn select(&mut self, input: &Input, reads: &mut Reads) -> Result<Option<Vec<Object>>, Error> {
        let Some(source) = self.source(input).await? else { return Ok(None) };
        match input::select(&source, input, reads).await {
            Err(error) if error.code() == Some(404) => {
                self.connection.discovery.forget(&source.kind);
                self.retry_at(Instant::now() + backoff(1));
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    async fn kind(&mut self, input: &Input) -> Result<Option<Arc<Kind>>, Error> {
        let Input { api_version, kind, .. } = input;
        if let Some(kind) = self.connection.discovery.known(api_version, kind) {
            return Ok(Some(kind));
        }
        let miss = self.misses.get(api_version);
        let asked_before = miss.is_some();
        let (tries, due) = match miss.filter(|miss| !miss.definitions.changed()) {
            Some(miss) => (miss.tries + 1, miss.retry),
            None => (1, Some(Instant::now())),
        };
        let Some(due) = due else { return Ok(None) };
        if due > Instant::now() {
            self.retry_at(due);
            return Ok(None);
        }

        // The subscription comes first, so that no CRD can appear unnoticed between it and the request.
        let mut definitions = self.connection.watches.reads(&self.wake);
        let defined = !definitions.topic::<Definition>(&views::definitions(), group_of(api_version)).await?.is_empty();
        if (defined || !asked_before)
            && let Some(kind) = self.connection.kind(api_version, kind).await?
        {
            return Ok(Some(kind));
        }
        let retry = (defined && tries <= discovery::TRIES).then(|| Instant::now() + backoff(tries));
        if let Some(time) = retry {
            self.retry_at(time);
        }
        self.misses.insert(api_version.clone(), Miss { definitions, tries, retry });
        Ok(None)
    }

    fn retry_at(&mut self, time: Instant) {
        self.retry = Some(self.retry.map_or(time, |known| known.min(time)));
    }
}

pub(super) fn explain(input: &Input, error: &Error) -> String {
    let remedy = if error.code() == Some(403) { "let the operator list and watch it" } else { "it is tried again" };
    format!("cannot read {input}: {error}; {remedy}")
}
