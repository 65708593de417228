//! The items at the root of `csikeeper_core`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;

use csikeeper_core::api::{
    CloudConfig, ClusterSetting, DeletionPolicy, ManagementState, ProbeSpec, RestartOnChange, RolloutSpec,
    StartupTaint, TlsSpec,
};
use csikeeper_core::observer::ObservedConfig;
use csikeeper_core::{
    Context, Input, Installation, Object, ObjectError, ObjectId, Operand, Problem, Reason, Settings, Template,
};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::CustomResourceExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Auto, Data, Plain};

fn context_type(it: &Context) {
    fn new(namespace: impl Into<String>) -> Context {
        Context::new(namespace)
    }
    implements!(Context: Auto + Clone + Debug);
    let _: &String = &it.namespace;
    let _: &Option<String> = &it.own_image;
    let _: &BTreeMap<String, String> = &it.defaults;
    let _: &ObservedConfig = &it.observed;
    let _: fn(&mut Context, Input, Vec<Object>) = Context::provide;
    let _: for<'s> fn(&'s Context, &Input) -> Result<&'s [Object], Problem> = Context::list;
    let _: for<'s> fn(&'s Context, &Input) -> Result<Option<&'s Object>, Problem> = Context::get;
}

fn input_type(it: &Input) {
    fn object(api_version: &str, kind: &str, name: impl Into<String>) -> Input {
        Input::object(api_version, kind, name)
    }
    fn in_namespace(this: Input, namespace: impl Into<String>) -> Input {
        Input::in_namespace(this, namespace)
    }
    fn labelled(this: Input, selector: impl Into<String>) -> Input {
        Input::labelled(this, selector)
    }
    implements!(Input: Plain + Display + Eq);
    let _: &String = &it.api_version;
    let _: &String = &it.kind;
    let _: &Option<String> = &it.namespace;
    let _: &Option<String> = &it.name;
    let _: &Option<String> = &it.labels;
    let _: fn(&str, &str) -> Input = Input::all;
}

fn installation_type(it: &Installation) {
    fn new(name: impl Into<String>) -> Installation {
        Installation::new(name)
    }
    fn manage<K: Operand + CustomResourceExt>(this: Installation) -> Installation {
        Installation::manage::<K>(this)
    }
    implements!(Installation: Auto + Clone + Debug);
    let _: &String = &it.name;
    let _: &String = &it.namespace;
    let _: &Option<String> = &it.image;
    let _: &Vec<String> = &it.args;
    let _: &Vec<PolicyRule> = &it.rules;
    let _: u16 = Installation::PORT;
    let _: fn(&Installation) -> Result<Vec<Object>, ObjectError> = Installation::objects;
    let _: &Vec<String> = &it.startup_taints;
}

fn object_type() {
    fn from_typed(resource: &(impl kube::Resource + serde::Serialize)) -> Result<Object, ObjectError> {
        Object::from_typed(resource)
    }
    implements!(Object: Data + Eq + TryFrom<Value, Error = ObjectError>);
    let _: fn(&Object) -> &str = Object::api_version;
    let _: fn(&Object) -> &str = Object::group;
    let _: fn(&Object) -> &str = Object::kind;
    let _: fn(&Object) -> &str = Object::name;
    let _: fn(&Object) -> Option<&str> = Object::namespace;
    let _: fn(&Object) -> ObjectId = Object::id;
    let _: fn(&Object, &str, &str) -> bool = Object::is;
    let _: for<'s> fn(&'s Object, &str) -> Option<&'s str> = Object::label;
    let _: for<'s> fn(&'s Object, &str) -> Option<&'s str> = Object::annotation;
    let _: for<'s> fn(&'s Object, &str) -> Option<&'s str> = Object::text;
    let _: for<'s> fn(&'s Object, &str) -> &'s [Value] = Object::items;
    let _: fn(&Object) -> &Value = Object::json;
    implements!(Value: From<Object>);
}

