//! Variables and ports that a container lists twice. `kubectl apply` accepts them, and server-side apply does not.

use serde_json::Value;

use crate::Object;
use crate::model::workload;
use crate::object::{remove, set};

pub(super) fn resolve(object: &mut Object, notes: &mut Vec<String>) {
    let id = object.id();
    let pod = if object.is("", "Pod") { Some(object.json_mut()) } else { object.pod_template_mut() };
    for container in pod.into_iter().flat_map(workload::containers_mut) {
        let name = container["name"].as_str().unwrap_or_default().to_owned();
        let mut changes = variables(container);
        changes.extend(ports(container));
        notes.extend(changes.iter().map(|change| format!("{id}: container {name} {change}")));
    }
}

/// The last of a name takes effect, but until then `$(NAME)` means the earlier one.
fn variables(container: &mut Value) -> Vec<String> {
    let Some(Value::Array(env)) = container.get_mut("env") else { return Vec::new() };
    let mut changes = Vec::new();
    for index in (0..env.len()).rev() {
        let Some(name) = env[index]["name"].as_str().map(str::to_owned) else { continue };
        let Some(distance) = env[index + 1..].iter().position(|later| later["name"] == name) else { continue };
        let mut alias = format!("{name}_EARLIER");
        while env.iter().any(|variable| variable["name"] == alias) {
            alias.push('_');
        }
        let mut used = false;
        for later in &mut env[index + 1..=index + 1 + distance] {
            let Some(Value::String(value)) = later.get_mut("value") else { continue };
            // `$$` is an escaped dollar, which starts no reference.
            let parts = value.split("$$").map(|part| part.replace(&format!("$({name})"), &format!("$({alias})")));
            let renamed = parts.collect::<Vec<_>>().join("$$");
            used |= renamed != *value;
            *value = renamed;
        }
        if used {
            changes.push(format!("sets env {name} twice; renamed the earlier to {alias}, since a later value uses it"));
            set(&mut env[index], "name", alias.into());
        } else {
            changes.push(format!("sets env {name} twice; kept the last, which is the one that takes effect"));
            env.remove(index);
        }
    }
    changes.dedup();
    changes
}

/// Both entries take effect, so they become one with the fields of each.
fn ports(container: &mut Value) -> Vec<String> {
    let Some(Value::Array(ports)) = container.get_mut("ports") else { return Vec::new() };
    let key =
        |port: &Value| Some((port["containerPort"].as_u64()?, port["protocol"].as_str().unwrap_or("TCP").to_owned()));
    let (mut changes, mut lost_names) = (Vec::new(), Vec::new());
    for mut port in std::mem::take(ports) {
        let first = ports.iter_mut().find(|first| key(first) == key(&port));
        let Some((first, (number, protocol))) = first.zip(key(&port)) else {
            ports.push(port);
            continue;
        };
        let mut change = vec![format!("lists port {number}/{protocol} twice; merged the two")];
        for field in ["name", "hostPort", "hostIP"] {
            match remove(&mut port, field) {
                Some(value) if first[field].is_null() => set(first, field, value),
                Some(value) if first[field] != value => {
                    change.push(format!("{field} {value} is lost, so point what uses it at {}", first[field]));
                    lost_names.extend((field == "name").then_some((value, number)));
                }
                _ => {}
            }
        }
        changes.push(change.join("; "));
    }
    for (name, number) in lost_names {
        for check in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart", "lifecycle/preStop"] {
            for action in ["httpGet", "tcpSocket"] {
                if let Some(port) = container.pointer_mut(&format!("/{check}/{action}/port")).filter(|it| **it == name)
                {
                    *port = number.into();
                }
            }
        }
    }
    changes
}
