//! Reading and writing the managed resource itself: its finalizer, its status and its events.

use std::sync::Arc;

use csikeeper_core::Object;
use csikeeper_core::reconcile::events::Event;
use serde::Serialize;
use serde_json::Value;

use super::client::Error;
use super::watch::views::{self, Resource};
use super::watch::{Reads, Source, View};
use super::{Cluster, events};

impl Cluster {
    /// `None` if it no longer exists.
    pub(crate) async fn resource(&self, name: &str, reads: &mut Reads) -> Result<Option<Object>, Error> {
        let found = reads.get::<Resource>(&self.resources(), &self.kind.id(None, name)).await?;
        Ok(found.and_then(|resource| resource.object()))
    }

    /// The resource, straight from the API server.
    pub(crate) async fn current_resource(&self, name: &str) -> Result<Option<Object>, Error> {
        self.connection.api.get(&self.kind, &self.kind.id(None, name)).await
    }

    /// The CRD of its kind.
    pub(crate) async fn own_definition<V: View>(&self, reads: &mut Reads) -> Result<Option<Arc<V>>, Error> {
        views::definition_of(&self.kind, reads).await
    }

    pub(crate) async fn add_finalizer(&self, resource: &Object, finalizers: Value) -> Result<(), Error> {
        let written = self.connection.api.set_metadata(&self.kind, resource, "finalizers", finalizers).await?;
        self.connection.watches.offer::<Resource>(&self.resources(), &written);
        Ok(())
    }

    /// The answer is not cached, because the resource may be gone with it.
    pub(crate) async fn remove_finalizer(&self, resource: &Object, finalizers: Value) -> Result<(), Error> {
        match self.connection.api.set_metadata(&self.kind, resource, "finalizers", finalizers).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn set_status(
        &self,
        resource: &Object,
        status: &(impl Serialize + Sync),
    ) -> Result<Object, Error> {
        let written = self.connection.api.set_status(&self.kind, resource, status).await?;
        self.connection.watches.offer::<Resource>(&self.resources(), &written);
        Ok(written)
    }

    pub(crate) async fn publish(&self, resource: &Object, events: &[Event]) {
        events::publish(&self.connection, resource, events).await;
    }

    fn resources(&self) -> Source {
        Source::all(self.kind.clone())
    }
}
