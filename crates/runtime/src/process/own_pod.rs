//! The pod that the operator runs in, if it runs in one.

use std::env;

use csikeeper_core::model::kind::POD;

use crate::cluster::client::Api;

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The pod's namespace; `None` outside a pod.
pub(crate) fn namespace() -> Option<String> {
    env::var_os("KUBERNETES_SERVICE_HOST")?;
    Some(std::fs::read_to_string(NAMESPACE_FILE).ok()?.trim().to_owned())
}

/// The image of container `$OPERATOR_NAME` of pod `$POD_NAME`; `None` outside a pod.
pub(crate) async fn image(
    api: &Api,
    default_container: &str,
    default_namespace: &str,
) -> Result<Option<String>, String> {
    let namespace = namespace();
    let name = match env::var("POD_NAME") {
        Ok(name) => name,
        Err(_) if namespace.is_some() => return Err("POD_NAME is not set; set it from metadata.name".into()),
        Err(_) => return Ok(None),
    };
    let container = env::var("OPERATOR_NAME").unwrap_or_else(|_| default_container.to_owned());
    let id = POD.id(Some(namespace.as_deref().unwrap_or(default_namespace)), &name);
    let pod = api.get(&POD, &id).await.map_err(|error| format!("{id}: {error}"))?;
    let pod = pod.ok_or_else(|| format!("{id}, which POD_NAME names, does not exist"))?;

    let containers = pod.items("/spec/containers");
    let image = containers.iter().find(|found| found["name"] == container).and_then(|found| found["image"].as_str());
    image.map(|image| Some(image.to_owned())).ok_or_else(|| {
        let names: Vec<&str> = containers.iter().filter_map(|found| found["name"].as_str()).collect();
        format!("{id} has no container {container}; set OPERATOR_NAME to one of {}", names.join(", "))
    })
}
