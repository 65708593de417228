//! Writes: what each would make of its object, kept for later reads and entered in the journal.

use csikeeper_core::Object;
use csikeeper_core::inspect::plan::PlannedWrite;
use csikeeper_core::model::refusal::Cause;
use csikeeper_core::reconcile::apply::as_applied;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde_json::{Value, json};

use super::{Address, Answer, DryRunClient, Request, has_code, refuse};
use crate::cluster::watch::lock;

/// The namespace for the dry run of an object whose own namespace does not exist yet.
const STAND_IN_NAMESPACE: &str = "default";
/// The name for the dry run of an object that is to be recreated, since the cluster still has one of its own name.
const STAND_IN_NAME: &str = "csikeeper-plan-stand-in";

impl DryRunClient {
    pub(super) async fn patch(&self, address: Address, request: Request) -> Answer {
        if address.subresource.is_some() {
            return Err(refuse(405));
        }
        let before = self.current(&address, &request).await?;
        if let (Some(entries), Some(live)) = (request.body.pointer("/metadata/managedFields"), &before) {
            lock(&self.stage).managed_fields.insert(address, entries.clone());
            return Ok(live.json().clone());
        }
        let after = match self.outcome(&address, &request, before.as_ref()).await {
            // The operator would migrate the stored objects before this CRD update, which a dry run cannot do.
            Err(kube::Error::Api(status))
                if !request.is_dry_run() && Cause::of(&status) == Cause::DroppedStoredVersion =>
            {
                Ok(merged_locally(before.as_ref(), &request))
            }
            after => after,
        }?;
        if request.is_dry_run() {
            return Ok(after);
        }
        let sent = if request.is_apply() { request.body } else { after.clone() };
        Ok(self.record(address, before, Some(after), sent).map(Value::from).unwrap_or_default())
    }

    pub(super) async fn delete(&self, address: Address, request: &Request) -> Answer {
        let before = self.current(&address, request).await?.ok_or_else(|| refuse(404))?;
        if !lock(&self.stage).objects.contains_key(&address) {
            self.send(request).await?;
        }
        self.record(address, Some(before), None, Value::Null);
        Ok(json!({"kind": "Status", "status": "Success"}))
    }

    /// A dry run that may rest on a Namespace or CRD which the cluster does not have yet.
    pub(super) async fn send_with_staged(&self, address: &Address, request: &Request) -> Answer {
        let answer = self.send(request).await;
        let Err(kube::Error::Api(status)) = &answer else { return answer };
        let (namespace_is_new, kind_is_new) = {
            let stage = lock(&self.stage);
            let namespace = address.namespace.as_deref().map(Address::of_namespace);
            let name = format!("{}.{}", address.plural, address.group);
            (
                namespace.is_some_and(|namespace| stage.objects.get(&namespace).is_some_and(Option::is_some)),
                stage.definitions().any(|crd| crd.name() == name),
            )
        };
        let lacks_namespace = Cause::of(status) == Cause::MissingNamespace;
        match &address.namespace {
            Some(namespace) if lacks_namespace && namespace_is_new => {
                let [own, other] = [namespace, STAND_IN_NAMESPACE].map(|namespace| format!("/namespaces/{namespace}/"));
                let moved = Request { path: request.path.replacen(&own, &other, 1), ..request.clone() };
                match self.send_with_stand_in(moved, "namespace", STAND_IN_NAMESPACE).await {
                    // The stand-in namespace has an object of this name, or the cluster lacks the kind as well.
                    answer if has_code(&answer, 409) || (kind_is_new && answer.is_err()) => {
                        Ok(merged_locally(None, request))
                    }
                    answer => answer,
                }
            }
            // The cluster cannot validate the object, because the CRD that defines it is only staged.
            _ if kind_is_new && !lacks_namespace && status.code != 409 => {
                let live = if request.method == Method::PATCH { self.current(address, request).await? } else { None };
                Ok(merged_locally(live.as_ref(), request))
            }
            _ => answer,
        }
    }

    async fn outcome(&self, address: &Address, request: &Request, before: Option<&Object>) -> Answer {
        let (staged, taken) = {
            let stage = lock(&self.stage);
            (stage.objects.contains_key(address), stage.managed_fields.get(address).cloned())
        };
        let expects_none = request.body["metadata"]["resourceVersion"] == "1";
        match (before, taken) {
            (Some(_), _) if expects_none => Err(refuse(409)),
            (Some(_), _) if staged => Ok(merged_locally(before, request)),
            // The object's deletion is only staged, so validate its replacement under another name.
            (None, _) if staged => {
                let collection = request.path.rsplit_once('/').map_or("", |(collection, _)| collection);
                let mut create = request.with(Method::POST, "application/json", request.content());
                create.path = collection.to_owned();
                self.send_with_stand_in(create, "name", STAND_IN_NAME).await
            }
            (Some(live), Some(entries)) if request.is_apply() => {
                let edits = json_patch::diff(live.json(), &as_applied(live, &entries, &request.content()));
                self.send(&request.with(Method::PATCH, "application/json-patch+json", json!(edits))).await
            }
            _ => self.send_with_staged(address, request).await,
        }
    }

    /// Sends the request with another value for one field of the metadata, and puts the real one into the answer.
    async fn send_with_stand_in(&self, mut request: Request, field: &str, stand_in: &str) -> Answer {
        let real = json!({"metadata": {field: request.body["metadata"][field]}});
        json_patch::merge(&mut request.body, &json!({"metadata": {field: stand_in}}));
        let mut answer = self.send(&request).await?;
        json_patch::merge(&mut answer, &real);
        Ok(answer)
    }

    fn record(&self, address: Address, before: Option<Object>, after: Option<Value>, sent: Value) -> Option<Object> {
        let mut stage = lock(&self.stage);
        let after = stage.put(address.clone(), after);
        let write = PlannedWrite { deleted: after.is_none(), before, after: after.clone(), sent };
        match stage.journal.iter_mut().find(|(known, _)| *known == address) {
            Some((_, first)) => {
                *first = PlannedWrite { before: first.before.take(), deleted: first.deleted || write.deleted, ..write };
            }
            None => stage.journal.push((address, write)),
        }
        after
    }
}

impl Request {
    fn is_apply(&self) -> bool {
        self.headers.get(CONTENT_TYPE).is_some_and(|found| found == "application/apply-patch+yaml")
    }

    /// The body, without its precondition.
    fn content(&self) -> Value {
        let mut body = self.body.clone();
        json_patch::merge(&mut body, &json!({"metadata": {"resourceVersion": null}}));
        body
    }

    fn with(&self, method: Method, type_: &'static str, body: Value) -> Self {
        let headers = [(CONTENT_TYPE, HeaderValue::from_static(type_))].into_iter().collect();
        Self { method, path: self.path.clone(), query: "fieldValidation=Strict".into(), headers, body }
    }
}

/// The result of a write about which the cluster cannot be asked, with no defaults and no validation.
fn merged_locally(before: Option<&Object>, request: &Request) -> Value {
    let mut object = before.map(|live| live.json().clone()).unwrap_or_default();
    match serde_json::from_value::<json_patch::Patch>(request.body.clone()) {
        Ok(edits) => drop(json_patch::patch(&mut object, &edits)),
        Err(_) => json_patch::merge(&mut object, &request.content()),
    }
    object
}
