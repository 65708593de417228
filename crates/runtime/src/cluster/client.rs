//! Requests to the API server, on JSON objects of any kind. Each has a timeout. Applies and deletes are logged.

mod lean;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use csikeeper_core::model::refusal::Refusal;
use csikeeper_core::object::group_of;
use csikeeper_core::object::keys::MANAGER;
use csikeeper_core::reconcile::Rejection;
use csikeeper_core::{Object, ObjectError, ObjectId, Problem};
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub(crate) use self::lean::Lean;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
const JSON: &str = "application/json";

/// A kind as the API server serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    pub(crate) api_version: String,
    pub(crate) name: String,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The server answered with an error.
    #[error("{0}")]
    Refused(Refusal),
    /// There was no usable answer, so a write may or may not have happened.
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
}

/// What must be true of the live object for an apply to go through.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Expect<'a> {
    Absent,
    Uid(&'a str),
    Version(&'a str),
}

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: kube::Client,
}

impl Kind {
    pub(crate) fn new(api_version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        Self { api_version: api_version.into(), name: name.into(), plural: plural.into(), namespaced }
    }

    pub(crate) fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub(crate) fn id(&self, namespace: Option<&str>, name: &str) -> ObjectId {
        ObjectId::new(self.group(), &self.name, namespace.filter(|_| self.namespaced), name)
    }

    pub(crate) fn collection(&self, namespace: Option<&str>) -> String {
        let mut path = version_path(&self.api_version);
        if let Some(namespace) = namespace.filter(|_| self.namespaced) {
            let _ = write!(path, "/namespaces/{}", utf8_percent_encode(namespace, SEGMENT));
        }
        format!("{path}/{}", self.plural)
    }

    pub(crate) fn path(&self, id: &ObjectId) -> String {
        format!("{}/{}", self.collection(id.namespace.as_deref()), utf8_percent_encode(&id.name, SEGMENT))
    }
}

impl Error {
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            Self::NoAnswer(_) => None,
        }
    }
}

