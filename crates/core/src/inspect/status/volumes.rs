//! A driver's volumes: how many there are, and which are in trouble.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::model::storage::PersistentVolume;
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
        let volume = PersistentVolume::of(volume);
        let Some((driver, name)) = volume.driver().zip(volume.name()) else { return };
        let problem = match volume.phase() {
            "Failed" => Some(volume.message().unwrap_or("it could not be reclaimed")),
            "Released" if volume.is_deleted_with_claim() => {
                Some("its claim is gone, and the driver has not deleted it yet")
            }
            _ => volume.is_terminating().then_some("it is being deleted, and a finalizer holds it"),
        };
        self.by_driver.entry(driver.to_owned()).or_default().push(VolumeStatus {
            name: name.to_owned(),
            phase: volume.phase().to_owned(),
            capacity: volume.capacity().map(Into::into),
            claim: volume.claim(),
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

    /// The volumes of these drivers. `None` if no driver is given.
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
