//! Changes to the objects, made after rendering and before anything is applied.

mod container;
mod log_level;
mod typed;

use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::container::{container, set_env, set_flag};
use crate::api::{LogLevel, Patch};
use crate::model::workload;
use crate::object::scope;
use crate::{Context, Input, Object, Problem, Reason, patch};

/// Why a hook has failed. Its text goes into status, so it must hold no secret value.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A named change to the rendered objects. Hooks run in order, each on the result of those before.
///
/// If one fails, nothing is written, and status is `HookFailed` with its position, its name and the cause.
///
/// A typed hook sees the workload as its Kubernetes type, and only what it changes is written back, so fields that the
/// type does not know survive. It must be idempotent: it is run a second time on its own result, and fails if that
/// changes anything. This also catches one that reads a clock, which would otherwise restart pods for ever.
///
/// ```
/// use csikeeper_core::hook::{self, Hook, Role};
/// use csikeeper_core::Input;
///
/// let site = Input::object("v1", "ConfigMap", "site");
/// let hook = Hook::pod_template("region", {
///     let site = site.clone();
///     move |template, context| {
///         let region = context.get(&site)?.and_then(|map| map.text("/data/region")).ok_or("no region is set")?;
///         hook::set_env(hook::container(template, "driver")?, "REGION", region);
///         Ok(())
///     }
/// })
/// .on(Role::Node)
/// .reads(site);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Hook {
    name: String,
    role: Option<Role>,
    inputs: Vec<Input>,
    change: Change,
}

/// What a workload is to a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Any workload that is not a node plugin.
    Controller,
    /// A workload that mounts the kubelet's `plugins_registry`.
    Node,
}

type ChangeOne = dyn Fn(&mut Object, &Context) -> Result<(), Error> + Send + Sync;
type MakeObjects = dyn Fn(&Context) -> Result<Vec<Object>, Error> + Send + Sync;

#[derive(Clone)]
enum Change {
    Add(Arc<MakeObjects>),
    Each(Arc<ChangeOne>),
    Patches(Arc<[Patch]>),
}

impl Hook {
    /// Changes each Deployment.
    pub fn deployment<F>(name: impl Into<String>, change: F) -> Self
    where
        F: Fn(&mut Deployment, &Context) -> Result<(), Error> + Send + Sync + 'static,
    {
        Self::typed(name, |object| object.is("apps", "Deployment").then_some(""), change)
    }

    /// Changes each DaemonSet.
    pub fn daemon_set<F>(name: impl Into<String>, change: F) -> Self
    where
        F: Fn(&mut DaemonSet, &Context) -> Result<(), Error> + Send + Sync + 'static,
    {
        Self::typed(name, |object| object.is("apps", "DaemonSet").then_some(""), change)
    }

    /// Changes each StatefulSet.
    pub fn stateful_set<F>(name: impl Into<String>, change: F) -> Self
    where
        F: Fn(&mut StatefulSet, &Context) -> Result<(), Error> + Send + Sync + 'static,
    {
        Self::typed(name, |object| object.is("apps", "StatefulSet").then_some(""), change)
    }

    /// Changes each pod template, in jobs too.
    pub fn pod_template<F>(name: impl Into<String>, change: F) -> Self
    where
        F: Fn(&mut PodTemplateSpec, &Context) -> Result<(), Error> + Send + Sync + 'static,
    {
        Self::typed(name, Object::pod_template_pointer, change)
    }

    /// Adds objects, which the hooks after it can change. One with no namespace gets the resource's. Of the cluster's
    /// settings they get only the kubelet directory and the image mirrors, as a patch's additions do.
    pub fn add<F>(name: impl Into<String>, objects: F) -> Self
    where
        F: Fn(&Context) -> Result<Vec<Object>, Error> + Send + Sync + 'static,
    {
        Self::new(name, Change::Add(Arc::new(objects)))
    }

    /// Sets every `-v` flag and numeric `LOG_LEVEL` variable, and gives the flag to sidecars that lack it. With `None`
    /// it changes nothing.
    pub fn log_level(level: Option<LogLevel>) -> Self {
        let change = move |object: &mut Object, _: &Context| {
            if let (Some(level), Some(template)) = (level, object.pod_template_mut()) {
                log_level::set(template, level.verbosity());
            }
            Ok(())
        };
        Self::new("logLevel", Change::Each(Arc::new(change)))
    }

    /// Applies a user's patches, to objects of any kind and whatever their [`Role`]. Put it last, so that the user has
    /// the last word.
    pub fn patches(patches: &[Patch]) -> Self {
        Self::new("patches", Change::Patches(patches.into()))
    }

    /// Changes only the workloads of one role.
    pub fn on(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Declares something that the hook reads from its [`Context`].
    pub fn reads(mut self, input: Input) -> Self {
        self.inputs.push(input);
        self
    }

    /// What the hook has declared that it reads.
    #[doc(hidden)]
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// `position` counts from 1.
    pub(crate) fn run(&self, position: usize, objects: &mut Vec<Object>, context: &Context) -> Result<(), Problem> {
        let failed =
            |cause: String| Problem::new(Reason::HookFailed, format!("hook {position} ({}): {cause}", self.name));
        match &self.change {
            Change::Patches(patches) => patch::apply(patches, objects).map_err(|error| failed(error.to_string())),
            Change::Add(make) => {
                let context = context.restricted_to(&self.inputs);
                let added = make(&context).map_err(|error| failed(error.to_string()))?;
                if make(&context).ok().as_ref() != Some(&added) {
                    return Err(failed(
                        "it gives other objects when it is run again; they must follow from its context".into(),
                    ));
                }
                objects.extend(added);
                scope::assign_namespace(objects, &context.namespace);
                Ok(())
            }
            Change::Each(change) => {
                let context = context.restricted_to(&self.inputs);
                let mut chosen = objects.iter_mut().filter(|object| self.role.is_none_or(|role| role.fits(object)));
                chosen.try_for_each(|object| {
                    change(object, &context).map_err(|error| failed(format!("{}: {error}", object.id())))
                })
            }
        }
    }

    fn new(name: impl Into<String>, change: Change) -> Self {
        Self { name: name.into(), role: None, inputs: Vec::new(), change }
    }

    /// `locate` gives the JSON pointer of the part to change, in the objects that have one.
    fn typed<T, F>(name: impl Into<String>, locate: fn(&Object) -> Option<&'static str>, change: F) -> Self
    where
        T: Serialize + DeserializeOwned,
        F: Fn(&mut T, &Context) -> Result<(), Error> + Send + Sync + 'static,
    {
        let each = move |object: &mut Object, context: &Context| match locate(object) {
            Some(pointer) => typed::edit(object, pointer, |value| change(value, context)),
            None => Ok(()),
        };
        Self::new(name, Change::Each(Arc::new(each)))
    }
}

/// Lets `?` turn the error of a hook's helper into the problem that [`Operand`](crate::Operand)'s methods return.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.downcast().map_or_else(|other| Self::new(Reason::HookFailed, other.to_string()), |problem| *problem)
    }
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook").field("name", &self.name).field("role", &self.role).finish_non_exhaustive()
    }
}

impl Role {
    fn fits(self, object: &Object) -> bool {
        let is_node = object.pod_template().is_some_and(workload::mounts_registry);
        workload::is_workload(object) && is_node == (self == Self::Node)
    }
}
