//! A kind of resource that the operator manages.

use std::collections::HashMap;

use csikeeper_core::api::Status;
use csikeeper_core::conventions::Conventions;
use csikeeper_core::hook::Hook;
use csikeeper_core::render::render_with;
use csikeeper_core::{Context, Input, Object, Operand, Problem, Settings};
use tokio::sync::watch;

use super::serving::Serving;
use crate::cluster::client::{Error, Kind};
use crate::cluster::watch::views::{self, Definition, Resource};
use crate::cluster::watch::{Reads, Source};

/// A managed kind, with its Rust type erased so that the reconciler is compiled once.
pub(crate) struct ManagedKind {
    pub(crate) source: Source,
    pub(crate) conventions: Conventions,
    pub(crate) serving: Serving,
    /// The operator's hooks, which run before each resource's own.
    pub(crate) hooks: Vec<Hook>,
    pub(crate) is_driver: bool,
    pub(crate) decode: fn(&Object) -> Result<Box<dyn Decoded>, Problem>,
    /// For a kind whose status has its own shape: each resource's UID and last standard status, by name.
    pub(crate) standard: watch::Sender<StandardStatuses>,
}

pub(crate) type StandardStatuses = HashMap<String, (String, Status)>;

pub(crate) trait Decoded: Send + Sync {
    fn settings(&self) -> Settings;
    fn inputs(&self) -> Vec<Input>;
    fn hooks(&self) -> Vec<Hook>;
    fn faults(&self, context: &Context) -> Vec<Problem>;
    fn render(&self, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem>;
}

impl<K: Operand> Decoded for K {
    fn settings(&self) -> Settings {
        Operand::settings(self)
    }

    fn inputs(&self) -> Vec<Input> {
        Operand::inputs(self)
    }

    fn hooks(&self) -> Vec<Hook> {
        Operand::hooks(self)
    }

    fn faults(&self, context: &Context) -> Vec<Problem> {
        Operand::faults(self, context)
    }

    fn render(&self, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem> {
        render_with(self, hooks, context)
    }
}

impl ManagedKind {
    pub(crate) fn of<K: Operand>(hooks: Vec<Hook>) -> Self {
        Self {
            hooks,
            conventions: K::conventions(),
            serving: Serving::default(),
            source: Source::all(Kind::new(&K::api_version(&()), &K::kind(&()), &K::plural(&()), false)),
            is_driver: K::IS_DRIVER,
            decode: |resource| Ok(Box::new(csikeeper_core::decode::<K>(resource)?)),
            standard: watch::Sender::default(),
        }
    }

    /// Records what a reconcile has found, for a kind whose resources do not show it.
    pub(crate) fn record_status(&self, resource: &Object, status: &Status) {
        let entry = (resource.text("/metadata/uid").unwrap_or_default().to_owned(), status.clone());
        self.standard.send_if_modified(|all| all.insert(resource.name().to_owned(), entry.clone()) != Some(entry));
    }

    pub(crate) fn forget_status(&self, name: &str) {
        self.standard.send_if_modified(|all| all.remove(name).is_some());
    }

    /// A resource's standard status. It is empty until there has been a reconcile.
    pub(crate) fn status_of(&self, resource: &Object) -> Status {
        if self.conventions.status.is_none() {
            return serde::Deserialize::deserialize(&resource.json()["status"]).unwrap_or_default();
        }
        let all = self.standard.borrow();
        let entry = all.get(resource.name()).filter(|(uid, _)| resource.text("/metadata/uid") == Some(uid));
        entry.map(|(_, status)| status.clone()).unwrap_or_default()
    }

    /// The names of the resources.
    pub(crate) async fn names(&self, reads: &mut Reads) -> Result<Vec<String>, Error> {
        reads.gather();
        Ok(reads.all::<Resource>(&self.source).await?.into_iter().map(|(name, _)| name).collect())
    }

    /// Whether this is an optional kind whose CRD does not exist. Listing it would fail again and again.
    pub(crate) async fn is_absent(&self, reads: &mut Reads) -> bool {
        self.serving.optional && matches!(views::definition_of::<Definition>(&self.source.kind, reads).await, Ok(None))
    }
}
