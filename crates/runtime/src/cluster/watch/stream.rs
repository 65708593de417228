//! One list-and-watch that runs until it is dropped.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use csikeeper_core::model::refusal::Refusal;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Source;
use crate::cluster::client::{Api, Error, Lean, with_type};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(15);
/// The time without an error after which the backoff starts over. A successful event is no sign of recovery, because
/// even a list that fails starts with one.
const RECOVERED_AFTER: Duration = Duration::from_mins(1);

pub(super) enum Change {
    Listing,
    Listed(Value),
    ListDone,
    Applied(Value),
    Deleted(Value),
    /// The kind is not served, or may not be read. After other errors the cache stays as it is.
    Failed(Error),
}

pub(super) async fn follow(
    api: Api,
    source: Source,
    metadata_only: bool,
    page_size: u32,
    sink: Box<dyn Fn(Change) + Send + Sync>,
) {
    let changes = if metadata_only { changes::<true> } else { changes::<false> };
    let open = || changes(&api, &source, page_size);
    let (mut stream, mut delay, mut last_error) = (open(), FIRST_DELAY, None::<Instant>);
    while let Some(result) = stream.next().await {
        let error = match result {
            Ok(change) => {
                sink(change);
                continue;
            }
            Err(error) => error,
        };
        let first = last_error.replace(Instant::now()).is_none_or(|last| last.elapsed() > RECOVERED_AFTER);
        delay = if first { FIRST_DELAY } else { (delay * 2).min(LONGEST_DELAY) };
        // An expired resource version is routine, and the watcher lists again by itself.
        if first && error.code() != Some(410) {
            tracing::warn!("cannot watch {}: {error}", source.kind.plural);
        }
        if matches!(error.code(), Some(400 | 403..=405)) {
            sink(Change::Failed(error));
            stream = open();
        }
        tokio::time::sleep(delay).await;
    }
}

fn changes<const METADATA_ONLY: bool>(
    api: &Api,
    source: &Source,
    page_size: u32,
) -> BoxStream<'static, Result<Change, Error>> {
    let path = source.kind.collection(source.namespace.as_deref());
    let api = kube::Api::<Raw<METADATA_ONLY>>::all_with(api.client.clone(), &path);
    let config = watcher::Config {
        label_selector: source.labels.as_deref().map(Into::into),
        field_selector: source.fields.clone(),
        page_size: Some(page_size),
        ..watcher::Config::default()
    };
    let (api_version, kind) = (source.kind.api_version.clone(), source.kind.name.clone());
    let change = move |result: watcher::Result<Event<Raw<METADATA_ONLY>>>| match result {
        Ok(Event::Init) => Ok(Change::Listing),
        Ok(Event::InitApply(raw)) => Ok(Change::Listed(with_type(raw.json, &api_version, &kind))),
        Ok(Event::InitDone) => Ok(Change::ListDone),
        Ok(Event::Apply(raw)) => Ok(Change::Applied(raw.json)),
        Ok(Event::Delete(raw)) => Ok(Change::Deleted(raw.json)),
        Err(watcher::Error::WatchError(status)) => Err(Error::Refused(Refusal::from(&*status))),
        Err(
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error),
        ) => Err(error.into()),
        Err(error) => Err(Error::NoAnswer(error.to_string())),
    };
    watcher::watcher(api, config).map(change).boxed()
}

/// Any object, as JSON. It decodes whatever its fields hold, so that one malformed resource cannot break the list of
/// all.
#[derive(Clone, Debug)]
struct Raw<const METADATA_ONLY: bool> {
    /// Only the resource version, which the watcher resumes from.
    metadata: ObjectMeta,
    json: Value,
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Raw<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Lean::<Value>(json) = Lean::deserialize(deserializer)?;
        let resource_version = json["metadata"]["resourceVersion"].as_str().map(Into::into);
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, json })
    }
}

/// The dynamic type is the collection's path, which is all that a watcher asks for.
impl<const METADATA_ONLY: bool> kube::Resource for Raw<METADATA_ONLY> {
    type DynamicType = String;
    type Scope = DynamicResourceScope;

    fn url_path(path: &String, _: Option<&str>) -> String {
        path.clone()
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn kind(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn group(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn version(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