fn object_error_type(it: &ObjectError) {
    implements!(ObjectError: Plain + Display + Eq + std::error::Error);
    let _ = ObjectError::NotAMap;
    let _: fn(&'static str) -> ObjectError = ObjectError::Missing;
    if let ObjectError::WrongType { field, expected, .. } = it {
        let _: &String = field;
        let _: &&'static str = expected;
    }
    if let ObjectError::BadName { field, value, .. } = it {
        let _: &&'static str = field;
        let _: &String = value;
    }
}

fn object_id_type(it: &ObjectId) {
    implements!(ObjectId: Data + Display + Eq + Hash + Ord + PartialOrd);
    let _: &String = &it.group;
    let _: &String = &it.kind;
    let _: &Option<String> = &it.namespace;
    let _: &String = &it.name;
    let _: fn(&str, &str, Option<&str>, &str) -> ObjectId = ObjectId::new;
    let _: fn(&ObjectId, &str, &str) -> bool = ObjectId::is;
}

fn problem_type() {
    fn new(reason: Reason, message: impl AsRef<str>) -> Problem {
        Problem::new(reason, message)
    }
    fn invalid(message: impl AsRef<str>) -> Problem {
        Problem::invalid(message)
    }
    implements!(Problem: Plain + Display + Eq + std::error::Error);
    let _: fn(&Problem) -> Reason = Problem::reason;
    let _: fn(&Problem) -> &str = Problem::message;
    implements!(Problem: From<ObjectError> + From<csikeeper_core::hook::Error>);
}

fn reason_type() {
    implements!(Reason: Plain + Copy + Display + Eq + Ord + PartialOrd);
    let _ = Reason::StoredState;
    let _ = Reason::InvalidSpec;
    let _ = Reason::HookFailed;
    let _ = Reason::Conflict;
    let _ = Reason::Forbidden;
    let _ = Reason::ImmutableField;
    let _ = Reason::StoredVersions;
    let _ = Reason::InvalidCertificate;
    let _ = Reason::RolledBack;
    let _ = Reason::RolloutPaused;
    let _ = Reason::VolumesInUse;
    let _ = Reason::RequestFailed;
    let _ = Reason::MissingReference;
    let _ = Reason::PodsFailing;
    let _ = Reason::Unschedulable;
    let _ = Reason::NoNodes;
    let _ = Reason::NotRegistered;
    let _ = Reason::ProbeFailed;
    let _ = Reason::Deploying;
    let _ = Reason::WaitingForIdleNodes;
    let _ = Reason::RotatingCA;
    let _ = Reason::CertificateExpiring;
    let _ = Reason::HelmRelease;
    let _ = Reason::Removing;
    let _ = Reason::Removed;
    let _ = Reason::Unmanaged;
    let _ = Reason::AsExpected;
    let _ = Reason::MountsBroken;
    let _ = Reason::ChartUnavailable;
    let _ = Reason::Contested;
    let _ = Reason::NoController;
    let _ = Reason::MissingRights;
    let _ = Reason::InvalidToken;
    let _ = Reason::NodeDown;
    let _ = Reason::EvictionBlocked;
    let _ = Reason::WaitingForWindow;
    let _ = Reason::NodeTainted;
    let _ = Reason::ChartDiffers;
}

fn settings_type(it: &Settings) {
    implements!(Settings: Plain + Default + DeserializeOwned);
    let _: &ManagementState = &it.management_state;
    let _: &DeletionPolicy = &it.deletion_policy;
    let _: &Option<String> = &it.namespace;
    let _: &bool = &it.adopt;
    let _: &Option<ProbeSpec> = &it.probe;
    let _: &RestartOnChange = &it.restart_on_change;
    let _: &Option<TlsSpec> = &it.tls;
    let _: &RolloutSpec = &it.rollout;
    let _: &Vec<ClusterSetting> = &it.ignore_cluster_settings;
    let _: &Option<CloudConfig> = &it.cloud_config;
    let _: &Option<StartupTaint> = &it.startup_taint;
}

fn template_type<'a>(_: &Template<'a>) {
    fn set(this: Template<'_>, name: impl Into<String>, value: impl Into<Value>) -> Template<'_> {
        Template::set(this, name, value)
    }
    implements!(Template<'static>: Auto + Clone + Debug);
    let _: fn(&'a str, &'a str) -> Template<'a> = Template::new;
    let _: fn(Template<'a>, &Context) -> Result<Vec<Object>, Problem> = Template::objects;
}

fn render<K: Operand>(resource: &K, context: &Context) -> Result<Vec<Object>, Problem> {
    csikeeper_core::render::<K>(resource, context)
}
