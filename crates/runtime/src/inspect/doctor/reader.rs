//! GET requests: lists a page at a time, single objects, and logs.

use csikeeper_core::inspect::doctor::kinds::Kind;
use csikeeper_core::{Object, ObjectId};
use futures::AsyncReadExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::cluster::client::{self, Api, Error, TIMEOUT, version_path, with_type};

/// How many requests for single objects or logs are under way together.
pub(super) const AT_ONCE: usize = 8;
const PAGE: usize = 250;
const LOG_LINES: usize = 2000;
const LOG_BYTES: usize = 4 << 20;

pub(super) struct Reader {
    api: Api,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Query<'a> {
    namespace: Option<&'a str>,
    labels: &'a str,
    fields: &'a str,
}

impl<'a> Query<'a> {
    pub(super) fn labels(labels: &'a str) -> Self {
        Self { labels, ..Self::default() }
    }

    pub(super) fn fields(fields: &'a str) -> Self {
        Self { fields, ..Self::default() }
    }

    pub(super) fn within(self, namespace: Option<&'a str>) -> Self {
        Self { namespace, ..self }
    }
}

impl Reader {
    pub(super) fn new(client: kube::Client) -> Self {
        Self { api: Api { client } }
    }

    /// The discovery document of an API version; null if that is not served.
    pub(super) async fn resources(&self, api_version: &str) -> Result<Value, Error> {
        Ok(self.api.get_path(&version_path(api_version)).await?.unwrap_or_default())
    }

    pub(super) async fn get(&self, kind: Kind, id: &ObjectId) -> Result<Option<Object>, Error> {
        // No object has a name that cannot be part of a path.
        if id.name.contains(['/', '%']) || id.name.trim_matches('.').is_empty() {
            return Ok(None);
        }
        self.api.get(&served(kind), id).await
    }

    /// A kind that is not served has no objects.
    pub(super) async fn list(&self, kind: Kind, query: Query<'_>, mut each: impl FnMut(Object)) -> Result<(), Error> {
        let (collection, mut next) = (served(kind).collection(query.namespace), String::new());
        loop {
            let [labels, fields, token] = [query.labels, query.fields, &next].map(encoded);
            let path =
                format!("{collection}?limit={PAGE}&labelSelector={labels}&fieldSelector={fields}&continue={token}");
            let mut page: Value = self.api.get_path(&path).await?.unwrap_or_default();
            let items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
            let objects = items.into_iter().map(|item| with_type(item, kind.api_version, kind.name).try_into());
            objects.filter_map(Result::ok).for_each(&mut each);
            page["metadata"]["continue"].as_str().unwrap_or_default().clone_into(&mut next);
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    /// The end of a container's log, or of that of its previous run.
    pub(super) async fn log(&self, pod: &ObjectId, container: &str, previous: bool) -> Result<String, Error> {
        let pods = served(super::kinds::POD).collection(pod.namespace.as_deref());
        let (name, container) = (&pod.name, encoded(container));
        let path = format!(
            "{pods}/{name}/log?container={container}&previous={previous}&tailLines={LOG_LINES}&limitBytes={LOG_BYTES}"
        );
        let no_answer = |error: &dyn std::fmt::Display| Error::NoAnswer(error.to_string());
        let request = http::Request::get(path).body(Vec::new()).map_err(|error| no_answer(&error))?;
        let read = async {
            let mut bytes = Vec::new();
            let mut body = Box::pin(self.api.client.request_stream(request).await?);
            body.read_to_end(&mut bytes).await.map_err(|error| no_answer(&error))?;
            // A value that the limit has cut in two would not be recognised, and so not be masked.
            if bytes.len() >= LOG_BYTES {
                bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        tokio::time::timeout(TIMEOUT, Box::pin(read)).await.map_err(|_| no_answer(&"timed out"))?
    }
}

/// Whether a request is limited to a namespace follows from whether it names one.
fn served(kind: Kind) -> client::Kind {
    client::Kind::new(kind.api_version, kind.name, kind.plural, true)
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
