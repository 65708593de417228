//! `no-controller`: a controller that is scaled to zero.

use super::{Check, CheckInput, Finding};
use crate::Object;
use crate::model::health;
use crate::model::provider::Provider;
use crate::object::keys::OWNER_KEY;

pub(super) fn check(input: &CheckInput) -> Vec<Finding> {
    let finding = |idle: &&Object| {
        // Another workload of the same driver may do its work.
        let is_kin = |other: &&&Object| {
            (other.namespace(), other.annotation(OWNER_KEY)) == (idle.namespace(), idle.annotation(OWNER_KEY))
        };
        let running = input.workloads.iter().filter(is_kin).filter_map(|other| Provider::of(other.json()));
        health::no_controller(idle, &running.flat_map(|provider| provider.services).collect::<Vec<_>>())?;
        let message = "it is scaled to zero, so nothing does its work for volumes or snapshots";
        Some(Finding::new(input.broken(), Check::NoController, idle.id(), message, "give it a replica"))
    };
    input.workloads.iter().filter(|workload| workload.json()["spec"]["replicas"] == 0).filter_map(finding).collect()
}
