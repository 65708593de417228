//! A client whose writes never reach the cluster. Each becomes a dry run, and later reads see its result, so the
//! operator's own code can run on it unchanged.

mod address;
mod read;
mod write;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use csikeeper_core::Object;
use csikeeper_core::inspect::plan::PlannedWrite;
use csikeeper_core::model::refusal::Refusal;
use futures::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use kube::core::Status;
use serde_json::{Value, json};

use self::address::Address;
use super::client::Api;
use super::watch::{NUMEROUS, lock};

/// Above any real resource version, so that caches take a staged object for the newest.
const FIRST_VERSION: u64 = 1 << 62;

pub(crate) struct DryRunClient {
    cluster: kube::Client,
    stage: Mutex<Stage>,
    /// The cluster's answer to each list, by path, query and the form that was asked for. Every resource of a plan sends
    /// the same ones. Those of the numerous kinds are too large to keep, and their watches last instead.
    lists: Mutex<BTreeMap<ListKey, Value>>,
}

/// The results of the dry runs so far, which reads lay over the cluster's objects.
#[derive(Default)]
struct Stage {
    /// What differs from the cluster. `None` for an object that has been deleted.
    objects: BTreeMap<Address, Option<Object>>,
    /// The `managedFields` that were written, until an apply uses them.
    managed_fields: BTreeMap<Address, Value>,
    /// The net write to each object, in the order of their first writes.
    journal: Vec<(Address, PlannedWrite)>,
    versions: u64,
    /// The first refusal for want of rights.
    denial: Option<String>,
}

#[derive(Clone)]
struct Request {
    method: Method,
    path: String,
    query: String,
    headers: HeaderMap,
    body: Value,
}

type ListKey = (String, String, Option<HeaderValue>);
type Answer = Result<Value, kube::Error>;

impl DryRunClient {
    pub(crate) fn new(cluster: kube::Client) -> Arc<Self> {
        Arc::new(Self { cluster, stage: Mutex::default(), lists: Mutex::default() })
    }

    pub(crate) fn client(self: &Arc<Self>) -> kube::Client {
        let dry_run = self.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let dry_run = dry_run.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request {
                    method: head.method,
                    path: head.uri.path().to_owned(),
                    query: head.uri.query().unwrap_or_default().to_owned(),
                    headers: head.headers,
                    body: serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default(),
                };
                // A watch has no event, because a dry run treats the cluster as unchanging.
                let body = if request.parameter("watch").is_some() {
                    stream::pending().boxed()
                } else {
                    let answer = if dry_run.is_plain_list(&request) {
                        dry_run.exchange(&request).await?
                    } else {
                        Bytes::from(Box::pin(dry_run.answer(request)).await?.to_string())
                    };
                    stream::iter([Ok::<_, Infallible>(Frame::data(answer))]).boxed()
                };
                Ok::<_, kube::Error>(http::Response::new(StreamBody::new(body)))
            }
        });
        kube::Client::new(service, self.cluster.default_namespace())
    }

    /// From now on the object is taken to exist in this form. `path` is its path in the API.
    pub(crate) fn assume(&self, path: &str, object: Value) {
        if let Some(address) = Address::of(path) {
            lock(&self.stage).put(address, Some(object));
        }
    }

    /// The writes since the last call.
    pub(crate) fn take_writes(&self) -> Vec<PlannedWrite> {
        std::mem::take(&mut lock(&self.stage).journal).into_iter().map(|(_, write)| write).collect()
    }

    /// The first refusal of the user's credentials or rights, if any. After one, the dry run no longer shows what the
    /// operator would do.
    pub(crate) fn denial(&self) -> Option<String> {
        lock(&self.stage).denial.clone()
    }

    async fn answer(&self, request: Request) -> Answer {
        let Some(address) = Address::of(&request.path) else { return self.discover(&request).await };
        match request.method {
            Method::GET if address.name.is_none() => self.list(&address, &request).await,
            Method::GET => self.current(&address, &request).await?.map(Value::from).ok_or_else(|| refuse(404)),
            Method::PATCH => self.patch(address, request).await,
            Method::DELETE => self.delete(address, &request).await,
            _ if request.is_dry_run() => self.send_with_staged(&address, &request).await,
            _ => Err(refuse(405)),
        }
    }

    /// Whether it lists a numerous kind of which nothing is staged, so that the answer need not be parsed here.
    fn is_plain_list(&self, request: &Request) -> bool {
        let list = Address::of(&request.path).filter(|it| request.method == Method::GET && it.name.is_none());
        list.filter(is_numerous)
            .is_some_and(|list| !lock(&self.stage).objects.keys().any(|address| list.holds(address)))
    }

    async fn send(&self, request: &Request) -> Answer {
        serde_json::from_slice(&self.exchange(request).await?).map_err(kube::Error::SerdeError)
    }

    /// Sends a request to the cluster, as a dry run unless it is a read. No other function reaches the cluster.
    async fn exchange(&self, request: &Request) -> Result<Bytes, kube::Error> {
        let dry_run = if request.method == Method::GET || request.is_dry_run() { "" } else { "&dryRun=All" };
        let mut body = request.body.clone();
        if request.method == Method::DELETE {
            // If a delete has a body, the server ignores its query.
            json_patch::merge(&mut body, &json!({"dryRun": ["All"]}));
        }
        let body = if body.is_null() { Vec::new() } else { super::client::encode(&body) };
        let uri = format!("{}?{}{dry_run}", request.path, request.query);
        let mut outgoing =
            http::Request::builder().method(&request.method).uri(uri).body(body).map_err(kube::Error::HttpError)?;
        outgoing.headers_mut().clone_from(&request.headers);
        let answer = Api { client: self.cluster.clone() }.exchange(outgoing).await;
        if let Err(kube::Error::Api(status)) = &answer
            && (status.code == 401 || Refusal::from(&**status).lacks_rights())
        {
            lock(&self.stage).denial.get_or_insert_with(|| status.message.clone());
        }
        answer
    }
}

impl Stage {
    fn put(&mut self, address: Address, object: Option<Value>) -> Option<Object> {
        self.versions += 1;
        let object = object.and_then(|mut object| {
            let metadata = object.get_mut("metadata")?.as_object_mut()?;
            let version = (FIRST_VERSION + self.versions).to_string();
            metadata.entry("uid").or_insert_with(|| version.clone().into());
            metadata.insert("resourceVersion".into(), version.into());
            Object::try_from(object).ok()
        });
        self.objects.insert(address, object.clone());
        object
    }

    /// The CRDs that have been assumed or written.
    fn definitions(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().flatten().filter(|object| object.is("apiextensions.k8s.io", "CustomResourceDefinition"))
    }
}

impl Request {
    fn parameter(&self, name: &str) -> Option<String> {
        let value = self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(address::decoded(value)).filter(|value| !value.is_empty())
    }

    fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some_and(|value| value == "All")
    }
}

fn is_numerous(collection: &Address) -> bool {
    NUMEROUS.iter().any(|kind| kind.group() == collection.group && kind.plural == collection.plural)
}

fn refuse(code: u16) -> kube::Error {
    let reason = http::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or_default();
    kube::Error::Api(Status::failure(reason, &reason.replace(' ', "")).with_code(code).boxed())
}

fn has_code(answer: &Answer, code: u16) -> bool {
    matches!(answer, Err(kube::Error::Api(status)) if status.code == code)
}
