//! Events on a resource. Each names its component, as its source and at the start of its message.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::ObjectId;
use crate::api::{Component, Phase, Status};
use crate::object::keys::OBJECTS;
use crate::render::conventions::Notice;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub component: String,
    /// Whether a kind has worded it, so that its source and message stay as they are.
    pub verbatim: bool,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn of(component: &str, reason: &str, message: String) -> Self {
        Self { component: component.into(), verbatim: false, warning: false, reason: reason.into(), message }
    }

    pub fn about(id: &ObjectId, reason: &str, what: &str) -> Self {
        let component = if id.group == "apps" { &id.name } else { OBJECTS };
        Self::of(component, reason, format!("{id} {what}"))
    }

    pub fn new(component: &str, warning: bool, reason: &str, message: &str) -> Self {
        Self { warning, ..Self::of(component, reason, message.into()) }
    }
}

impl From<Notice> for Event {
    fn from(Notice { source, warning, reason, message, .. }: Notice) -> Self {
        Self { component: source, verbatim: true, warning, reason, message }
    }
}

/// What is worth telling about a change of status.
pub fn between(old: &Status, new: &Status) -> Vec<Event> {
    fn find<'a>(component: Option<&'a Component>, type_: &str) -> Option<&'a Condition> {
        component?.conditions.iter().find(|condition| condition.type_ == type_)
    }
    let was_unknown = old.condition("Ready").is_some_and(|it| it.status == "Unknown" && it.reason == "RequestFailed");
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
                && !settled(before)
                && !was_unknown =>
            {
                push(false, "RolledOut", "has rolled out");
            }
            _ => {}
        }
    }
    if let Some(phase) = new.phase.filter(|_| new.phase != old.phase) {
        let (reason, message) = (format!("{phase:?}"), format!("the phase is {phase:?}"));
        events.push(Event::new(OBJECTS, phase == Phase::Failed, &reason, &message));
    }
    events
}
