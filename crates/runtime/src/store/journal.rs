//! A resource's state while a reconcile works on it.

use std::sync::Arc;

use csikeeper_core::ObjectId;
use csikeeper_core::api::InventoryItem;
use csikeeper_core::model::content::HashKey;
use csikeeper_core::state::{Revision, State};

use super::{Store, hash_key};
use crate::cluster::client::{Error, Failure};
use crate::cluster::watch::Reads;

/// The state changes only when a decision is [committed](Self::commit), and that is also the only place where it is
/// saved. The one exception is the UID of an object, which the server chooses.
pub(crate) struct Journal {
    store: Store,
    state: State,
}

impl Journal {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, state: State::new(&[]) }
    }

    /// Reads the stored state. `hints` stand in for the inventory if there is none.
    pub(crate) async fn open(
        &mut self,
        reads: &mut Reads,
        hints: &[InventoryItem],
        is_new: bool,
    ) -> Result<(), Failure> {
        self.state = self.store.load(reads, hints, is_new).await?;
        Ok(())
    }

    /// Drops whatever has not been saved.
    pub(crate) fn close(&mut self) {
        self.state = State::new(&[]);
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// Whether the state's ConfigMap exists.
    pub(crate) fn is_stored(&self) -> bool {
        self.store.exists()
    }

    /// Makes `state` the state, if there is a new one. With `save`, the state is then written if it has changed.
    pub(crate) async fn commit(&mut self, state: Option<State>, save: bool) -> Result<(), Error> {
        if let Some(state) = state {
            self.state = state;
        }
        if save { self.store.save(&self.state).await } else { Ok(()) }
    }

    /// Records which object is ours under this identity, if any is.
    pub(crate) fn record_uid(&mut self, id: &ObjectId, uid: Option<&str>) {
        self.state.set_uid(id, uid);
    }

    /// A stored revision; `None` if it is lost.
    pub(crate) async fn revision(&mut self, id: &str, reads: &mut Reads) -> Result<Option<Arc<Revision>>, Error> {
        self.store.revision(id, reads).await
    }

    pub(crate) async fn save_revision(&mut self, revision: &Revision, reads: &mut Reads) -> Result<(), Error> {
        self.store.save_revision(revision, reads).await
    }

    pub(crate) async fn hash_key(&self, reads: &mut Reads) -> Result<Arc<HashKey>, Error> {
        hash_key::load(&self.store.connection, reads).await
    }

    /// Deletes the stored revisions that the state does not name.
    pub(crate) async fn delete_unused(&mut self) -> Result<(), Error> {
        self.store.delete_unused(Some(&self.state)).await
    }

    /// Deletes the stored state and every revision.
    pub(crate) async fn delete_all(&mut self) -> Result<(), Error> {
        self.store.delete_unused(None).await
    }
}
