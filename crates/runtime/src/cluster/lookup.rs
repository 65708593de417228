//! Finding an object's kind, which a CRD may add or take away at any time, and reading the object.

use std::sync::Arc;

use csikeeper_core::model::content::{Content, TlsSecret};
use csikeeper_core::model::managed::ManagedObject;
use csikeeper_core::model::refusal::Refusal;
use csikeeper_core::object::{Digest, group_of};
use csikeeper_core::{Input, Object, ObjectId, Reason};

use super::Cluster;
use super::client::{Error, Kind};
use super::watch::views::{self, Definition, Resource};
use super::watch::{Reads, input};

/// What the caches know of an object that is to be applied.
pub(crate) enum Located {
    /// With the fingerprint of the live object, if there is one that has our label.
    Served(Arc<Kind>, Option<Digest>),
    Unserved,
    /// The kind is served, and cannot be watched.
    Refused(Arc<Kind>, Refusal),
}

impl Cluster {
    pub(crate) async fn locate(&self, object: &Object, reads: &mut Reads) -> Result<Located, Error> {
        let Some(kind) = self.connection.kind(object.api_version(), object.kind()).await? else {
            return Ok(Located::Unserved);
        };
        match reads.get::<ManagedObject>(&views::children(&kind), &object.id()).await {
            Ok(live) => Ok(Located::Served(kind, live.map(|live| live.fingerprint))),
            Err(Error::Refused(refusal)) => {
                if refusal.code == 404 {
                    self.connection.discovery.forget(&kind);
                }
                Ok(Located::Refused(kind, refusal))
            }
            Err(error) => Err(error),
        }
    }

    /// Has `reads` change when a CRD of the object's group does. `lost` is its kind, if that was served until now.
    pub(crate) async fn await_definition(
        &self,
        id: &ObjectId,
        lost: Option<&Kind>,
        reads: &mut Reads,
    ) -> Result<(), Error> {
        if let Some(kind) = lost {
            self.connection.discovery.forget(kind);
        }
        reads.topic::<Definition>(&views::definitions(), &id.group).await.map(drop)
    }

    /// Has `reads` change when the failed watch of a lost kind recovers. That comes after the CRD's return, by a delay
    /// of the watch's own.
    pub(crate) async fn await_watch(kind: &Kind, id: &ObjectId, reads: &mut Reads) {
        let _failure = reads.get::<ManagedObject>(&views::children(kind), id).await;
    }

    /// Asks the server for an object, and tells the caches.
    pub(crate) async fn get(&self, kind: &Kind, id: &ObjectId) -> Result<Option<Object>, Error> {
        Ok(self.connection.api.get(kind, id).await?.inspect(|live| self.offer(kind, live)))
    }

    /// The resource name of an object's kind, for a message. It is empty if discovery has not named the kind.
    pub(crate) fn plural(&self, id: &ObjectId) -> String {
        self.connection.discovery.plural(&id.group, &id.kind).unwrap_or_default()
    }

    /// What an input selects. `namespace` is for one that names none.
    pub(crate) async fn select(
        &mut self,
        input: &Input,
        namespace: &str,
        reads: &mut Reads,
    ) -> Result<Vec<Object>, Error> {
        let Some(kind) = self.served(&input.api_version, &input.kind, false).await? else { return Ok(Vec::new()) };
        let found = input::select(&input::source(&kind, input, namespace), input, reads).await;
        self.unless_lost(&kind, found)
    }

    /// The kind, if it is served. One that is not is asked about a few times after each change to its group's CRDs,
    /// and whenever the answer must be `current`.
    pub(super) async fn served(
        &mut self,
        api_version: &str,
        name: &str,
        current: bool,
    ) -> Result<Option<Arc<Kind>>, Error> {
        if current {
            return self.connection.kind(api_version, name).await;
        }
        let question = Digest::of(&[api_version, name]);
        if self.unserved.recall(question, |()| true).is_some() {
            return Ok(None);
        }
        let kind = self.connection.kind(api_version, name).await?;
        if kind.is_none() {
            let mut reads = self.reads();
            reads.topic::<Definition>(&views::definitions(), group_of(api_version)).await?;
            self.unserved.remember(question, (), reads, Some(Reason::MissingReference));
        }
        Ok(kind)
    }

    /// What a read has found, or nothing if the kind's CRD has been deleted since, and its objects with it.
    pub(super) fn unless_lost<T>(&self, kind: &Kind, found: Result<Vec<T>, Error>) -> Result<Vec<T>, Error> {
        if found.as_ref().is_err_and(|error| error.code() == Some(404)) {
            self.connection.discovery.forget(kind);
            return Ok(Vec::new());
        }
        found
    }

    /// Puts the server's answer into the caches ahead of their watches, so that no decision rests on an older object.
    pub(super) fn offer(&self, kind: &Kind, live: &Object) {
        let watches = &self.connection.watches;
        watches.offer::<ManagedObject>(&views::children(kind), live);
        if live.is("", "ConfigMap") || live.is("", "Secret") {
            watches.offer::<Content>(&views::content(&live.id()), live);
        }
        if live.is("", "Secret") {
            let source = views::content(&live.id());
            watches.offer::<TlsSecret>(&source, live);
            watches.offer::<Resource>(&source, live);
        }
    }
}
