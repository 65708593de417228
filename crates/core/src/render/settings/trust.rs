//! The trusted CA bundle.

use serde_json::{Value, json};

use super::pod::{self, Files};
use super::{MAX_FILE_BYTES, config_map, openshift};
use crate::api::TrustedCa;
use crate::model::workload;
use crate::render::observer::{Facts, ObservedConfig, Observer};
use crate::{Input, Object, Problem};

const FIELD: &str = "trustedCA";
const BUNDLE: &str = "private.trustedCA";
pub(super) const PATHS: [&str; 2] = [FIELD, BUNDLE];

const KEY: &str = "ca-bundle.crt";
/// A folder of its own, because a mount over the image's bundle would hide the public roots.
const FOLDER: &str = "/etc/csikeeper/trusted-ca";
const VARIABLE: &str = "SSL_CERT_DIR";
/// The system's certificate folders. Setting the variable stops programs from searching them, so it must list them.
const SYSTEM_FOLDERS: &str = "/etc/ssl/certs:/etc/pki/tls/certs";

pub(super) fn observer() -> Observer {
    Observer::with_paths(FIELD, PATHS, |facts, _| observe(facts).into())
        .follows(|facts| facts.is_unset(FIELD).then(|| openshift("Proxy")))
        .follows(|facts| source(facts).ok().flatten().map(|(input, _)| input))
}

pub(super) fn apply(objects: &mut Vec<Object>, prefix: &str, observed: &ObservedConfig) -> Result<(), Problem> {
    let Some(bundle) = observed.at(BUNDLE).as_str() else { return Ok(()) };
    let linux = pod::templates(objects).filter(|template| !workload::is_windows(template));
    for container in linux.flat_map(workload::containers_mut) {
        // A value that comes from elsewhere cannot be added to.
        let own = pod::variable(container, VARIABLE).map_or(Some(SYSTEM_FOLDERS), |own| own["value"].as_str());
        if let Some(folders) = own.map(|own| format!("{own}:{FOLDER}")) {
            pod::set_variable(container, VARIABLE, &folders);
        }
    }
    let files = Files {
        config_map: format!("{prefix}-trusted-ca"),
        volume: "csikeeper-trusted-ca",
        mount_path: FOLDER,
        data: json!({KEY: bundle}),
    };
    files.mount(objects, |template| {
        let containers = workload::containers(template).filter(|_| !workload::is_windows(template));
        containers.map(|container| container["name"].clone()).collect()
    })
}

/// The ConfigMap, and its key.
fn source(facts: &Facts) -> Result<Option<(Input, String)>, String> {
    if let Some(TrustedCa { name, key }) = facts.setting(FIELD)? {
        return Ok(Some((config_map(facts.namespace(), &name), key.unwrap_or_else(|| KEY.into()))));
    }
    let name = facts.get(&openshift("Proxy"))?.and_then(|proxy| proxy.text("/spec/trustedCA/name"));
    Ok(name.filter(|name| !name.is_empty()).map(|name| (config_map("openshift-config", name), KEY.into())))
}

fn observe(facts: &Facts) -> Result<Option<[Value; 2]>, String> {
    let Some((input, key)) = source(facts)? else { return Ok(None) };
    let object = facts.get(&input)?.ok_or_else(|| format!("{input} does not exist; create it with the key {key}"))?;
    let bundle = object.json()["data"][&key].as_str().ok_or_else(|| format!("{input} has no key {key}; add it"))?;
    let count = |line: &str| bundle.matches(line).count();
    let certificates = count("-----BEGIN CERTIFICATE-----");
    let fault = if bundle.contains("PRIVATE KEY-----") {
        "holds a private key, which would be copied to every driver; remove it"
    } else if certificates == 0 || certificates != count("-----END CERTIFICATE-----") {
        "is not a bundle of whole PEM certificates; correct it"
    } else if bundle.len() > MAX_FILE_BYTES {
        "is larger than 400 KiB; leave out the public roots, which images have already"
    } else {
        let shown = json!({"source": input.to_string(), "key": key, "certificates": certificates});
        return Ok(Some([shown, bundle.into()]));
    };
    Err(format!("the key {key} of {input} {fault}"))
}
