//! The cluster's version and APIs, as a chart is told of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use csikeeper_core::Reason;
use csikeeper_core::chart::{Capabilities, Contents};
use csikeeper_core::object::Digest;
use http::header::ACCEPT;
use serde_json::Value;
use tokio::sync::Notify;

use super::Cluster;
use super::client::{Api, Error};
use super::watch::views::{self, Definition};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Whether each of some APIs is served.
pub(crate) type Served = BTreeMap<String, bool>;

/// Reads a cluster's capabilities, and can do nothing else.
#[derive(Clone)]
pub struct CapabilityReader(Api);

impl CapabilityReader {
    /// A reader for the cluster of this client.
    pub fn new(api: Api) -> Self {
        Self(api)
    }

    /// All that the cluster serves, and the answers for the APIs that the chart tests. An API server that is down
    /// fails this only if the chart tests its API, since a render without it would drop objects.
    pub async fn read(&self, chart: &Contents) -> Result<(Capabilities, BTreeMap<String, bool>), Error> {
        let mut capabilities = Capabilities::default();
        let version: Value = self.0.get_path("/version").await?.unwrap_or_default();
        let version =
            version["gitVersion"].as_str().ok_or_else(|| Error::Malformed("/version has no gitVersion".into()))?;
        capabilities.set_version(version);
        for path in ["/api", "/apis"] {
            let request = http::Request::get(path).header(ACCEPT, AGGREGATED).body(Vec::new());
            let list: Value = self.0.send_request(request.map_err(|error| Error::NoAnswer(error.to_string()))?).await?;
            if !list["items"].is_array() {
                return Err(Error::Malformed(format!(
                    "{path} has no aggregated discovery, which Kubernetes 1.30 brings"
                )));
            }
            capabilities.add_discovery(&list);
        }
        let answers = self.served(&chart.tested_apis()).await?;
        capabilities.settle(chart, &answers);
        Ok((capabilities, answers))
    }

    /// Whether each of these APIs is served now.
    pub async fn served(&self, apis: &[String]) -> Result<BTreeMap<String, bool>, Error> {
        let (mut lists, mut answers) = (BTreeMap::new(), Served::new());
        for api in apis {
            let (version, _, kind) = Capabilities::split(api);
            if !lists.contains_key(version) {
                lists.insert(version, self.0.resources(version).await?);
            }
            let resources = lists.get(version).and_then(|list| list.as_ref()?["resources"].as_array());
            let is_served =
                resources.is_some_and(|all| kind.is_none_or(|kind| all.iter().any(|it| it["kind"] == kind)));
            answers.insert(api.clone(), is_served);
        }
        Ok(answers)
    }
}

impl Cluster {
    /// What a render in the background needs: a reader, and a way to start the next reconcile.
    pub(crate) fn for_render(&self) -> (CapabilityReader, Arc<Notify>) {
        (CapabilityReader(self.connection.api.clone()), self.wake.clone())
    }

    /// Whether the cluster still serves what it did. It is asked a few times after each change to those groups' CRDs.
    pub(crate) async fn still_serves(&mut self, earlier: &Served) -> Result<bool, Error> {
        let apis: Vec<String> = earlier.keys().cloned().collect();
        let question = Digest::of(&apis);
        if apis.is_empty() {
            return Ok(true);
        } else if let Some(now) = self.served_apis.recall(question, |_| true) {
            return Ok(now == earlier);
        }
        let mut reads = self.reads();
        for api in &apis {
            reads.topic::<Definition>(&views::definitions(), Capabilities::split(api).1).await?;
        }
        // An API server that is down says nothing about what is installed, and must not stop the driver's repair.
        let now = self.for_render().0.served(&apis).await.unwrap_or_else(|_| earlier.clone());
        let is_same = now == *earlier;
        self.served_apis.remember(question, now, reads, Some(Reason::MissingReference));
        Ok(is_same)
    }

    /// Has [`still_serves`](Self::still_serves) ask again, because a render has seen newer answers.
    pub(crate) fn forget_served(&mut self) {
        self.served_apis.begin(|_| false);
    }
}
