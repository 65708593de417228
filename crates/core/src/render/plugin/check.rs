//! Refuses a plugin spec that contradicts itself, before anything is generated from it.

use super::role::Role;
use super::{FOLLOWING, sidecar};
use crate::Problem;
use crate::api::{Capability, ControllerSpec, PluginSpec, Provisioning};
use crate::object::names;

pub(super) fn spec(spec: &PluginSpec, driver: &str) -> Result<(), Problem> {
    if driver.len() > 63 || !names::is_subdomain(&driver.to_ascii_lowercase()) {
        return Err(Problem::invalid(format!(
            "{driver:?} is not a CSI driver's name; use at most 63 letters, digits, '-' and '.', as in a domain name"
        )));
    }
    if spec.image.trim().is_empty() {
        return refuse("image", "it is empty; name the driver's image");
    }
    capabilities(spec)?;
    for (role, port) in [(Role::Controller, spec.controller.health_port), (Role::Node, spec.node.health_port)] {
        if let Some(port) = port.filter(|port| !(1024..=65534).contains(port)) {
            return refuse(&format!("{role}.healthPort"), &format!("{port} is out of range; use 1024 to 65534"));
        }
    }
    sidecars(spec)
}

fn capabilities(spec: &PluginSpec) -> Result<(), Problem> {
    if !spec.can(Capability::Provision) {
        if spec.fs_type.is_some() {
            return refuse(
                "fsType",
                "only the provisioner sets it; add Provision to capabilities, or remove this field",
            );
        }
        if spec.can(Capability::Capacity) {
            return refuse("capabilities", "Capacity is published by the provisioner; add Provision");
        }
        if spec.provisioning == Provisioning::PerNode {
            return refuse("provisioning", "PerNode has no provisioner to place; add Provision to capabilities");
        }
    }
    for (field, capability) in FOLLOWING {
        if spec.csi_driver.get(field).is_some_and(|value| value == true) && !spec.can(capability) {
            let cause = format!("pods would wait for ever; add {capability:?} to capabilities, or remove this field");
            return refuse(&format!("csiDriver.{field}"), &cause);
        }
    }
    if !Role::Controller.is_needed(spec) && spec.controller != ControllerSpec::default() {
        return refuse(
            "controller",
            "no capability needs a controller, so there is none; add one, or remove this field",
        );
    }
    Ok(())
}

fn sidecars(spec: &PluginSpec) -> Result<(), Problem> {
    for sidecar in sidecar::ALL {
        let (field, settings) = (sidecar.field, (sidecar.settings)(&spec.sidecars));
        match sidecar.capability() {
            Some(capability) if settings.enabled == Some(true) && !spec.can(capability) => {
                let cause = format!("it has no work; add {capability:?} to capabilities, or remove this field");
                return refuse(&format!("sidecars.{field}.enabled"), &cause);
            }
            Some(_) => {}
            None => {
                let mut flags = settings.args.iter().filter_map(|arg| sidecar::flag_name(arg));
                if let Some(flag) = flags.find(|flag| matches!(*flag, "http-endpoint" | "health-port")) {
                    let cause =
                        format!("the probes would not follow --{flag}; set healthPort under node or controller");
                    return refuse(&format!("sidecars.{field}.args"), &cause);
                }
            }
        }
    }
    Ok(())
}

pub(super) fn refuse<T>(field: &str, cause_and_remedy: &str) -> Result<T, Problem> {
    Err(Problem::invalid(format!("spec.plugin.{field}: {cause_and_remedy}")))
}
