//! A container of a workload, and the flags that it is started with.

use serde_json::Value;

use super::workload;
use crate::Object;
use crate::object::items;

#[derive(Clone, Copy)]
pub(crate) struct Container<'a> {
    pub(crate) json: &'a Value,
    pub(crate) namespace: &'a str,
}

/// The init containers and containers of a workload.
pub(crate) fn containers(workload: &Object) -> impl Iterator<Item = Container<'_>> {
    let namespace = workload.namespace().unwrap_or_default();
    workload.pod_template().into_iter().flat_map(workload::containers).map(move |json| Container { json, namespace })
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
}

fn is_on(value: &str) -> bool {
    !["false", "f", "0"].iter().any(|off| value.eq_ignore_ascii_case(off))
}
