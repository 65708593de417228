//! What one reconcile is asked to do. None of it changes while the reconcile runs.

use std::sync::Arc;

use crate::api::annotations;
use crate::model::managed;
use crate::model::ownership::Owner;
use crate::object::Clock;
use crate::render::conventions::{ALLOW_UNSAFE_CHANGE, Conventions};
use crate::{Object, Settings};

#[derive(Debug)]
pub struct Request {
    pub resource: Arc<Object>,
    pub owner: Owner,
    pub settings: Settings,
    pub controls: Controls,
    pub conventions: Conventions,
    /// Whether the resource is a CSI driver, and so can have volumes.
    pub is_driver: bool,
    /// Where the operator keeps its state, and the pull secrets that it copies.
    pub operator_namespace: String,
    /// The name of the operator, and so of its Deployment.
    pub operator_name: String,
    /// The image that probes run, if the operator knows its own.
    pub own_image: Option<String>,
    pub clock: Clock,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Live,
    /// For `plan`. No pod starts or stops, so the decisions wait for none, and take every rollout to succeed.
    Plan,
}

/// What the resource's annotations ask for.
#[derive(Clone, Debug, Default)]
pub struct Controls {
    pub generation: i64,
    pub paused: bool,
    /// Whether the in-use guard is overridden.
    pub forced: bool,
    /// Whether a value that volumes depend on may change.
    pub allows_unsafe_change: bool,
    pub(crate) promote: Option<String>,
    pub(crate) retry: Option<String>,
    pub(crate) pin: Option<String>,
}

impl Request {
    pub fn is_deleted(&self) -> bool {
        self.resource.is_terminating()
    }

    pub(crate) fn is_plan(&self) -> bool {
        self.mode == Mode::Plan
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.resource.items("/metadata/finalizers").iter().any(|finalizer| finalizer == name)
    }

    /// Whether `live` is ours by its owner reference. That counts only for a kind which gives its objects one.
    pub(crate) fn owns_by_reference(&self, live: &Object) -> bool {
        self.conventions.owner_references && managed::controls(&self.resource, live)
    }
}

impl Controls {
    pub fn of(resource: &Object) -> Self {
        let generation = resource.json()["metadata"]["generation"].as_i64().unwrap_or_default();
        let text = |key| resource.annotation(key).map(str::to_owned);
        Self {
            generation,
            paused: resource.annotation(annotations::PAUSED).is_some_and(|value| value != "false"),
            forced: text(annotations::FORCE_REMOVE) == Some(generation.to_string()),
            allows_unsafe_change: text(ALLOW_UNSAFE_CHANGE) == Some(generation.to_string()),
            promote: text(annotations::PROMOTE),
            retry: text(annotations::RETRY),
            pin: text(annotations::PIN_REVISION),
        }
    }
}
