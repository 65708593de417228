//! StorageConfig's status: what was observed, and whether in-tree volumes have the CSI driver that they need.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::Value;

use crate::Object;
use crate::api::ConfigStatus;
use crate::model::storage::PersistentVolume;
use crate::object::Clock;
use crate::render::observer::ObservedConfig;

pub const OBSERVATION_FAILED: &str = "ObservationFailed";
const VOLUMES_IN_USE: &str = "VolumesInUse";
const MAX_NAMED: usize = 5;

/// A PersistentVolume of an in-tree plugin.
#[derive(PartialEq, Eq)]
pub struct InTreeVolume {
    pub driver: &'static str,
}

/// The names of in-tree volumes, by the driver that they lack.
pub type Stranded = BTreeMap<&'static str, Vec<String>>;

impl InTreeVolume {
    pub fn of(volume: &Value) -> Option<Self> {
        PersistentVolume::of(volume).in_tree_driver().map(|driver| Self { driver })
    }
}

/// Whether a StorageDriver is Available. `None` if it does not know, as when it is unmanaged.
pub fn is_available(driver: &Object) -> Option<bool> {
    let available = driver.items("/status/conditions").iter().find(|condition| condition["type"] == "Available");
    (driver.text("/spec/managementState") != Some("Unmanaged"))
        .then(|| available.is_some_and(|it| it["status"] == "True"))
}

pub fn previous(config: &Object) -> ConfigStatus {
    ConfigStatus::deserialize(&config.json()["status"]).unwrap_or_default()
}

/// `stranded` is an error if the volumes or their drivers could not be read.
pub fn report(
    config: &Object,
    values: &ObservedConfig,
    failures: &[String],
    stranded: &Result<Stranded, String>,
    clock: &Clock,
) -> ConfigStatus {
    let (previous, generation) = (previous(config), config.json()["metadata"]["generation"].as_i64());
    let condition = |type_: &str, status: &str, reason: &str, message: String| {
        let unchanged = previous.conditions.iter().find(|old| old.type_ == type_ && old.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: if message.is_empty() { "AsExpected" } else { reason }.into(),
            message,
            last_transition_time: unchanged.map_or_else(|| clock.time(), |old| old.last_transition_time.clone()),
            observed_generation: generation,
        }
    };
    let [ready, degraded] = if failures.is_empty() { ["True", "False"] } else { ["False", "True"] };
    let upgradeable = match stranded {
        Ok(stranded) => {
            let lines: Vec<String> = stranded.iter().map(|(driver, volumes)| warning(driver, volumes)).collect();
            condition("Upgradeable", if lines.is_empty() { "True" } else { "False" }, VOLUMES_IN_USE, lines.join("\n"))
        }
        Err(cause) => condition("Upgradeable", "Unknown", OBSERVATION_FAILED, cause.clone()),
    };
    let conditions = vec![
        condition("Ready", ready, OBSERVATION_FAILED, failures.join("\n")),
        condition("Degraded", degraded, OBSERVATION_FAILED, failures.join("\n")),
        upgradeable,
    ];
    ConfigStatus { observed_generation: generation, observed_config: values.public(), conditions }
}

fn warning(driver: &str, volumes: &[String]) -> String {
    format!(
        "in-tree PersistentVolumes ({}) mount only through the CSI driver {driver}, which is not Available; \
         install or repair it before you upgrade Kubernetes",
        crate::object::names::first_of(volumes, MAX_NAMED)
    )
}
