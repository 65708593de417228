//! The proxy variables. No message here quotes a URL, which can hold a password.

use serde::Deserialize;
use serde_json::Value;

use super::{openshift, pod};
use crate::api::Proxy;
use crate::model::workload;
use crate::object::{items_mut, set};
use crate::render::observer::{Facts, ObservedConfig, Observer};
use crate::{Input, Object};

pub(super) const PATH: &str = "proxy";

/// Not every program understands a range, so the address of clouds' instance metadata is there by itself too.
const DIRECT: [&str; 8] =
    ["localhost", "127.0.0.1", "::1", ".svc", ".cluster.local", "169.254.0.0/16", "169.254.169.254", "fe80::/10"];
/// The kubelet fills this in, for when the API server's Service is not at hand.
const API_SERVER: &str = "$(KUBERNETES_SERVICE_HOST)";
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub(super) fn observer() -> Observer {
    let with_proxy = |input: fn() -> Input| move |facts: &Facts| given(facts).ok().flatten().map(|_| input());
    Observer::new(PATH, PATH, |facts, _| observe(facts).into())
        .follows(|facts| facts.is_unset(PATH).then(|| openshift("Proxy")))
        .follows(with_proxy(api_service))
        .follows(with_proxy(service_ranges))
}

pub(super) fn apply(objects: &mut [Object], observed: &ObservedConfig) {
    let Some(proxy) = observed.get::<Proxy>(PATH) else { return };
    for container in pod::templates(objects).flat_map(workload::containers_mut) {
        let has_lower_case = pod::variable(container, "no_proxy").is_some();
        let references = references(container);
        let own = NO_PROXY.map(|name| pod::variable(container, name)?["value"].as_str());
        let direct = join(
            own.into_iter().flatten().chain([proxy.no_proxy.as_str()]).chain(references.iter().map(String::as_str)),
        );
        if !references.is_empty() {
            // The kubelet expands only variables that come earlier in the list.
            if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
                variables.retain(|variable| !NO_PROXY.iter().any(|name| variable["name"] == *name));
            }
            if has_lower_case {
                pod::set_variable(container, "no_proxy", &direct);
            }
        }
        // The kubelet would take a dollar sign in a password for the start of a variable.
        let [http, https] = [&proxy.http_proxy, &proxy.https_proxy].map(|url| url.replace('$', "$$"));
        for (name, value) in [("HTTP_PROXY", http), ("HTTPS_PROXY", https), ("NO_PROXY", direct)] {
            if value.is_empty() {
                continue;
            }
            pod::set_variable(container, name, &value);
            // Programs differ in which spelling they prefer, so the two must agree.
            if pod::variable(container, &name.to_lowercase()).is_some() {
                pod::set_variable(container, &name.to_lowercase(), &value);
            }
        }
    }
}

/// The exceptions that only the kubelet can fill in. A list that comes from `valueFrom` gets another name for that.
fn references(container: &mut Value) -> Vec<String> {
    let mut references = Vec::new();
    for variable in items_mut(container, "/env").filter(|variable| variable["valueFrom"].is_object()) {
        if let Some(name) = NO_PROXY.into_iter().find(|name| variable["name"] == *name) {
            set(variable, "name", format!("CSIKEEPER_OWN_{name}").into());
            references.push(format!("$(CSIKEEPER_OWN_{name})"));
        }
    }
    if pod::variable(container, "KUBERNETES_SERVICE_HOST").is_some() {
        references.push(API_SERVER.to_owned());
    }
    references
}

fn api_service() -> Input {
    Input::object("v1", "Service", "kubernetes").in_namespace("default")
}

fn service_ranges() -> Input {
    Input::all("networking.k8s.io/v1", "ServiceCIDR")
}

/// Pods' ranges are left out: they are known node by node, so each new node would restart every driver.
fn observe(facts: &Facts) -> Result<Option<Proxy>, String> {
    let Some(proxy) = given(facts)? else { return Ok(None) };
    let api_server = facts.get(&api_service())?.and_then(|service| service.text("/spec/clusterIP"));
    let ranges = facts.list(&service_ranges())?.iter().flat_map(|range| range.items("/spec/cidrs"));
    let added = DIRECT.into_iter().chain([api_server.unwrap_or(API_SERVER)]).chain(ranges.filter_map(Value::as_str));
    let no_proxy = join([proxy.no_proxy.as_str()].into_iter().chain(added.collect::<Vec<_>>()));
    Ok(Some(Proxy { no_proxy, ..proxy }))
}

fn given(facts: &Facts) -> Result<Option<Proxy>, String> {
    let (origin, value) = if facts.is_unset(PATH) {
        // Its spec is only a wish. Status is what OpenShift has checked and completed.
        let object = facts.get(&openshift("Proxy"))?;
        ("Proxy cluster: status", object.map_or(&Value::Null, |object| &object.json()["status"]))
    } else {
        ("spec.proxy", &facts.spec[PATH])
    };
    let proxy = Option::<Proxy>::deserialize(value)
        .map_err(|_| format!("{origin} must be a map with the strings httpProxy, httpsProxy and noProxy"))?
        .unwrap_or_default();
    for (field, url) in [("httpProxy", &proxy.http_proxy), ("httpsProxy", &proxy.https_proxy)] {
        if !url.is_empty() && !is_url(url) {
            return Err(format!(
                "{origin}.{field} is not a proxy's URL; give one such as http://proxy.example.com:3128, and \
                 percent-encode special characters in a password"
            ));
        }
    }
    Ok(Some(proxy).filter(|proxy| !proxy.http_proxy.is_empty() || !proxy.https_proxy.is_empty()))
}

/// This is also what makes sure that a password can be found, and masked, wherever the URL is quoted.
fn is_url(text: &str) -> bool {
    let Some(("http" | "https" | "socks5" | "socks5h", rest)) = text.split_once("://") else { return false };
    let authority = rest.strip_suffix('/').unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or_default();
    !host.is_empty()
        && !host.starts_with(':')
        && authority.chars().all(|c| c.is_ascii_graphic() && !"/\"?#".contains(c))
}

/// One list from several, with each entry once. Some programs honour `*` only by itself.
fn join<'a>(lists: impl Iterator<Item = &'a str>) -> String {
    let mut entries: Vec<&str> = Vec::new();
    for entry in lists.flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty()) {
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    if entries.contains(&"*") { "*".into() } else { entries.join(",") }
}
