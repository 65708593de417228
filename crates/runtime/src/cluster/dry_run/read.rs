//! Reads: the cluster's answer, with the staged objects laid over it.

use csikeeper_core::Object;
use http::{HeaderMap, Method};
use serde_json::{Value, json};

use super::{Address, Answer, DryRunClient, Request, has_code, is_numerous, refuse};
use crate::cluster::watch::lock;

impl DryRunClient {
    /// The object that `request` is about.
    pub(super) async fn current(&self, address: &Address, request: &Request) -> Result<Option<Object>, kube::Error> {
        if let Some(staged) = lock(&self.stage).objects.get(address) {
            return Ok(staged.clone());
        }
        let path = request.path.clone();
        let get =
            Request { method: Method::GET, path, query: String::new(), headers: HeaderMap::new(), body: Value::Null };
        match self.send(&get).await {
            answer if has_code(&answer, 404) => Ok(None),
            answer => Ok(answer?.try_into().ok()),
        }
    }

    pub(super) async fn list(&self, collection: &Address, request: &Request) -> Answer {
        let mut page = match self.list_once(collection, request).await {
            // The kind's CRD is only staged, so the cluster has no objects of it.
            answer if has_code(&answer, 404) => json!({"metadata": {"resourceVersion": "1"}}),
            answer => answer?,
        };
        let stage = lock(&self.stage);
        let staged: Vec<_> = stage.objects.iter().filter(|(address, _)| collection.holds(address)).collect();
        let is_staged = |item: &Value| {
            let (name, namespace) = (item["metadata"]["name"].as_str(), item["metadata"]["namespace"].as_str());
            staged
                .iter()
                .any(|(address, _)| address.name.as_deref() == name && address.namespace.as_deref() == namespace)
        };
        let mut items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        items.retain(|item| !is_staged(item));
        if page["metadata"]["continue"].as_str().is_none_or(str::is_empty) {
            let objects = staged.iter().filter_map(|(_, object)| object.as_ref());
            items.extend(objects.filter(|object| selects(request, object)).map(|object| object.json().clone()));
        }
        Ok(with(page, "items", items))
    }

    async fn list_once(&self, collection: &Address, request: &Request) -> Answer {
        let key = (request.path.clone(), request.query.clone(), request.headers.get(http::header::ACCEPT).cloned());
        if let Some(page) = lock(&self.lists).get(&key) {
            return Ok(page.clone());
        }
        let page = self.send(request).await?;
        lock(&self.lists).extend((!is_numerous(collection)).then(|| (key, page.clone())));
        Ok(page)
    }

    /// Answers a discovery request, adding the kinds that staged CRDs define.
    pub(super) async fn discover(&self, request: &Request) -> Answer {
        if request.method != Method::GET {
            return Err(refuse(405));
        }
        let answer = self.send(request).await;
        let defined: Vec<Value> =
            lock(&self.stage).definitions().filter_map(|crd| resource(crd, &request.path)).collect();
        if defined.is_empty() {
            return answer;
        }
        let list = if has_code(&answer, 404) { json!({}) } else { answer? };
        let resources = list["resources"].as_array().into_iter().flatten().cloned().chain(defined).collect();
        Ok(with(list, "resources", resources))
    }
}

/// The entry of discovery that a CRD has under this path.
fn resource(crd: &Object, path: &str) -> Option<Value> {
    let version = path.strip_prefix("/apis/")?.strip_prefix(crd.text("/spec/group")?)?.strip_prefix('/')?;
    crd.items("/spec/versions").iter().find(|found| found["name"] == version && found["served"] == true)?;
    let (name, kind) = (crd.text("/spec/names/plural")?, crd.text("/spec/names/kind")?);
    let namespaced = crd.text("/spec/scope") == Some("Namespaced");
    Some(json!({"name": name, "kind": kind, "namespaced": namespaced}))
}

/// Whether the request's selectors match the object. It knows only the forms that the operator uses: a name, and
/// labels that exist or have a value.
fn selects(request: &Request, object: &Object) -> bool {
    let name = request.parameter("fieldSelector");
    let labels = request.parameter("labelSelector");
    let has = |term: &str| match term.split_once('=') {
        Some((key, value)) => object.label(key) == Some(value),
        None => object.label(term).is_some(),
    };
    name.is_none_or(|selector| selector.strip_prefix("metadata.name=") == Some(object.name()))
        && labels.is_none_or(|selector| selector.split(',').all(has))
}

fn with(mut list: Value, field: &str, items: Vec<Value>) -> Value {
    if let Some(fields) = list.as_object_mut() {
        fields.insert(field.to_owned(), items.into());
    }
    list
}
