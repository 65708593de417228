//! Reads: single objects, paged lists, discovery, logs, and waiting for a change.

use csikeeper_core::model::kind::{self, escape};
use csikeeper_core::{Object, ObjectId};
use futures::{AsyncReadExt, StreamExt};
use http::Method;
use kube::api::{WatchEvent, WatchParams};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Api, Error, JSON, Kind, Lean, TIMEOUT, version_path};

const PAGE_SIZE: usize = 250;
const LOG_LINES: usize = 2000;
const LOG_BYTES: usize = 4 << 20;

/// Which objects of a kind to list. The default selects all of them, in every namespace.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    namespace: Option<&'a str>,
    labels: &'a str,
    fields: &'a str,
    is_lean: bool,
}

/// A complete list.
pub struct List {
    /// The objects of all pages.
    pub objects: Vec<Object>,
    /// The resource version from which a watch sees every later change.
    pub version: String,
}

/// One answer to a list. Its items are parsed one at a time, since as values they take ten times the memory.
#[derive(Deserialize)]
pub(crate) struct Page {
    #[serde(default)]
    pub(crate) metadata: Value,
    /// The outer option says whether the answer is a list at all. An empty list may have null for its items.
    #[serde(default, deserialize_with = "present")]
    #[allow(clippy::option_option, reason = "absent and null differ")]
    pub(crate) items: Option<Option<Vec<Box<RawValue>>>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl<'a> Query<'a> {
    /// Selects by a label selector.
    pub fn labels(labels: &'a str) -> Self {
        Self { labels, ..Self::default() }
    }

    /// Selects by a field selector.
    pub fn fields(fields: &'a str) -> Self {
        Self { fields, ..Self::default() }
    }

    /// The same query, narrowed by a label selector.
    pub(crate) fn and_labels(self, labels: &'a str) -> Self {
        Self { labels, ..self }
    }

    /// The same query, for objects without their `managedFields`, which are most of the work of reading them.
    #[must_use]
    pub fn lean(self) -> Self {
        Self { is_lean: true, ..self }
    }

    /// The same query, in one namespace or in all.
    #[must_use]
    pub fn within(self, namespace: Option<&'a str>) -> Self {
        Self { namespace, ..self }
    }

    fn parse(&self, text: &RawValue, kind: &Kind) -> Option<Object> {
        let item = if self.is_lean { Lean::deserialize(text).map(|Lean(item)| item) } else { Value::deserialize(text) };
        with_type(item.ok()?, &kind.api_version, &kind.name).try_into().ok()
    }
}

impl Api {
    /// The object, or `None` if it does not exist or its kind is not served.
    pub async fn get(&self, kind: &Kind, id: &ObjectId) -> Result<Option<Object>, Error> {
        self.get_path(&kind.path(id)).await
    }

    /// The object. Its absence is an error, in the server's words.
    pub async fn get_existing(&self, kind: &Kind, id: &ObjectId) -> Result<Object, Error> {
        self.send(Method::GET, &kind.path(id), JSON, Vec::new()).await
    }

