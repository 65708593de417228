//! Observing the Secrets and ConfigMaps that a workload's pods use.

use std::borrow::Cow;
use std::sync::Arc;

use csikeeper_core::model::ownership::is_create_only;
use csikeeper_core::reconcile::apply::content::{self, Content, ContentHashes};
use csikeeper_core::{Object, ObjectId, Reason};

use super::Pass;
use super::waves::Trip;
use crate::cluster::client::Error;
use crate::cluster::watch::views;
use crate::store::hash_key::HashKey;

impl Pass<'_> {
    /// The object, with the hashes of what its pods use. `None` if it is not to be created yet.
    pub(super) async fn with_references<'a>(
        &mut self,
        object: &'a Object,
        trip: &Trip<'_>,
    ) -> Result<Option<Cow<'a, Object>>, Error> {
        let references = content::references(object);
        if references.is_empty() {
            return Ok(Some(Cow::Borrowed(object)));
        }
        let id = object.id();
        let mut record = ContentHashes::default();
        let mut first_lack = None;
        for reference in references {
            let content = self.content(&reference.id, &trip.written).await?;
            let lack = reference.lack(&id, content.as_deref());
            // Pods that were made now would be restarted as soon as the write has gone through.
            if self.is_behind(&reference.id, content.as_deref(), trip) {
                if lack.is_some() && self.workload(&id).await?.is_none() {
                    return Ok(None);
                }
                record.hold();
            }
            if self.settings.restart_on_change.covers(&reference.id) {
                let key = HashKey::load(&self.shared, &mut self.reads).await?;
                let hash = content.map(|content| key.hash(&reference.id, &content));
                record.add(&key.id(), &reference.id, hash, lack.is_some());
            }
            first_lack = first_lack.or(lack);
        }
        if let Some(problem) = first_lack {
            // New pods could not start, so replacing working ones would only lose them. A plan looks past that wait.
            if !self.is_rehearsal() && self.has_ready_pods(&id).await? {
                record.hold();
            }
            self.lacking.push((id, problem));
        }
        let mut wanted = object.clone();
        record.attach(&mut wanted);
        Ok(Some(Cow::Owned(wanted)))
    }

    /// Whether the pass has failed to give a ConfigMap or certificate of ours the content that it should have.
    fn is_behind(&self, id: &ObjectId, content: Option<&Content>, trip: &Trip<'_>) -> bool {
        if let Some(managed) = trip.applied.iter().find(|object| object.name() == id.name && object.id() == *id) {
            return !is_create_only(managed) && content != Some(&Content::of(managed.json()));
        }
        let mut faults = self.findings.parts.iter().flat_map(|part| &part.faults);
        content.is_none()
            && self.tls_secrets().contains(id)
            && faults.any(|fault| matches!(fault.reason(), Reason::RequestFailed | Reason::Forbidden))
    }

    /// A ConfigMap that we manage counts as the spec has it, so that an edit which is undone restarts nothing.
    async fn content(&mut self, id: &ObjectId, written: &[&Object]) -> Result<Option<Arc<Content>>, Error> {
        match written.iter().find(|object| object.name() == id.name && object.id() == *id && !is_create_only(object)) {
            Some(managed) => Ok(Some(Arc::new(Content::of(managed.json())))),
            None => self.reads.get(&views::content(id), id).await,
        }
    }

    /// A workload that is about to be adopted is in no cache, and is taken to have some.
    async fn has_ready_pods(&mut self, id: &ObjectId) -> Result<bool, Error> {
        let child = self.workload(id).await?;
        Ok(child.as_ref().and_then(|child| child.workload.as_ref()).is_none_or(|live| live.has_ready_pods()))
    }
}
