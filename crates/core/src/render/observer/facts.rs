//! What an observer may look at.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::node::NodeView;
use crate::{Input, Object};

type Nodes = Arc<[(String, Arc<NodeView>)]>;

/// What an observer's declared inputs select. Its errors are texts for [`CannotTell`](super::Observation::CannotTell).
#[derive(Clone)]
pub struct Facts {
    namespace: String,
    /// StorageConfig's spec. It stays JSON, so that one bad field fails only the observer that reads it.
    pub(crate) spec: Arc<Value>,
    pub(crate) nodes: Result<Nodes, String>,
    /// `None` for a kind that is not served.
    inputs: Vec<(Input, Option<Vec<Object>>)>,
}

impl Facts {
    /// Facts with no input yet, for an operator in this namespace.
    pub fn new(namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), spec: Arc::default(), nodes: Ok(Arc::default()), inputs: Vec::new() }
    }

    /// Supplies what an input selects, or `None` if its kind is not served. The operator does this; call it in a test.
    pub fn provide(&mut self, input: Input, objects: Option<Vec<Object>>) {
        self.inputs.retain(|(known, _)| *known != input);
        self.inputs.push((input, objects));
    }

    /// The operator's namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What a declared input selects, in order of name.
    pub fn list(&self, input: &Input) -> Result<&[Object], String> {
        Ok(self.find(input)?.unwrap_or_default())
    }

    /// The object that a declared input names, if it exists.
    pub fn get(&self, input: &Input) -> Result<Option<&Object>, String> {
        Ok(self.list(input)?.first())
    }

    /// Whether the cluster has the input's kind at all. That tells a missing object from another sort of cluster.
    pub fn serves(&self, input: &Input) -> Result<bool, String> {
        Ok(self.find(input)?.is_some())
    }

    /// A field of StorageConfig's spec.
    pub(crate) fn setting<T: DeserializeOwned>(&self, field: &str) -> Result<Option<T>, String> {
        Option::<T>::deserialize(&self.spec[field]).map_err(|error| format!("spec.{field}: {error}; correct it"))
    }

    pub(crate) fn is_unset(&self, field: &str) -> bool {
        self.spec[field].is_null()
    }

    /// What each input of a served kind selects.
    pub(crate) fn selections(&self) -> impl Iterator<Item = &[Object]> {
        self.inputs.iter().filter_map(|(_, objects)| objects.as_deref())
    }

    fn find(&self, input: &Input) -> Result<Option<&[Object]>, String> {
        let found = self.inputs.iter().find(|(known, _)| known == input).map(|(_, objects)| objects.as_deref());
        found.ok_or_else(|| format!("{input} is read, but not declared as an input"))
    }
}

/// The spec and the objects can hold passwords.
impl std::fmt::Debug for Facts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.inputs.iter().map(|(input, _)| input)).finish()
    }
}
