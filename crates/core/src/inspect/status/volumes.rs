//! A driver's volumes: how many there are, and which are in trouble.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::model::storage::driver_of;
use crate::object::redact;

const MAX_ITEMS: usize = 10;

/// The volumes of a cluster, gathered one object at a time.
#[derive(Debug, Default)]
pub struct VolumeSummary {
    by_driver: BTreeMap<String, Vec<VolumeStatus>>,
    /// What is wrong with an attachment, by the volume's name.
    faults: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Volumes {
    pub total: usize,
    pub phases: BTreeMap<String, usize>,
    /// How many have a problem.
    pub problems: usize,
    /// At most ten, those with a problem first.
    pub items: Vec<VolumeStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct VolumeStatus {
    pub name: String,
    pub phase: String,
    pub capacity: Option<String>,
    pub claim: Option<String>,
    pub problem: Option<String>,
}

impl VolumeSummary {
    pub fn add_volume(&mut self, volume: &Value) {
        let (metadata, spec, status) = (&volume["metadata"], &volume["spec"], &volume["status"]);
        let Some((driver, name)) = driver_of(spec).zip(metadata["name"].as_str()) else { return };
        let phase = status["phase"].as_str().unwrap_or("Pending");
        let problem = match phase {
            "Failed" => Some(status["message"].as_str().unwrap_or("it could not be reclaimed")),
            "Released" if spec["persistentVolumeReclaimPolicy"] == "Delete" => {
                Some("its claim is gone, and the driver has not deleted it yet")
            }
            _ => metadata["deletionTimestamp"].as_str().map(|_| "it is being deleted, and a finalizer holds it"),
        };
        let claim = spec["claimRef"]["namespace"].as_str().zip(spec["claimRef"]["name"].as_str());
        self.by_driver.entry(driver.to_owned()).or_default().push(VolumeStatus {
            name: name.to_owned(),
            phase: phase.to_owned(),
            capacity: spec["capacity"]["storage"].as_str().map(Into::into),
            claim: claim.map(|(namespace, name)| format!("{namespace}/{name}")),
            problem: problem.map(redact::text),
        });
    }

    pub fn add_attachment(&mut self, attachment: &Value) {
        let (spec, status) = (&attachment["spec"], &attachment["status"]);
        let Some(volume) = spec["source"]["persistentVolumeName"].as_str() else { return };
        for (field, what) in [("attachError", "attached to"), ("detachError", "detached from")] {
            if let Some(cause) = status[field]["message"].as_str() {
                let node = spec["nodeName"].as_str().unwrap_or_default();
                self.faults.insert(volume.to_owned(), format!("it cannot be {what} {node}: {}", redact::text(cause)));
            }
        }
    }

    /// `None` for no drivers.
    pub fn of(&self, drivers: &[String]) -> Option<Volumes> {
        drivers.first()?;
        let all = drivers.iter().filter_map(|driver| self.by_driver.get(driver)).flatten();
        let with_fault = |volume: &VolumeStatus| VolumeStatus {
            problem: self.faults.get(&volume.name).or(volume.problem.as_ref()).cloned(),
            ..volume.clone()
        };
        let mut items: Vec<VolumeStatus> = all.map(with_fault).collect();
        items.sort_by_key(|volume| volume.problem.is_none());
        let mut phases = BTreeMap::new();
        for volume in &items {
            *phases.entry(volume.phase.clone()).or_default() += 1;
        }
        let (total, problems) = (items.len(), items.iter().filter(|volume| volume.problem.is_some()).count());
        items.truncate(MAX_ITEMS);
        Some(Volumes { total, phases, problems, items })
    }
}
