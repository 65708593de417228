//! Observers: pure functions from objects in the cluster to values that every resource is rendered with.

mod facts;
mod observed;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::facts::Facts;
pub use self::observed::ObservedConfig;
pub(crate) use self::observed::PRIVATE;
pub use super::settings::tls::TlsProfile;
use crate::Input;

/// What an observer has found. It holds for all of the observer's paths at once, so there is no partial result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Observation<T> {
    /// These values replace the previous ones.
    Values(T),
    /// The feature is off, and its keys are removed.
    Off,
    /// The previous values stay exactly as they are. The text goes into status, so it must hold no secret value.
    CannotTell(String),
}

/// A named function from its inputs and its previous output to an [`Observation`] of the paths that it owns.
///
/// A path is keys with dots between, such as `acme.region`. What is below `private` is stored and reaches rendering
/// like the rest, but never shows in status, events or logs. It is stored in a ConfigMap, so it is no place for the
/// content of a Secret.
///
/// If an input cannot be read the function is not called, and the outcome is [`Observation::CannotTell`].
///
/// ```
/// use csikeeper_core::Input;
/// use csikeeper_core::observer::{Observation, Observer};
///
/// let site = || Input::object("v1", "ConfigMap", "site");
/// let region = Observer::new("region", "acme.region", move |facts, _previous: Option<String>| {
///     match facts.get(&site()).map(|site| site.map(|site| site.text("/data/region"))) {
///         Ok(Some(Some(region))) => Observation::Values(region.to_owned()),
///         Ok(Some(None)) => Observation::CannotTell("ConfigMap site has no key region; add it".into()),
///         Ok(None) => Observation::Off,
///         Err(error) => Observation::CannotTell(error),
///     }
/// })
/// .reads(site());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Observer {
    pub(crate) name: String,
    pub(crate) paths: Vec<String>,
    pub(crate) inputs: Vec<Arc<Choose>>,
    pub(crate) observe: Arc<Observe>,
}

type Choose = dyn Fn(&Facts) -> Option<Input> + Send + Sync;
/// Takes the whole previous configuration, and gives one value for each path.
type Observe = dyn Fn(&Facts, &ObservedConfig) -> Observation<Vec<Value>> + Send + Sync;

impl Observer {
    /// An observer that owns one path, and everything below it.
    pub fn new<T, F>(name: impl Into<String>, path: &str, observe: F) -> Self
    where
        T: Serialize + DeserializeOwned,
        F: Fn(&Facts, Option<T>) -> Observation<T> + Send + Sync + 'static,
    {
        Self::with_paths(name, [path], move |facts, [previous]| {
            match observe(facts, serde_json::from_value(previous).unwrap_or(None)) {
                Observation::Values(value) => serde_json::to_value(value)
                    .map(|value| Some([value]))
                    .map_err(|error| format!("its value cannot be stored as JSON: {error}"))
                    .into(),
                Observation::Off => Observation::Off,
                Observation::CannotTell(cause) => Observation::CannotTell(cause),
            }
        })
    }

    /// An observer that owns several paths. It gets and gives one value for each, and null stands for none.
    pub fn with_paths<const N: usize, F>(name: impl Into<String>, paths: [&str; N], observe: F) -> Self
    where
        F: Fn(&Facts, [Value; N]) -> Observation<[Value; N]> + Send + Sync + 'static,
    {
        let paths = paths.map(str::to_owned);
        let owned = paths.to_vec();
        let observe = move |facts: &Facts, previous: &ObservedConfig| match observe(
            facts,
            paths.each_ref().map(|path| previous.at(path).clone()),
        ) {
            Observation::Values(values) => Observation::Values(values.into()),
            Observation::Off => Observation::Off,
            Observation::CannotTell(cause) => Observation::CannotTell(cause),
        };
        Self { name: name.into(), paths: owned, inputs: Vec::new(), observe: Arc::new(observe) }
    }

    /// Declares an input. One that names no namespace is looked for in the operator's.
    pub fn reads(self, input: Input) -> Self {
        self.follows(move |_| Some(input.clone()))
    }

    /// Declares an input that depends on those declared before it, such as a ConfigMap that one of them names.
    pub fn follows(mut self, choose: impl Fn(&Facts) -> Option<Input> + Send + Sync + 'static) -> Self {
        self.inputs.push(Arc::new(choose));
        self
    }
}

/// Lets a function use `?`: a value, `None` for off, or the reason why it cannot tell.
impl<T> From<Result<Option<T>, String>> for Observation<T> {
    fn from(result: Result<Option<T>, String>) -> Self {
        result.map_or_else(Self::CannotTell, |found| found.map_or(Self::Off, Self::Values))
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").field("name", &self.name).field("paths", &self.paths).finish_non_exhaustive()
    }
}
