//! The trait that vendors implement: it demands nothing new of them, and promises no less to its callers.

use std::borrow::Cow;

use csikeeper_core::conventions::Conventions;
use csikeeper_core::hook::Hook;
use csikeeper_core::{Context, Input, Object, Operand, Problem, Settings};
use kube::Resource;
use kube::core::{ClusterResourceScope, ObjectMeta};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// It has only the traits and the methods that `Operand` requires.
#[derive(Deserialize)]
struct Least(ObjectMeta);

fn operand_trait<K: Operand>() {
    fn supertraits<K: Resource<DynamicType = (), Scope = ClusterResourceScope> + DeserializeOwned + Send + Sync>() {}
    supertraits::<K>();
    let _: bool = K::IS_DRIVER;
    let _: fn() -> Conventions = K::conventions;
    let _: fn(&K) -> Settings = K::settings;
    let _: fn(&K, &Context) -> Result<Vec<Object>, Problem> = K::objects;
    let _: fn(&K, &Context) -> Vec<Problem> = K::faults;
    let _: fn(&K) -> Vec<Input> = K::inputs;
    let _: fn(&K) -> Vec<Hook> = K::hooks;
}

impl Operand for Least {
    fn objects(&self, _: &Context) -> Result<Vec<Object>, Problem> {
        Ok(Vec::new())
    }
}

impl Resource for Least {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Least".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "example.com".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "leasts".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}
