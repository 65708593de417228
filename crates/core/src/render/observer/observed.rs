//! The values that the observers have found.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::TlsProfile;
use crate::api::LogLevel;
use crate::object::problem::without_credentials;
use crate::object::{child, remove};
use crate::render::settings::{cloud, kubelet, tls, topology};

/// What is below this key is never shown.
pub(crate) const PRIVATE: &str = "private";

/// The last good value of every observed path. It is cheap to clone.
///
/// In a [`Context`](crate::Context), the settings that the resource ignores are left out.
#[derive(Clone, PartialEq, Eq)]
pub struct ObservedConfig(Arc<Value>);

impl ObservedConfig {
    /// The value at a path, such as `acme.region`. `None` if there is none of this type.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        Option::<T>::deserialize(self.at(path)).ok().flatten()
    }

    /// Sets a path, or with null removes it. The operator does this; call it to render in a test.
    pub fn set(&mut self, path: &str, value: Value) {
        if *self.at(path) != value {
            put(Arc::make_mut(&mut self.0), path, value);
        }
    }

    /// The kubelet's directory. Paths in pod templates are rewritten without asking; this is for those elsewhere.
    pub fn kubelet_dir(&self) -> &str {
        self.at(kubelet::PATH).as_str().unwrap_or(kubelet::DEFAULT)
    }

    /// How many replicas a controller with leader election should have: one on a single node, else two.
    pub fn replicas(&self) -> u16 {
        self.get::<topology::Topology>(topology::PATH).map_or(2, |topology| topology.replicas)
    }

    /// What TLS servers should accept. Intermediate, unless the cluster says otherwise.
    pub fn tls_profile(&self) -> TlsProfile {
        self.get(tls::PATH).unwrap_or_default()
    }

    /// How much the operator should log.
    pub fn operator_log_level(&self) -> LogLevel {
        self.get("operatorLogLevel").unwrap_or(LogLevel::Normal)
    }

    /// The kube-controller-manager's arguments for the cloud provider; none where there is no cloud.
    ///
    /// `--external-cloud-volume-plugin` is given whatever the version, though it does nothing after Kubernetes 1.30.
    pub fn controller_manager_arguments(&self) -> Vec<String> {
        self.get::<cloud::Cloud>(cloud::PATH).map(|cloud| cloud.arguments()).unwrap_or_default()
    }

    pub(crate) fn from_json(values: Map<String, Value>) -> Self {
        Self(Arc::new(values.into()))
    }

    pub(crate) fn json(&self) -> &Value {
        &self.0
    }

    pub(crate) fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&*self.0, |value, key| &value[key])
    }

    /// The values as they may be shown.
    pub(crate) fn public(&self) -> Value {
        let entries = self.0.as_object().into_iter().flatten().filter(|(key, _)| *key != PRIVATE);
        Value::Object(entries.map(|(key, value)| (key.clone(), masked(value))).collect())
    }
}

impl Default for ObservedConfig {
    fn default() -> Self {
        Self::from_json(Map::new())
    }
}

impl fmt::Debug for ObservedConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.public())
    }
}

/// Maps that a removal leaves empty go too.
fn put(map: &mut Value, path: &str, value: Value) {
    let (key, rest) = path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
    let entry = child(map, key);
    match rest {
        Some(rest) => put(entry, rest, value),
        None => *entry = value,
    }
    if entry.is_null() || (rest.is_some() && entry.as_object().is_some_and(Map::is_empty)) {
        remove(map, key);
    }
}

/// Nulls are left out because the API server drops some, and status must read back as it was written.
fn masked(value: &Value) -> Value {
    match value {
        Value::String(text) => without_credentials(text).into(),
        Value::Array(list) => list.iter().map(masked).collect(),
        Value::Object(map) => {
            let entries = map.iter().filter(|(_, value)| !value.is_null());
            Value::Object(entries.map(|(key, value)| (key.clone(), masked(value))).collect())
        }
        other => other.clone(),
    }
}
