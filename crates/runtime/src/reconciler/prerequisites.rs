//! Holding an object back until what it names is ready.

use csikeeper_core::model::health::NodeSet;
use csikeeper_core::reconcile::apply::prerequisite::{self, Established};
use csikeeper_core::{Object, Problem};
use serde_json::Value;

use super::Pass;
use crate::cluster::client::Error;
use crate::cluster::watch::views::{self, Resource};
use crate::cluster::watch::{Source, View};
use csikeeper_core::model::managed::ManagedObject;

impl Pass<'_> {
    /// What `object` is still waiting for. `applied` is what the pass has dealt with before it.
    pub(super) async fn awaited(
        &mut self,
        object: &Object,
        applied: &[&Object],
        cluster: &NodeSet,
    ) -> Result<Option<Problem>, Error> {
        let awaited = prerequisite::of(object, applied);
        let definitions = views::definitions().kind;
        for id in awaited.iter().filter(|other| other.kind() == definitions.name).map(|crd| crd.id()) {
            let state = self.reads.get::<Established>(&Source::one(definitions.clone(), &id), &id).await?;
            if state.is_none_or(|established| !established.0) {
                return Ok(Some(prerequisite::awaits_definition(object, &id)));
            }
        }
        let workloads = self.assess(&awaited, cluster).await?;
        let Some(problem) = prerequisite::awaits_workloads(object, &workloads) else { return Ok(None) };
        // Pods hold up only the creation: the change that gets a cluster past a broken webhook must go through.
        let Some(kind) = self.kind_of(object).await? else { return Ok(Some(problem)) };
        let live = self.reads.get::<ManagedObject>(&views::children(&kind), &object.id()).await?;
        Ok(live.is_none().then_some(problem))
    }

    /// What to apply in the place of a webhook configuration whose pods cannot get the certificate of its new issuer.
    pub(super) async fn held_for_pods(
        &mut self,
        object: &Object,
        applied: &[&Object],
    ) -> Result<Option<(Object, Problem)>, Error> {
        let lacks = |server: &&Object| self.lacking.iter().any(|(id, _)| *id == server.id());
        if !prerequisite::has_server(object) || !prerequisite::of(object, applied).iter().any(lacks) {
            return Ok(None);
        }
        Ok(self.live_configuration(object).await?.and_then(|live| prerequisite::with_live_issuer(object, &live)))
    }

    /// The problem of a webhook configuration that has been applied, and that nobody has given a bundle.
    pub(super) async fn missing_bundle(&mut self, object: &Object) -> Result<Option<Problem>, Error> {
        if !prerequisite::has_server(object) {
            return Ok(None);
        }
        Ok(prerequisite::awaits_bundle(object, self.live_configuration(object).await?.as_ref()))
    }

    async fn live_configuration(&mut self, object: &Object) -> Result<Option<Object>, Error> {
        let Some(kind) = self.kind_of(object).await? else { return Ok(None) };
        let id = object.id();
        let live = self.reads.get::<Resource>(&Source::one((*kind).clone(), &id), &id).await?;
        Ok(live.and_then(|live| live.object()))
    }
}

impl View for Established {
    fn of(object: &Value) -> Option<Self> {
        Some(Self::of(object))
    }
}
