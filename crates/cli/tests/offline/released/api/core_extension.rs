//! The items in `csikeeper_core::hook` and `csikeeper_core::observer`.

use std::fmt::Debug;

use csikeeper_core::api::{LogLevel, Patch};
use csikeeper_core::hook::{Hook, Role};
use csikeeper_core::observer::{Facts, Observation, ObservedConfig, Observer, TlsProfile};
use csikeeper_core::{Context, Input, Object};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Auto, Data, Plain};

const _: fn(Box<dyn std::error::Error + Send + Sync>) -> csikeeper_core::hook::Error = |it| it;

fn hook_type() {
    fn add<F>(name: impl Into<String>, objects: F) -> Hook
    where
        F: Fn(&Context) -> Result<Vec<Object>, csikeeper_core::hook::Error> + Send + Sync + 'static,
    {
        Hook::add::<F>(name, objects)
    }
    fn deployment<F>(name: impl Into<String>, change: F) -> Hook
    where
        F: Fn(&mut Deployment, &Context) -> Result<(), csikeeper_core::hook::Error> + Send + Sync + 'static,
    {
        Hook::deployment::<F>(name, change)
    }
    fn daemon_set<F>(name: impl Into<String>, change: F) -> Hook
    where
        F: Fn(&mut DaemonSet, &Context) -> Result<(), csikeeper_core::hook::Error> + Send + Sync + 'static,
    {
        Hook::daemon_set::<F>(name, change)
    }
    fn stateful_set<F>(name: impl Into<String>, change: F) -> Hook
    where
        F: Fn(&mut StatefulSet, &Context) -> Result<(), csikeeper_core::hook::Error> + Send + Sync + 'static,
    {
        Hook::stateful_set::<F>(name, change)
    }
    fn pod_template<F>(name: impl Into<String>, change: F) -> Hook
    where
        F: Fn(&mut PodTemplateSpec, &Context) -> Result<(), csikeeper_core::hook::Error> + Send + Sync + 'static,
    {
        Hook::pod_template::<F>(name, change)
    }
    implements!(Hook: Clone + Debug + Send + Sync + Unpin);
    let _: fn(Option<LogLevel>) -> Hook = Hook::log_level;
    let _: fn(&[Patch]) -> Hook = Hook::patches;
    let _: fn(Hook, Role) -> Hook = Hook::on;
    let _: fn(Hook, Input) -> Hook = Hook::reads;
}

fn role_type() {
    implements!(Role: Plain + Copy + Eq);
    let _ = Role::Controller;
    let _ = Role::Node;
}

const _: for<'a> fn(&'a mut PodTemplateSpec, &str) -> Result<&'a mut Container, csikeeper_core::hook::Error> =
    csikeeper_core::hook::container;

const _: fn(&mut Container, &str, &str) = csikeeper_core::hook::set_env;

const _: fn(&mut Container, &str, &str) = csikeeper_core::hook::set_flag;

fn facts_type() {
    fn new(namespace: impl Into<String>) -> Facts {
        Facts::new(namespace)
    }
    implements!(Facts: Auto + Clone + Debug);
    let _: fn(&mut Facts, Input, Option<Vec<Object>>) = Facts::provide;
    let _: fn(&Facts) -> &str = Facts::namespace;
    let _: for<'s> fn(&'s Facts, &Input) -> Result<&'s [Object], String> = Facts::list;
    let _: for<'s> fn(&'s Facts, &Input) -> Result<Option<&'s Object>, String> = Facts::get;
    let _: fn(&Facts, &Input) -> Result<bool, String> = Facts::serves;
}

fn observation_type<T>() {
    implements!(Observation<u8>: Plain + Eq + From<Result<Option<u8>, String>>);
    let _: fn(T) -> Observation<T> = Observation::Values;
    let _: Observation<T> = Observation::Off;
    let _: fn(String) -> Observation<T> = Observation::CannotTell;
}

fn observed_config_type() {
    fn get<T: DeserializeOwned>(this: &ObservedConfig, path: &str) -> Option<T> {
        ObservedConfig::get::<T>(this, path)
    }
    implements!(ObservedConfig: Plain + Default + Eq);
    let _: fn(&mut ObservedConfig, &str, Value) = ObservedConfig::set;
    let _: fn(&ObservedConfig) -> &str = ObservedConfig::kubelet_dir;
    let _: fn(&ObservedConfig) -> u16 = ObservedConfig::replicas;
    let _: fn(&ObservedConfig) -> TlsProfile = ObservedConfig::tls_profile;
    let _: fn(&ObservedConfig) -> LogLevel = ObservedConfig::operator_log_level;
    let _: fn(&ObservedConfig) -> Vec<String> = ObservedConfig::controller_manager_arguments;
}

fn observer_type() {
    fn new<T, F>(name: impl Into<String>, path: &str, observe: F) -> Observer
    where
        T: Serialize + DeserializeOwned,
        F: Fn(&Facts, Option<T>) -> Observation<T> + Send + Sync + 'static,
    {
        Observer::new::<T, F>(name, path, observe)
    }
    fn with_paths<const N: usize, F>(name: impl Into<String>, paths: [&str; N], observe: F) -> Observer
    where
        F: Fn(&Facts, [Value; N]) -> Observation<[Value; N]> + Send + Sync + 'static,
    {
        Observer::with_paths::<N, F>(name, paths, observe)
    }
    fn follows(this: Observer, choose: impl Fn(&Facts) -> Option<Input> + Send + Sync + 'static) -> Observer {
        Observer::follows(this, choose)
    }
    implements!(Observer: Clone + Debug + Send + Sync + Unpin);
    let _: fn(Observer, Input) -> Observer = Observer::reads;
}

fn tls_profile_type(it: &TlsProfile) {
    implements!(TlsProfile: Data + Default + Eq);
    let _: &String = &it.min_version;
    let _: &Vec<String> = &it.cipher_suites;
}
