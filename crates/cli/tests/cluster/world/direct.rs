//! The requests of `kubectl get` and `kubectl apply`, without the cost of starting kubectl for each.
//!
//! Each gives `None` if it is not sure of the outcome. The caller then runs kubectl, which also explains failures.

use std::sync::Mutex;

use clap::Parser;
use csikeeper_testkit::Cluster;
use csikeeper_testkit::json::list;
use kube::api::{GetParams, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A client with the administrator's rights.
pub(super) struct DirectClient {
    client: Client,
    runtime: Runtime,
    /// In the server's order of preference.
    resources: Mutex<Vec<Resource>>,
}

impl DirectClient {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = runtime.block_on(administrator(cluster));
        Self { client, runtime, resources: Mutex::default() }
    }

    /// The object or the List that `kubectl get LINE` finds, or null if it finds nothing.
    pub(super) fn get(&self, line: &str) -> Option<Value> {
        let query = Query::try_parse_from(line.split(' ')).ok()?;
        let namespace = (!query.all_namespaces).then_some(query.namespace.as_str());
        let named = |name: &str| self.resource(|resource| resource.names.iter().any(|known| known == name));
        if let Some(name) = &query.name {
            return self.object(&named(&query.kinds)?, namespace, name);
        }
        let selectors = ListParams { label_selector: query.labels, ..ListParams::default() };
        let mut items = Vec::new();
        for kind in query.kinds.split(',') {
            let resource = named(kind)?;
            let mut found = self.send(resource.request(namespace).list(&selectors).ok()?).ok()?;
            items.extend(found["items"].as_array_mut()?.drain(..).map(|item| resource.as_printed(item)));
        }
        Some(if items.is_empty() { Value::Null } else { json!({"apiVersion": "v1", "kind": "List", "items": items}) })
    }

    /// The object that an item of an inventory names, or null if there is none.
    pub(super) fn find(&self, item: &Value) -> Option<Value> {
        self.object(&self.resource_of(item)?, item["namespace"].as_str().or(Some("default")), item["name"].as_str()?)
    }

    /// Does as `kubectl apply --server-side --force-conflicts` does with one object, under kubectl's field manager.
    pub(super) fn apply(&self, object: &Value) -> Option<()> {
        let (metadata, params) = (&object["metadata"], PatchParams::apply("kubectl").force().validation_strict());
        let request = self.resource_of(object)?.request(metadata["namespace"].as_str().or(Some("default")));
        let applied =
            self.send(request.patch(metadata["name"].as_str()?, &params, &Patch::Apply(object)).ok()?).ok()?;
        // kubectl also takes over the fields of an earlier client-side apply.
        applied["metadata"]["annotations"][LAST_APPLIED].is_null().then_some(())
    }

    /// Deletes the object at this path, if there is one.
    #[track_caller]
    pub(super) fn delete(&self, path: &str) {
        match self.send(http::Request::delete(path).body(Vec::new()).unwrap()) {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            answer => drop(answer.unwrap()),
        }
    }

    fn object(&self, resource: &Resource, namespace: Option<&str>, name: &str) -> Option<Value> {
        match self.send(resource.request(namespace).get(name, &GetParams::default()).ok()?) {
            Ok(object) => Some(resource.as_printed(object)),
            // A path that is not served is also a 404, but that one names no object.
            Err(kube::Error::Api(status)) if status.code == 404 && status.details.as_ref()?.name == name => {
                Some(Value::Null)
            }
            Err(_) => None,
        }
    }

    fn resource_of(&self, object: &Value) -> Option<Resource> {
        self.resource(|it| object["apiVersion"] == *it.api_version && object["kind"] == *it.kind)
    }

    fn resource(&self, is_wanted: impl Fn(&Resource) -> bool) -> Option<Resource> {
        let mut resources = self.resources.lock().unwrap();
        if !resources.iter().any(&is_wanted) {
            *resources = [self.discover("/api")?, self.discover("/apis")?].concat();
        }
        resources.iter().find(|resource| is_wanted(resource)).cloned()
    }

    /// kube's own discovery leaves out the short names, such as `sd`.
    fn discover(&self, root: &str) -> Option<Vec<Resource>> {
        let groups = self.send(http::Request::get(root).header("Accept", DISCOVERY).body(Vec::new()).ok()?).ok()?;
        let mut resources = Vec::new();
        for group in list(&groups["items"]) {
            let name = group["metadata"]["name"].as_str().unwrap_or_default();
            for version in list(&group["versions"]) {
                let number = version["version"].as_str()?;
                resources.extend(list(&version["resources"]).iter().filter_map(|it| Resource::of(name, number, it)));
            }
        }
        Some(resources)
    }

    fn send(&self, request: http::Request<Vec<u8>>) -> kube::Result<Value> {
        self.runtime.block_on(self.client.request_text(request))?.parse().map_err(kube::Error::SerdeError)
    }
}

/// A client that runs on the current Tokio runtime.
pub(crate) async fn administrator(cluster: &Cluster) -> Client {
    let file = Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
    Client::try_from(Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap()).unwrap()
}

/// The arguments of `kubectl get` that tests poll with.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct Query {
    kinds: String,
    #[arg(conflicts_with_all = ["all_namespaces", "labels"])]
    name: Option<String>,
    #[arg(short = 'n', default_value = "default")]
    namespace: String,
    #[arg(short = 'A')]
    all_namespaces: bool,
    #[arg(short = 'l')]
    labels: Option<String>,
}

/// One version of a kind.
#[derive(Clone)]
struct Resource {
    api_version: String,
    kind: String,
    plural: String,
    namespaced: bool,
    /// What kubectl takes for it.
    names: Vec<String>,
}

impl Resource {
    fn of(group: &str, version: &str, discovered: &Value) -> Option<Self> {
        let (plural, kind) = (discovered["resource"].as_str()?, discovered["responseKind"]["kind"].as_str()?);
        let mut names = vec![plural.into(), format!("{plural}.{group}"), kind.into(), kind.to_lowercase()];
        names.extend(list(&discovered["shortNames"]).iter().filter_map(Value::as_str).map(String::from));
        Some(Self {
            api_version: if group.is_empty() { version.into() } else { format!("{group}/{version}") },
            kind: kind.into(),
            plural: plural.into(),
            namespaced: discovered["scope"] == "Namespaced",
            names,
        })
    }

    fn request(&self, namespace: Option<&str>) -> Request {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.filter(|_| self.namespaced).map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        Request::new(format!("/{root}/{}/{scope}{}", self.api_version, self.plural))
    }

    /// kubectl hides the managed fields, and gives each item of a list its kind.
    fn as_printed(&self, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"]) = (json!(self.api_version), json!(self.kind));
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        object
    }
}
