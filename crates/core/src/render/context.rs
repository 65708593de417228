//! What rendering may depend on besides the spec.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::observer::ObservedConfig;
use crate::{Input, Object, Problem, Reason};

/// What rendering may depend on besides the spec.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The namespace for objects that name none.
    pub namespace: String,
    /// The operator's own image, if it is known.
    pub own_image: Option<String>,
    /// Values that the operator was given for all resources of the kind, such as a default image.
    pub defaults: BTreeMap<String, String>,
    /// The cluster's settings, and what a vendor's observers have found. A change renders every resource again.
    pub observed: ObservedConfig,
    /// The objects of a StorageDriver's `spec.chart`, once Helm has rendered it.
    #[doc(hidden)]
    pub chart: Option<Arc<[Object]>>,
    inputs: Vec<(Input, Arc<[Object]>)>,
}

impl Context {
    /// A context with nothing observed.
    pub fn new(namespace: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            own_image: None,
            defaults: BTreeMap::new(),
            observed: ObservedConfig::default(),
            chart: None,
            inputs: Vec::new(),
        }
    }

    /// Supplies what an input selects. The operator does this; call it to render in a test.
    pub fn provide(&mut self, input: Input, objects: Vec<Object>) {
        self.inputs.retain(|(known, _)| *known != input);
        self.inputs.push((input, objects.into()));
    }

    /// What a declared input selects, in order of name. Reading one that was not declared is an error, since nothing
    /// would watch it.
    pub fn list(&self, input: &Input) -> Result<&[Object], Problem> {
        let found = self.inputs.iter().find(|(known, _)| known == input).map(|(_, objects)| &**objects);
        found.ok_or_else(|| Problem::new(Reason::HookFailed, format!("{input} is read, but not declared as an input")))
    }

    /// The object that a declared input names, if it exists.
    pub fn get(&self, input: &Input) -> Result<Option<&Object>, Problem> {
        Ok(self.list(input)?.first())
    }

    /// The context of one reader, who sees only what it has declared. An input that nobody provided selects nothing.
    pub(crate) fn restricted_to(&self, declared: &[Input]) -> Self {
        let selected = |input: &Input| {
            let provided = self.inputs.iter().find(|(known, _)| known == input);
            provided.cloned().unwrap_or_else(|| (input.clone(), Arc::default()))
        };
        Self { inputs: declared.iter().map(selected).collect(), ..self.clone() }
    }
}

/// Inputs and a chart's objects can be Secrets, so they are left out.
impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("namespace", &self.namespace)
            .field("own_image", &self.own_image)
            .field("defaults", &self.defaults)
            .field("observed", &self.observed)
            .finish_non_exhaustive()
    }
}
