//! Telling the standard sidecars among a workload's containers, and reading their flags.

use serde_json::Value;

use super::running::Programs;
use super::workload;
use crate::object::items;
use crate::{Input, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Provisioner,
    Attacher,
    Resizer,
    Snapshotter,
    HealthMonitor,
    Registrar,
    LivenessProbe,
    SnapshotController,
}

/// How the name of an image or container ends.
const NAMES: &[(&str, Role)] = &[
    ("provisioner", Role::Provisioner),
    ("attacher", Role::Attacher),
    ("resizer", Role::Resizer),
    ("snapshotter", Role::Snapshotter),
    ("health-monitor-controller", Role::HealthMonitor),
    ("registrar", Role::Registrar),
    ("livenessprobe", Role::LivenessProbe),
    ("liveness-probe", Role::LivenessProbe),
    ("snapshot-controller", Role::SnapshotController),
];

#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub(crate) json: &'a Value,
    pub(crate) namespace: &'a str,
}

pub(crate) struct Sidecar<'a> {
    pub(crate) container: Container<'a>,
    pub(crate) role: Role,
    /// Major and minor, if the image has the upstream name and such a tag.
    pub(crate) release: Option<(u32, u32)>,
}

pub(crate) fn containers(workload: &Object) -> impl Iterator<Item = Container<'_>> {
    let namespace = workload.namespace().unwrap_or_default();
    workload.pod_template().into_iter().flat_map(workload::containers).map(move |json| Container { json, namespace })
}

pub(crate) fn of(workload: &Object) -> impl Iterator<Item = Sidecar<'_>> {
    containers(workload).filter_map(Container::as_sidecar)
}

/// Whether it is one that runs, by the rule that a SnapshotStack goes by.
pub(crate) fn is_snapshot_controller(workload: &Object) -> bool {
    let input = Input::running(workload.kind(), "snapshot-controller");
    let key = format!("{}/{}", workload.namespace().unwrap_or_default(), workload.name());
    workload.kind() != "DaemonSet"
        && Programs::of(workload.json()).is_some_and(|all| all.select(&key, &input).is_some())
}

impl<'a> Container<'a> {
    pub(crate) fn name(&self) -> &'a str {
        self.json["name"].as_str().unwrap_or_default()
    }

    /// The last value given for a flag, with variables filled in where they are known. A bare flag is `true`.
    pub(crate) fn flag(&self, name: &str) -> Option<String> {
        self.values(name).pop()
    }

    pub(crate) fn switch(&self, name: &str) -> Option<bool> {
        self.flag(name).map(|value| is_on(&value))
    }

    pub(crate) fn gate(&self, name: &str) -> Option<bool> {
        let gates = self.values("feature-gates").join(",");
        gates.rsplit(',').find_map(|gate| gate.trim().strip_prefix(name)?.strip_prefix('=')).map(is_on)
    }

    pub(crate) fn takes_group_snapshots(&self) -> bool {
        self.gate("CSIVolumeGroupSnapshot").or(self.switch("enable-volume-group-snapshots")) == Some(true)
    }

    fn values(&self, name: &str) -> Vec<String> {
        let all = items(&self.json["command"]).iter().chain(items(&self.json["args"]));
        let all: Vec<&str> = all.filter_map(Value::as_str).collect();
        let value = |(index, argument): (usize, &&str)| {
            let value = match argument.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => all.get(index + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or("true"),
                rest => rest.strip_prefix('=')?,
            };
            Some(self.expand(value))
        };
        all.iter().enumerate().filter_map(value).collect()
    }

    fn expand(&self, text: &str) -> String {
        items(&self.json["env"]).iter().fold(text.to_owned(), |text, variable| {
            let own = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
            match variable["name"].as_str().zip(variable["value"].as_str().or(own.then_some(self.namespace))) {
                Some((name, value)) => text.replacen(&format!("$({name})"), value, 1),
                None => text,
            }
        })
    }

    fn as_sidecar(self) -> Option<Sidecar<'a>> {
        let image = self.json["image"].as_str().unwrap_or_default();
        let program = super::workload::program(self.json)?;
        let role = |name: &str| NAMES.iter().find(|(end, _)| name.ends_with(end)).copied();
        let is_upstream = |end: &str| {
            let start = program.strip_suffix(end).unwrap_or(program);
            ["csi-", "external-", "csi-node-driver-"].iter().any(|prefix| start.ends_with(prefix))
                || ["livenessprobe", "snapshot-controller"].contains(&program)
        };
        if let Some((_, role)) = role(program).filter(|(end, _)| is_upstream(end)) {
            return Some(Sidecar { container: self, role, release: release(workload::image_version(image)) });
        }
        // Plenty of programs are called a provisioner, but only a sidecar is told where the driver's socket is.
        self.flag("csi-address")?;
        let (_, role) = role(self.name()).or_else(|| role(program))?;
        Some(Sidecar { container: self, role, release: None })
    }
}

fn is_on(value: &str) -> bool {
    !["false", "f", "0"].iter().any(|off| value.eq_ignore_ascii_case(off))
}

fn release(tag: &str) -> Option<(u32, u32)> {
    let mut numbers = tag.trim_start_matches('v').split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
