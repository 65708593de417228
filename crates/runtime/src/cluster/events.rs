//! Events on a resource. Each names its component, as its source and at the start of its message.

use csikeeper_core::api::{Component, Status};
use csikeeper_core::conventions::Notice;
use csikeeper_core::object::keys::OBJECTS;
use csikeeper_core::{Object, ObjectId};
use http::Method;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde_json::json;

use crate::process::operator::Shared;

/// The API server accepts events about cluster-scoped objects only here.
const PATH: &str = "/api/v1/namespaces/default/events";
const MAX_MESSAGE_CHARS: usize = 1000;

pub(crate) struct Event {
    component: String,
    /// Whether a kind has worded it, so that its source and message stay as they are.
    verbatim: bool,
    warning: bool,
    reason: String,
    message: String,
}

impl Event {
    pub(crate) fn of(component: &str, reason: &str, message: String) -> Self {
        Self { component: component.into(), verbatim: false, warning: false, reason: reason.into(), message }
    }

    pub(crate) fn about(id: &ObjectId, reason: &str, what: &str) -> Self {
        let component = if id.group == "apps" { &id.name } else { OBJECTS };
        Self::of(component, reason, format!("{id} {what}"))
    }

    pub(crate) fn new(component: &str, warning: bool, reason: &str, message: &str) -> Self {
        Self { warning, ..Self::of(component, reason, message.into()) }
    }
}

impl From<Notice> for Event {
    fn from(Notice { source, warning, reason, message, .. }: Notice) -> Self {
        Self { component: source, verbatim: true, warning, reason, message }
    }
}

/// What is worth telling about a change of status.
pub(crate) fn between(old: &Status, new: &Status) -> Vec<Event> {
    fn find<'a>(component: Option<&'a Component>, type_: &str) -> Option<&'a Condition> {
        component?.conditions.iter().find(|condition| condition.type_ == type_)
    }
    let mut events = Vec::new();
    for component in &new.components {
        let before = old.components.iter().find(|before| before.name == component.name);
        let mut push =
            |warning, reason: &str, message: &str| events.push(Event::new(&component.name, warning, reason, message));
        let reason = |component, type_| find(component, type_).map(|condition| condition.reason.as_str());
        let settled = |component| ["Healthy", "Progressing"].iter().all(|t| reason(component, t) == Some("AsExpected"));
        match find(Some(component), "Healthy") {
            Some(now) if now.reason != "AsExpected" && reason(before, "Healthy") != Some(&now.reason) => {
                push(true, &now.reason, &now.message);
            }
            _ if new.versions.iter().any(|version| version.name == component.name)
                && settled(Some(component))
                && !settled(before) =>
            {
                push(false, "RolledOut", "has rolled out");
            }
            _ => {}
        }
    }
    if let Some(phase) = new.phase.filter(|_| new.phase != old.phase) {
        let (reason, message) = (format!("{phase:?}"), format!("the phase is {phase:?}"));
        events.push(Event::new(OBJECTS, reason == "Failed", &reason, &message));
    }
    events
}

/// Events are a courtesy: one that cannot be written is logged, and fails nothing.
pub(crate) async fn publish(shared: &Shared, resource: &Object, events: &[Event]) {
    for event in events {
        let (source, message) = if event.verbatim {
            (event.component.clone(), event.message.clone())
        } else {
            (format!("{}/{}", shared.name, event.component), format!("{}: {}", event.component, event.message))
        };
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        if event.warning {
            tracing::warn!(reason = %event.reason, "{}", message.replace('\n', "; "));
        }
        let now = Time(Timestamp::now());
        let prefix: String = resource.name().chars().take(200).collect();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", prefix.trim_end_matches(['.', '-']), now.0.as_nanosecond())},
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind(),
                "name": resource.name(),
                "uid": resource.text("/metadata/uid"),
            },
            "source": {"component": source},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": message,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        if let Err(error) = shared.api.write(Method::POST, PATH, &body).await {
            tracing::warn!("cannot record the event {}: {error}", event.reason);
        }
    }
}
