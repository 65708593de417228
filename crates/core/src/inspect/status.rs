//! What `csikeeper status` shows of a resource, in one shape for every kind, and whether waiting for it can help.

#[cfg(test)]
mod tests;
mod unattended;
mod volumes;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::unattended::LiveWorkloads;
pub use self::volumes::{VolumeStatus, VolumeSummary, Volumes};
use crate::Object;
use crate::ObjectId;
use crate::api::InventoryItem;
use crate::api::{Nodes, Rollout};
use crate::model::ownership::Owner;
use crate::object::items;
use crate::reconcile::status::WARNINGS;

/// The reason while a status is not about the present spec.
pub const NOT_OBSERVED: &str = "NotObserved";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub kind: String,
    pub name: String,
    pub generation: i64,
    pub observed_generation: Option<i64>,
    /// `None` if it is not known, as when the status is about an earlier spec.
    pub ready: Option<bool>,
    pub reason: String,
    pub message: String,
    pub phase: Option<String>,
    pub conditions: Vec<Condition>,
    pub components: Vec<Component>,
    pub operator_version: Option<String>,
    pub nodes: Option<Nodes>,
    pub rollout: Option<Rollout>,
    /// `None` if it is no driver, or the volumes were not read.
    pub volumes: Option<Volumes>,
    #[serde(skip)]
    pub owner: Owner,
    /// The CSI drivers that it runs.
    #[serde(skip)]
    pub drivers: Vec<String>,
    #[serde(skip)]
    inventory: Vec<ObjectId>,
    #[serde(skip)]
    pub plan: Plan,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Component {
    pub name: String,
    pub state: State,
    pub version: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Ready,
    Progressing,
    Failing,
    NotReady,
}

/// What can be expected of waiting, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plan {
    Ready,
    /// It is meant not to be Ready: Unmanaged or Removed.
    Excused,
    Pending,
    /// It needs a person.
    Stalled,
}

impl Overview {
    /// A field that cannot be read is left out, since the status may be a newer operator's or one of another shape.
    pub fn of(resource: &Object) -> Self {
        let (metadata, status) = (&resource.json()["metadata"], &resource.json()["status"]);
        let generation = metadata["generation"].as_i64().unwrap_or_default();
        let observed_generation = status["observedGeneration"].as_i64().filter(|observed| *observed >= 0);
        let conditions = conditions(status);
        let phase = status["phase"].as_str().filter(|phase| !phase.is_empty());

        let (ready, reason, message) = match find(&conditions, "Ready") {
            Some(ready) if observed_generation == Some(generation) => {
                let holds = (ready.status != "Unknown").then_some(ready.status == "True");
                (holds, ready.reason.clone(), ready.message.clone())
            }
            Some(_) if observed_generation.is_none() => {
                let message =
                    "its status does not say which spec it is about; `csikeeper install --pmem` upgrades the CRD";
                (None, NOT_OBSERVED.into(), message.into())
            }
            _ => (None, NOT_OBSERVED.into(), format!("no operator has reported on generation {generation} yet")),
        };
        let plan = match ready {
            _ if reason == NOT_OBSERVED => Plan::Pending,
            _ if !metadata["deletionTimestamp"].is_null() => Plan::Stalled,
            Some(true) => Plan::Ready,
            _ if matches!(phase, Some("Unmanaged" | "Removed")) => Plan::Excused,
            _ if find(&conditions, "Stalled").is_some_and(|stalled| stalled.status == "True") => Plan::Stalled,
            _ => Plan::Pending,
        };
        Self {
            kind: resource.kind().to_owned(),
            name: resource.name().to_owned(),
            generation,
            observed_generation,
            ready,
            reason,
            message,
            phase: phase.map(Into::into),
            conditions,
            components: components(status),
            operator_version: version(status, "operator"),
            nodes: Nodes::deserialize(&status["nodes"]).ok(),
            rollout: Rollout::deserialize(&status["rollout"]).ok(),
            volumes: None,
            drivers: drivers(resource),
            owner: Owner::of(&resource.id()),
            inventory: inventory(status),
            plan,
        }
    }

    /// The versions of its workloads, each once.
    pub fn versions(&self) -> Vec<&str> {
        let mut versions: Vec<&str> = self.components.iter().filter_map(|it| it.version.as_deref()).collect();
        versions.sort_unstable();
        versions.dedup();
        versions
    }

    /// The conditions that tell of a pause, or of a Helm release that could delete the objects.
    pub fn warnings(&self) -> Vec<&Condition> {
        WARNINGS.iter().filter_map(|type_| self.condition(type_)).collect()
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        find(&self.conditions, type_)
    }
}

impl Plan {
    /// The outlook of all the resources that are waited for. Those that are meant not to be Ready are ignored, unless
    /// there is no other.
    pub fn of_all(resources: &[Overview]) -> Self {
        let counted = resources.iter().map(|resource| resource.plan).filter(|plan| *plan != Self::Excused);
        counted.max().unwrap_or(Self::Stalled)
    }
}

fn conditions(holder: &Value) -> Vec<Condition> {
    items(&holder["conditions"]).iter().filter_map(|condition| Condition::deserialize(condition).ok()).collect()
}

fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

fn components(status: &Value) -> Vec<Component> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let standard = items(&status["components"]).iter().map(|component| {
        let (name, conditions) = (text(&component["name"]), conditions(component));
        let signs = [
            ("Healthy", "False", State::Failing),
            ("Progressing", "True", State::Progressing),
            ("Available", "False", State::NotReady),
            ("Available", "Unknown", State::NotReady),
            ("Healthy", "True", State::Ready),
        ];
        let shown = signs.into_iter().find_map(|(type_, status, state)| {
            find(&conditions, type_).filter(|it| it.status == status).map(|it| (state, it.message.clone()))
        });
        let (state, message) = shown.unwrap_or((State::NotReady, String::new()));
        Component { version: version(status, &name), name, state, message }
    });
    let pmem = items(&status["driverComponents"]).iter().map(|component| Component {
        name: text(&component["component"]),
        state: if component["status"] == "Ready" { State::Ready } else { State::NotReady },
        version: None,
        message: text(&component["reason"]),
    });
    standard.chain(pmem).collect()
}

fn version(status: &Value, name: &str) -> Option<String> {
    items(&status["versions"]).iter().find(|version| version["name"] == name)?["version"].as_str().map(Into::into)
}

fn drivers(resource: &Object) -> Vec<String> {
    let listed = resource.items("/status/inventory").iter().filter(|item| item["kind"] == "CSIDriver");
    let own = matches!(resource.kind(), "StorageDriver" | "PmemCSIDeployment").then(|| resource.name());
    let mut drivers: Vec<String> = listed.filter_map(|item| item["name"].as_str()).chain(own).map(Into::into).collect();
    drivers.sort_unstable();
    drivers.dedup();
    drivers
}

fn inventory(status: &Value) -> Vec<ObjectId> {
    let listed = Vec::<InventoryItem>::deserialize(&status["inventory"]).unwrap_or_default();
    crate::state::State::new(&listed).inventory.iter().map(crate::state::Entry::id).collect()
}
