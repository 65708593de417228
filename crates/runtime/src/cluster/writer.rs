//! The one door for writes to a driver's objects and pods. It opens only to a [`Clearance`] from the guard.

use std::borrow::Cow;

use csikeeper_core::Object;
use csikeeper_core::model::kind::POD;
use csikeeper_core::model::node::NodeView;
use csikeeper_core::model::pod::PodView;
use csikeeper_core::model::refusal::Cause;
use csikeeper_core::reconcile::default_class;
use csikeeper_core::reconcile::guard::Clearance;
use csikeeper_core::reconcile::{PatchPurpose, Precondition, Target, Write};
use serde_json::Value;

use super::Cluster;
use super::client::{Error, Expect};
use super::watch::views;

impl Cluster {
    /// Sends a write, and returns the object as it is afterwards, unless it was deleted.
    pub(crate) async fn send(&self, clearance: Clearance<'_>) -> Result<Option<Object>, Error> {
        match clearance.into_write() {
            Write::Create { body, namespace } => self.create(body, namespace.as_ref()).await.map(Some),
            Write::Update { body, live, precondition } => {
                let expect = match precondition {
                    Precondition::SameUid => Expect::Uid(live.uid().unwrap_or_default()),
                    Precondition::SameVersion => Expect::Version(live.resource_version().unwrap_or_default()),
                };
                self.apply(body, Some(live), expect).await.map(Some)
            }
            Write::Recreate { body, live } => self.apply(body, Some(live), Expect::Absent).await.map(Some),
            Write::Patch { target, patch, purpose } => self.patch(target, patch, purpose).await.map(Some),
            Write::Delete(Target { api_version, id, uid }) => self
                .connection
                .api
                .delete(&*self.required_kind(api_version, &id.kind).await?, id, uid)
                .await
                .map(|_| None),
            Write::ReplacePod(Target { id, uid, .. }) => {
                let source = views::pods(id.namespace.as_deref());
                if let Some(terminating) = self.connection.api.delete(&source.kind, id, uid).await? {
                    self.connection.watches.offer::<PodView>(&source, &terminating);
                }
                Ok(None)
            }
            Write::Evict(Target { id, uid, .. }) => self.connection.api.evict(id, uid).await.map(|()| None),
            Write::Discard(Target { id, uid, .. }) => self.connection.api.delete(&POD, id, uid).await.map(|_| None),
            Write::Orphan(Target { api_version, id, uid }) => self
                .connection
                .api
                .orphan(&*self.required_kind(api_version, &id.kind).await?, id, uid)
                .await
                .map(|()| None),
        }
    }

    async fn create(&self, body: &Object, namespace: Option<&Object>) -> Result<Object, Error> {
        match (self.apply(body, None, Expect::Absent).await, namespace) {
            (Err(Error::Refused(refusal)), Some(namespace)) if refusal.cause == Cause::MissingNamespace => {
                match self.apply(namespace, None, Expect::Absent).await {
                    Err(error) if error.code() != Some(409) => Err(error),
                    _ => self.apply(body, None, Expect::Absent).await,
                }
            }
            (written, _) => written,
        }
    }

    /// If the object is expected to be absent and there is a `live` one, that is deleted first.
    async fn apply(&self, body: &Object, live: Option<&Object>, expect: Expect<'_>) -> Result<Object, Error> {
        let (api, kind) = (&self.connection.api, self.required_kind(body.api_version(), body.kind()).await?);
        let (mut body, mut _only_claim) = (Cow::Borrowed(body), None);
        if default_class::claims(&body, live) {
            _only_claim = Some(self.connection.default_class.lock().await);
            default_class::yield_to(body.to_mut(), &api.list(&kind).await?);
        }
        if let (Some(live), Expect::Absent) = (live, expect) {
            api.delete(&kind, &body.id(), live.uid().unwrap_or_default()).await?;
        }
        api.apply(&kind, &body, expect).await.inspect(|written| self.offer(&kind, written))
    }

    async fn patch(&self, target: &Target, patch: &Value, purpose: &PatchPurpose) -> Result<Object, Error> {
        let (id, kind) = (&target.id, self.required_kind(&target.api_version, &target.id.kind).await?);
        let subresource = if *purpose == PatchPurpose::RetireVersions { "/status" } else { "" };
        let written = self.connection.api.merge_into(&kind, id, subresource, patch).await?;
        match purpose {
            PatchPurpose::TakeOverFields => tracing::debug!("took over edited fields of {id}"),
            PatchPurpose::RestoreStrategy => tracing::info!("updated {id}, giving it its own update strategy back"),
            PatchPurpose::HandOver(successor) => tracing::info!("updated {id}, handing it to {successor}"),
            PatchPurpose::DropOwner => tracing::info!("updated {id}, so that it outlasts its owner"),
            PatchPurpose::DropKeys => tracing::info!("updated {id}"),
            PatchPurpose::Taint(what) => {
                tracing::info!("{what} {id}");
                self.connection.watches.offer::<NodeView>(&views::nodes(), &written);
            }
            PatchPurpose::StoreAgain | PatchPurpose::RetireVersions => {}
        }
        if matches!(purpose, PatchPurpose::RestoreStrategy | PatchPurpose::DropKeys) {
            self.offer(&kind, &written);
        }
        Ok(written)
    }
}