/// A request that cannot be made gets no answer.
impl From<ObjectError> for Error {
    fn from(error: ObjectError) -> Self {
        Self::NoAnswer(error.to_string())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::Refused(Refusal::from(&*status));
        }
        // The outer errors only name the layers that the cause passed through.
        let causes = std::iter::successors(Some::<&dyn std::error::Error>(&error), |error| error.source());
        Self::NoAnswer(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

impl Api {
    pub(crate) async fn get(&self, kind: &Kind, id: &ObjectId) -> Result<Option<Object>, Error> {
        self.get_path(&kind.path(id)).await
    }

    pub(crate) async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.send(Method::GET, path, JSON, Vec::new()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Every object of a kind of which there are few.
    pub(crate) async fn list(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        self.list_in(kind, None, "").await
    }

    pub(crate) async fn list_in(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Vec<Object>, Error> {
        let path = format!("{}?labelSelector={}", kind.collection(namespace), utf8_percent_encode(labels, SEGMENT));
        let mut list: Value = self.send(Method::GET, &path, JSON, Vec::new()).await?;
        let items = list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        Ok(items
            .into_iter()
            .filter_map(|item| with_type(item, &kind.api_version, &kind.name).try_into().ok())
            .collect())
    }

    /// Server-side apply, forced. A failed expectation is a 409. A new object comes without its `managedFields`.
    pub(crate) async fn apply(&self, kind: &Kind, object: &Object, expect: Expect<'_>) -> Result<Object, Error> {
        let (verb, applied) = match expect {
            Expect::Absent => ("created", self.send_apply::<Lean<Object>>(kind, object, expect, "").await?.0),
            _ => ("updated", self.send_apply(kind, object, expect, "").await?),
        };
        tracing::info!("{verb} {}", applied.id());
        Ok(applied)
    }

    pub(crate) async fn dry_run_create(&self, kind: &Kind, object: &Object) -> Result<(), Error> {
        self.send_apply::<IgnoredAny>(kind, object, Expect::Absent, "&dryRun=All").await.map(drop)
    }

    pub(crate) async fn dry_run(&self, kind: &Kind, object: &Object, expect: Expect<'_>) -> Result<Object, Error> {
        self.send_apply(kind, object, expect, "&dryRun=All").await
    }

    /// Validates an object as a new one, though its name is taken. The server looks at the name last.
    pub(crate) async fn dry_run_replacement(&self, kind: &Kind, object: &Object) -> Result<(), Error> {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", kind.collection(object.namespace()));
        match self.send::<IgnoredAny>(Method::POST, &path, JSON, encode(object)).await {
            Err(error) if error.code() == Some(409) => Ok(()),
            result => result.map(drop),
        }
    }

    /// Server-side apply as another manager.
    pub(crate) async fn apply_as(
        &self,
        kind: &Kind,
        id: &ObjectId,
        manager: &str,
        body: &Value,
        force: bool,
    ) -> Result<Object, Error> {
        let manager = utf8_percent_encode(manager, SEGMENT);
        let path = format!("{}?fieldManager={manager}&force={force}&fieldValidation=Strict", kind.path(id));
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", encode(body)).await
    }

    /// A merge patch in which an unknown field is an error.
    pub(crate) async fn merge_strictly(&self, kind: &Kind, id: &ObjectId, patch: &Value) -> Result<Object, Error> {
        let path = format!("{}?fieldValidation=Strict", kind.path(id));
        self.send(Method::PATCH, &path, "application/merge-patch+json", encode(patch)).await
    }

    /// Sets one metadata field, unless the object has changed since `live` was read.
    pub(crate) async fn set_metadata(
        &self,
        kind: &Kind,
        live: &Object,
        field: &str,
        value: Value,
    ) -> Result<Object, Error> {
        let patch = json!({"metadata": {"resourceVersion": live.text("/metadata/resourceVersion"), field: value}});
        self.merge(kind, &live.id(), &patch).await
    }

    pub(crate) async fn merge(&self, kind: &Kind, id: &ObjectId, patch: &Value) -> Result<Object, Error> {
        self.merge_into(kind, id, "", patch).await
    }

    /// A merge patch of a subresource, such as `/status`.
    pub(crate) async fn merge_into(
        &self,
        kind: &Kind,
        id: &ObjectId,
        subresource: &str,
        patch: &Value,
    ) -> Result<Object, Error> {
        let path = format!("{}{subresource}?fieldManager={MANAGER}", kind.path(id));
        self.send(Method::PATCH, &path, "application/merge-patch+json", encode(patch)).await
    }

    /// Replaces the whole status, unless the object has been replaced by a namesake. No `managedFields` come back.
    pub(crate) async fn set_status(
        &self,
        kind: &Kind,
        live: &Object,
        status: &(impl Serialize + Sync),
    ) -> Result<Object, Error> {
        #[derive(Serialize)]
        struct Operation<T> {
            op: &'static str,
            path: &'static str,
            value: T,
        }
        let patch = encode(&(
            Operation { op: "test", path: "/metadata/uid", value: live.text("/metadata/uid") },
            Operation { op: "add", path: "/status", value: status },
        ));
        let path = format!("{}/status?fieldManager={MANAGER}", kind.path(&live.id()));
        Ok(self.send::<Lean<Object>>(Method::PATCH, &path, "application/json-patch+json", patch).await?.0)
    }

    /// Deletes the object with this UID, and returns it if it lingers. One that is gone already is no error.
    pub(crate) async fn delete(&self, kind: &Kind, id: &ObjectId, uid: &str) -> Result<Option<Object>, Error> {
        self.send_delete(kind, id, uid, "Background").await
    }

    /// Deletes a workload and leaves its pods running.
    pub(crate) async fn orphan(&self, kind: &Kind, id: &ObjectId, uid: &str) -> Result<(), Error> {
        self.send_delete(kind, id, uid, "Orphan").await.map(drop)
    }

    async fn send_delete(&self, kind: &Kind, id: &ObjectId, uid: &str, policy: &str) -> Result<Option<Object>, Error> {
        let options = json!({"propagationPolicy": policy, "preconditions": {"uid": uid}});
        match self.send::<Value>(Method::DELETE, &kind.path(id), JSON, encode(&options)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.inspect(|_| tracing::info!("deleted {id}")).map(|answer| answer.try_into().ok()),
        }
    }

    /// A create or update that is not logged.
    pub(crate) async fn write(&self, method: Method, path: &str, object: &Value) -> Result<Value, Error> {
        self.send(method, path, JSON, encode(object)).await
    }

    async fn send_apply<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        object: &Object,
        expect: Expect<'_>,
        query: &str,
    ) -> Result<T, Error> {
        let (field, value) = match expect {
            // A version is compared only if the object exists, and no object has version 1.
            Expect::Absent => ("resourceVersion", "1"),
            Expect::Uid(uid) => ("uid", uid),
            Expect::Version(version) => ("resourceVersion", version),
        };
        let mut metadata = object.json()["metadata"].clone();
        if let Some(metadata) = metadata.as_object_mut() {
            metadata.insert(field.into(), value.into());
            if !kind.namespaced {
                metadata.remove("namespace");
            }
        }
        let fields = object.json().as_object().into_iter().flatten().map(|(field, value)| (field.as_str(), value));
        let body: BTreeMap<&str, &Value> = fields.chain([("metadata", &metadata)]).collect();
        // An apply always refuses unknown fields. Validation would parse the body again only to look for repeated keys.
        let path = kind.path(&object.id());
        let path = format!("{path}?fieldManager={MANAGER}&force=true&fieldValidation=Ignore{query}");
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", encode(&body)).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        type_: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let text = Box::pin(self.send_text(method, path, type_, body)).await?;
        serde_json::from_str(&text).map_err(|error| Error::NoAnswer(format!("{path}: {:?} error", error.classify())))
    }

    async fn send_text(&self, method: Method, path: &str, type_: &str, body: Vec<u8>) -> Result<String, Error> {
        let request = http::Request::builder().method(method).uri(path).header(http::header::CONTENT_TYPE, type_);
        let request = request.body(body).map_err(|error| Error::NoAnswer(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await {
            Ok(result) => Ok(result?),
            Err(_) => Err(Error::NoAnswer(format!("{path} timed out"))),
        }
    }
}

/// The items of a list of a built-in kind come without `apiVersion` and `kind`.
pub(crate) fn with_type(mut item: Value, api_version: &str, kind: &str) -> Value {
    if let Some(fields) = item.as_object_mut() {
        fields.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
    }
    item
}

pub(crate) fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("{}/{}", group_path(group), utf8_percent_encode(version, SEGMENT)),
        None => format!("/api/{}", utf8_percent_encode(api_version, SEGMENT)),
    }
}

pub(crate) fn group_path(group: &str) -> String {
    format!("/apis/{}", utf8_percent_encode(group, SEGMENT))
}

/// The server reads an apply body as YAML, which refuses or rewrites some characters that JSON allows unescaped.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let text = serde_json::to_string(value).unwrap_or_default();
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if (text.is_ascii() && !text.contains('\u{7f}')) || !text.contains(special) {
        return text.into_bytes();
    }
    let escape = |c: char| if special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into_bytes()
}

/// Why a step of a reconcile has stopped.
#[derive(Debug)]
pub(crate) enum Failure {
    /// Goes into status.
    Problem(Problem),
    /// Ends the pass, which is tried again.
    Request(Error),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Held(problem) => Self::Problem(problem),
            Rejection::Refused(refusal) => Self::Request(refusal.into()),
        }
    }
}
