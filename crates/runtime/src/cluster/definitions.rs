//! The reads of a CRD's migration to another storage version.

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::reconcile::apply::definition;
use csikeeper_core::{Object, ObjectId, Problem, Reason};

use super::Cluster;
use super::client::{Error, Failure, Kind};
use super::watch::Source;
use super::watch::views::Foreign;

const SWITCH_TRIES: u32 = 50;
const SWITCH_PAUSE: Duration = Duration::from_millis(200);

impl Cluster {
    /// Waits until the server stores a CRD's objects in `version`. It goes on writing the old one for a moment after
    /// the CRD has changed, and only discovery shows when it has stopped.
    pub(crate) async fn await_storage(&self, definition: &Object, version: &str) -> Result<(), Failure> {
        let kind = Kind::defined_by(definition, version);
        let hash = definition::storage_hash(&kind.api_version, &kind.name);
        for _ in 0..SWITCH_TRIES {
            let list = self.connection.api.resources(&kind.api_version).await?.unwrap_or_default();
            let found = list["resources"].as_array().into_iter().flatten().find(|found| found["name"] == *kind.plural);
            if found.is_some_and(|found| found.get("storageVersionHash").is_none_or(|shown| *shown == hash)) {
                return Ok(());
            }
            tokio::time::sleep(SWITCH_PAUSE).await;
        }
        let message = format!("{} are not stored as {} yet; the operator keeps trying", kind.plural, kind.api_version);
        Err(Problem::new(Reason::RequestFailed, message).into())
    }

    /// The objects of a CRD's kind, as they are listed in `version`.
    pub(crate) async fn instances(&self, definition: &Object, version: &str) -> Result<Vec<ObjectId>, Error> {
        let source = Source::all(Kind::defined_by(definition, version));
        let found = self.connection.watches.reads(&Arc::default()).all::<Foreign>(&source).await?;
        let id = |key: &str| match key.split_once('/') {
            Some((namespace, name)) => source.kind.id(Some(namespace), name),
            None => source.kind.id(None, key),
        };
        Ok(found.iter().map(|(key, _)| id(key)).collect())
    }
}
