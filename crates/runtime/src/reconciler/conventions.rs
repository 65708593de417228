//! The steps of a pass that only a kind with its own [`Conventions`] takes.

use std::sync::Arc;

use csikeeper_core::api::Status;
use csikeeper_core::conventions::{Conventions, Fixed, Presentation, Report};
use csikeeper_core::model::ownership::Ownership;
use csikeeper_core::model::storage::Volume;
use csikeeper_core::model::topology::DriverTopology;
use csikeeper_core::reconcile::apply::fields;
use csikeeper_core::reconcile::apply::owner_references::{self, ControlledObject};
use csikeeper_core::reconcile::guard::fixed;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, Problem, Reason};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::Value;

use super::Pass;
use crate::cluster::client::Error;
use crate::cluster::events::Event;
use crate::cluster::watch::views::{self, Definition, Resource};
use crate::cluster::watch::{Source, View};

/// What is remembered of a status that has the kind's own shape.
#[derive(Default)]
pub(super) struct Presented {
    uid: Value,
    standard: Status,
    /// The last status that was written, and what the server kept of it. An older CRD drops fields, and writing them
    /// again at every pass would never end.
    sent: Value,
    stored: Value,
    /// The CRD under which that was so.
    definition: Option<Arc<Definition>>,
}

impl Pass<'_> {
    pub(super) fn conventions(&self) -> Conventions {
        self.memory.controller.conventions
    }

    /// The standard status as of the last pass.
    pub(super) fn previous_status(&mut self) -> Status {
        if self.conventions().status.is_none() {
            return Status::deserialize(&self.resource.json()["status"]).unwrap_or_default();
        }
        let uid = &self.resource.json()["metadata"]["uid"];
        if self.memory.presented.uid != *uid {
            self.memory.presented = Presented { uid: uid.clone(), ..Presented::default() };
        }
        self.memory.presented.standard.clone()
    }

    /// Writes the kind's own status, if it has changed.
    pub(super) async fn present(
        &mut self,
        standard: Status,
        shape: fn(&Report<'_>) -> Presentation,
    ) -> Result<(), Error> {
        let definition = self.memory.controller.definition(&mut self.reads).await?;
        let (presented, live) = (&mut self.memory.presented, &self.resource.json()["status"]);
        let previous =
            if *live == presented.stored && definition == presented.definition { &presented.sent } else { live };
        let own = shape(&Report::new(&self.resource, &standard, previous, Time(Timestamp::now())));
        if own.status != *previous {
            let source = &self.memory.controller.source;
            let written = self.shared.api.set_status(&source.kind, &self.resource, &own.status).await?;
            self.shared.watches.offer::<Resource>(source, &written);
            (presented.sent, presented.stored) = (own.status, written.json()["status"].clone());
            presented.definition = definition;
            self.events.extend(own.events.into_iter().map(Event::from));
        }
        self.memory.controller.record_status(&self.resource, &standard);
        presented.standard = standard;
        Ok(())
    }

    /// Puts what an earlier operator has left into the state of a resource that has none yet.
    pub(super) async fn inherit(&mut self) -> Result<(), Error> {
        if self.state.namespace.is_some() {
            return Ok(());
        }
        // A search that breaks off must not fix the namespace, or it would not be made again.
        let mut state = self.state.clone();
        for &(api_version, name) in self.conventions().inherited_kinds {
            let Some(kind) = self.shared.discovery.kind(&self.shared.api, api_version, name).await? else { continue };
            let mut reads = self.shared.watches.reads(&self.memory.wake);
            let found = reads.all::<ControlledObject>(&Source::all((*kind).clone())).await?;
            let found: Vec<&ControlledObject> = found.iter().map(|(_, object)| &**object).collect();
            owner_references::inherit(&mut state, &self.resource, (api_version, name), &found);
        }
        self.state = state;
        Ok(())
    }

    pub(super) fn refer(&self, wanted: &mut Object) {
        if self.conventions().owner_references {
            owner_references::refer(wanted, &self.resource);
        }
    }

    /// Whether `live` is ours by its owner reference.
    pub(super) fn controls(&self, live: &Object) -> bool {
        self.conventions().owner_references && owner_references::controls(&self.resource, live)
    }

    pub(super) fn is_orphaning(&self) -> bool {
        self.conventions().owner_references && owner_references::is_orphaning(&self.resource)
    }

    pub(super) fn is_orphaned(&self, live: &Object) -> bool {
        self.conventions().owner_references && owner_references::is_orphaned(&self.resource, live)
    }

    /// Whether the garbage collector has orphaned the workloads, while no operator was there to see it begin.
    pub(super) async fn was_orphaned(&mut self) -> Result<bool, Error> {
        if !self.conventions().owner_references || self.state.removing {
            return Ok(false);
        }
        for entry in self.state.inventory.iter().filter(|entry| entry.id().group == "apps") {
            let Some(kind) = self.shared.discovery.kind(&self.shared.api, "apps/v1", &entry.item.kind).await? else {
                continue;
            };
            if self.shared.api.get(&kind, &entry.id()).await?.is_some_and(|live| self.is_orphaned(&live)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `live` lacks its owner reference because the resource is being deleted, which its cache may not show
    /// yet. Putting the reference back would have the object deleted after all.
    pub(super) async fn is_being_orphaned(&self, live: &Object) -> Result<bool, Error> {
        if !self.conventions().owner_references || self.controls(live) {
            return Ok(false);
        }
        let resource = self.shared.api.get(&self.memory.controller.source.kind, &self.resource.id()).await?;
        Ok(resource.is_none_or(|resource| resource.text("/metadata/deletionTimestamp").is_some()))
    }

    /// Whether the garbage collector is deleting the objects. Repairing them meanwhile would be a fight without end.
    pub(super) fn is_being_collected(&self) -> bool {
        let foreground = self.resource.items("/metadata/finalizers").iter().any(|name| name == "foregroundDeletion");
        self.conventions().owner_references && foreground
    }

    /// As [`fields::take_over`], with the fields of an earlier operator too.
    pub(super) fn fields_to_take(&self, body: &Object, live: &Object) -> Option<Value> {
        if owner_references::controls(&self.resource, live) {
            return fields::take_over(body, &owner_references::with_predecessor_retired(live, &self.resource));
        }
        fields::take_over(body, live)
    }

    /// `body`, with what the kind keeps of the live object.
    pub(super) fn keep(&self, body: Object, live: &Object) -> Result<Object, Problem> {
        let Some(keep) = self.conventions().keep else { return Ok(body) };
        let mut body = Value::from(body);
        keep(&mut body, live);
        Object::try_from(body).map_err(|error| {
            Problem::new(Reason::HookFailed, format!("{}: keeping its live fields has broken it: {error}", live.id()))
        })
    }

    /// The refusal of a revision that changes what the driver's volumes depend on.
    pub(super) async fn unsafe_change(&mut self, revision: &Revision) -> Result<Option<Problem>, Error> {
        let Some(read) = self.conventions().fixed.filter(|_| !fixed::is_overridden(&self.resource)) else {
            return Ok(None);
        };
        let mut changes = Vec::new();
        for object in &revision.objects {
            let new = read(object);
            if !new.is_empty() {
                let old: Vec<Fixed> = self.earlier_forms(object).await?.iter().flat_map(read).collect();
                changes.extend(fixed::changes(&old, &new));
            }
        }
        if changes.is_empty() {
            return Ok(None);
        }
        for driver in DriverTopology::of(&revision.objects).drivers_or(self.resource.name()) {
            if let Some(volume) = self.reads.topic::<Volume>(&views::volumes(), driver).await?.first() {
                return Ok(Some(fixed::refusal(&self.resource, &changes, &volume.name)));
            }
        }
        Ok(None)
    }

    /// The live object if it is ours, then the stored one.
    async fn earlier_forms(&mut self, object: &Object) -> Result<Vec<Object>, Error> {
        let id = object.id();
        let mut forms = Vec::new();
        if let Some(kind) = self.kind_of(object).await? {
            let live = self.reads.get::<Resource>(&Source::one((*kind).clone(), &id), &id).await?;
            forms.extend(live.and_then(|live| live.object()).filter(|live| {
                self.settings.adopt
                    || self.controls(live)
                    || self.memory.owner.claim(live, self.state.uid(&id)) == Ownership::Ours
            }));
        }
        if let Some(target) = self.target().await? {
            forms.extend(target.objects.iter().find(|stored| stored.id() == id).cloned());
        }
        Ok(forms)
    }
}

impl View for ControlledObject {
    const METADATA_ONLY: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}