    pub(crate) async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.send(Method::GET, path, JSON, Vec::new()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// The discovery document of an API version, or `None` if the version is not served.
    pub async fn resources(&self, api_version: &str) -> Result<Option<Value>, Error> {
        self.get_path(&version_path(api_version)).await
    }

    /// Every object of a kind. For a kind with many objects, [`Self::for_each`] needs less memory.
    pub(crate) async fn list(&self, kind: &Kind) -> Result<Vec<Object>, Error> {
        self.list_in(kind, None, "").await
    }

    pub(crate) async fn list_in(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        labels: &str,
    ) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        self.for_each(kind, Query::labels(labels).within(namespace), |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// The selected objects, with the list's resource version. An answer that is not a list is an error.
    pub async fn list_matching(&self, kind: &Kind, query: Query<'_>) -> Result<List, Error> {
        let mut objects = Vec::new();
        let version = self.read_pages(kind, query, |object| objects.push(object)).await?;
        let version = version.ok_or_else(|| Error::Malformed(format!("the list of {} has no items", kind.plural)))?;
        Ok(List { objects, version })
    }

    /// Visits the selected objects, with only one page of them in memory at a time.
    pub async fn for_each(&self, kind: &Kind, query: Query<'_>, visit: impl FnMut(Object)) -> Result<(), Error> {
        self.read_pages(kind, query, visit).await.map(drop)
    }

    /// Visits the selected objects with one request, however many there are. Only one of them is parsed at a time.
    pub(crate) async fn for_each_at_once(
        &self,
        kind: &Kind,
        query: Query<'_>,
        visit: impl FnMut(Object),
    ) -> Result<(), Error> {
        let (labels, fields) = (escape(query.labels), escape(query.fields));
        let path = format!("{}?labelSelector={labels}&fieldSelector={fields}", kind.collection(query.namespace));
        let whole: Page = self.send(Method::GET, &path, JSON, Vec::new()).await?;
        whole.items.into_iter().flatten().flatten().filter_map(|text| query.parse(&text, kind)).for_each(visit);
        Ok(())
    }

    /// Waits until a selected object changes after `version`. False if the watch fails or ends before that.
    pub async fn wait_for_change(&self, kind: &Kind, query: Query<'_>, version: &str) -> bool {
        let selector = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let params = WatchParams {
            label_selector: selector(query.labels),
            field_selector: selector(query.fields),
            ..WatchParams::default().disable_bookmarks()
        };
        let collection = kube::core::Request::new(kind.collection(query.namespace));
        let Ok(request) = collection.watch(&params, version) else { return false };
        let Ok(events) = self.client.request_events::<Value>(request).await else { return false };
        let event = Box::pin(events).next().await;
        matches!(event, Some(Ok(WatchEvent::Added(_) | WatchEvent::Modified(_) | WatchEvent::Deleted(_))))
    }

    /// The end of a container's log, or of that of its previous run.
    pub(crate) async fn log(&self, pod: &ObjectId, container: &str, previous: bool) -> Result<String, Error> {
        let (pod, container) = (kind::POD.path(pod), escape(container));
        let path =
            format!("{pod}/log?container={container}&previous={previous}&tailLines={LOG_LINES}&limitBytes={LOG_BYTES}");
        let no_answer = |error: &dyn std::fmt::Display| Error::NoAnswer(error.to_string());
        let request = http::Request::get(path).body(Vec::new()).map_err(|error| no_answer(&error))?;
        let read = async {
            let mut bytes = Vec::new();
            let mut body = Box::pin(self.client.request_stream(request).await?);
            body.read_to_end(&mut bytes).await.map_err(|error| no_answer(&error))?;
            // Drop the last, partial line. A secret that the limit has cut in two would escape redaction.
            if bytes.len() >= LOG_BYTES {
                bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        tokio::time::timeout(TIMEOUT, Box::pin(read)).await.map_err(|_| Error::TimedOut("timed out".into()))?
    }

    /// Returns the list's resource version, or `None` if the answer has no `items`. Invalid objects are skipped.
    async fn read_pages(
        &self,
        kind: &Kind,
        query: Query<'_>,
        mut visit: impl FnMut(Object),
    ) -> Result<Option<String>, Error> {
        let (collection, labels, fields) =
            (kind.collection(query.namespace), escape(query.labels), escape(query.fields));
        let first = format!("{collection}?limit={PAGE_SIZE}&labelSelector={labels}&fieldSelector={fields}&continue=");
        let mut path = first.clone();
        loop {
            let page: Page = self.send(Method::GET, &path, JSON, Vec::new()).await?;
            let Some(items) = page.items else { return Ok(None) };
            items.into_iter().flatten().filter_map(|text| query.parse(&text, kind)).for_each(&mut visit);
            let metadata = |field: &str| page.metadata[field].as_str().unwrap_or_default();
            match metadata("continue") {
                "" => return Ok(Some(metadata("resourceVersion").to_owned())),
                token => path = format!("{first}{}", escape(token)),
            }
        }
    }
}

/// Adds `apiVersion` and `kind`, which the server omits from the items of a list of a built-in kind.
pub(crate) fn with_type(mut item: Value, api_version: &str, kind: &str) -> Value {
    if let Some(fields) = item.as_object_mut() {
        fields.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
    }
    item
}
