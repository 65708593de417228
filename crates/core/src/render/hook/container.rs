//! Idempotent changes to a container, for hooks to build on.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodTemplateSpec};

use super::Error;

/// The container or init container of this name. The error lists those that there are.
pub fn container<'a>(template: &'a mut PodTemplateSpec, name: &str) -> Result<&'a mut Container, Error> {
    let mut others = Vec::new();
    let pods = template.spec.iter_mut();
    for container in pods.flat_map(|pod| pod.init_containers.iter_mut().flatten().chain(&mut pod.containers)) {
        if container.name == name {
            return Ok(container);
        }
        others.push(container.name.as_str());
    }
    Err(format!("it has no container {name:?}; its containers are {}", others.join(", ")).into())
}

/// Sets a variable, in its place if the container has it already.
pub fn set_env(container: &mut Container, name: &str, value: &str) {
    let variable = EnvVar { name: name.into(), value: Some(value.into()), value_from: None };
    let env = container.env.get_or_insert_default();
    match env.iter_mut().find(|known| known.name == name) {
        Some(known) => *known = variable,
        None => env.push(variable),
    }
}

/// Sets `--name=value` in `args`, in the place of an earlier `--name`, `--name=old` or `--name old`.
pub fn set_flag(container: &mut Container, name: &str, value: &str) {
    let name = name.trim_start_matches('-');
    let is_flag = |arg: &String| arg.starts_with('-') && arg.trim_start_matches('-').split('=').next() == Some(name);
    let args = container.args.get_or_insert_default();
    let place = args.iter().position(is_flag).unwrap_or(args.len());
    while let Some(index) = args.iter().position(is_flag) {
        let has_value = args.remove(index).contains('=');
        if !has_value && args.get(index).is_some_and(|next| !next.starts_with('-')) {
            args.remove(index);
        }
    }
    args.insert(place, format!("--{name}={value}"));
}
