//! Setting klog's verbosity in a pod template.

use serde_json::Value;

use crate::model::{sidecars, workload};
use crate::object::{self, items};

pub(super) fn set(template: &mut Value, verbosity: u8) {
    let main = workload::main_container(template).map(|container| container["name"].clone());
    for container in workload::containers_mut(template) {
        let is_main = main.as_ref() == Some(&container["name"]);
        let is_sidecar = !is_main && sidecars::is_sidecar(container);
        let mut found = false;
        for field in ["command", "args"] {
            if let Some(words) = container.get_mut(field).and_then(Value::as_array_mut) {
                found |= rewrite(words, verbosity, is_main || is_sidecar);
            }
        }
        // Every sidecar takes the flag. Other programs might refuse it, and so might a sidecar's wrapper script.
        let takes_flag =
            is_sidecar && container["command"].is_null() && !items(&container["args"]).iter().any(|arg| arg == "--");
        if let Some(args) = container.get_mut("args").and_then(Value::as_array_mut).filter(|_| takes_flag && !found) {
            args.push(format!("--v={verbosity}").into());
        }
        for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
            // A driver whose LOG_LEVEL is a word, such as `info`, would not understand a number.
            if variable["name"] == "LOG_LEVEL" && variable["value"].as_str().is_some_and(is_number) {
                object::set(variable, "value", verbosity.to_string().into());
            }
        }
    }
}

/// Whether there was a flag to rewrite. As two words, it is taken for klog's only in a program that is `known` to be
/// the driver or a sidecar, and only with a number: `grep -v 0` means something else.
fn rewrite(words: &mut [Value], verbosity: u8, known: bool) -> bool {
    let is_level = |text: &str| is_number(text) || (text.starts_with("$(") && text.ends_with(')'));
    let is_flag = |text: &str| matches!(text, "-v" | "--v");
    let (mut found, mut after_flag) = (false, false);
    for word in words {
        let text = word.as_str().unwrap_or_default();
        let new = match text.split_once('=') {
            Some((flag, level)) if is_flag(flag) && is_level(level) => Some(format!("{flag}={verbosity}")),
            _ => (known && after_flag && is_number(text)).then(|| verbosity.to_string()),
        };
        after_flag = is_flag(text);
        if let Some(new) = new {
            (*word, found) = (new.into(), true);
        }
    }
    found
}

fn is_number(text: &str) -> bool {
    text.parse::<u8>().is_ok()
}
