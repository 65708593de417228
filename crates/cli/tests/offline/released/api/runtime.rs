//! The items that `csikeeper_runtime` defines.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::net::SocketAddr;
use std::path::Path;

use csikeeper_core::Operand;
use csikeeper_core::hook::Hook;
use csikeeper_core::observer::Observer;
use csikeeper_runtime::{Operator, Options, Serving, Trigger};
use kube::Client;

use super::Auto;

fn runtime_error_type() {
    implements!(csikeeper_runtime::Error: Debug + Display + Send + Sync + Unpin + std::error::Error);
    let _: fn(String) -> csikeeper_runtime::Error = csikeeper_runtime::Error::OwnImage;
    let _: fn(SocketAddr, std::io::Error) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Listen;
    let _: fn(std::io::Error) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Signals;
    let _: fn(String) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Observers;
    let _ = csikeeper_runtime::Error::LeaseLost;
}

fn operator_type() {
    fn manage<K: Operand>(this: Operator) -> Operator {
        Operator::manage::<K>(this)
    }
    fn manage_with<K: Operand>(this: Operator, hooks: Vec<Hook>) -> Operator {
        Operator::manage_with::<K>(this, hooks)
    }
    fn serve<K: Operand>(this: Operator, serving: Serving) -> Operator {
        Operator::serve::<K>(this, serving)
    }
    fn run(this: Operator) -> impl Future<Output = Result<(), csikeeper_runtime::Error>> + Send {
        Operator::run(this)
    }
    fn run_until(
        this: Operator,
        stop: impl Future<Output = ()>,
    ) -> impl Future<Output = Result<(), csikeeper_runtime::Error>> {
        Operator::run_until(this, stop)
    }
    implements!(Operator: Send + Sync + Unpin);
    let _: fn(Client, Options) -> Operator = Operator::new;
    let _: fn(Operator, Observer) -> Operator = Operator::observe;
    let _: fn(&Operator) -> Trigger = Operator::trigger;
}

fn options_type(it: &Options) {
    fn new(name: impl Into<String>, version: impl Into<String>) -> Options {
        Options::new(name, version)
    }
    implements!(Options: Auto + Clone + Debug);
    let _: &String = &it.name;
    let _: &String = &it.version;
    let _: &Option<String> = &it.namespace;
    let _: &Option<String> = &it.image;
    let _: &bool = &it.leader_election;
    let _: &Option<SocketAddr> = &it.listen;
    let _: &Option<String> = &it.cluster_operator;
}

fn serving_type(it: &Serving) {
    implements!(Serving: Auto + Clone + Debug + Default);
    let _: &bool = &it.optional;
    let _: &Option<String> = &it.namespace;
    let _: &BTreeMap<String, String> = &it.defaults;
}

fn trigger_type() {
    implements!(Trigger: Auto + Clone + Debug + Default);
    let _: fn(&Trigger, &str) = Trigger::reconcile;
    let _: fn(&Trigger) = Trigger::reconcile_all;
}

const _: fn(&Path) -> std::io::Result<()> = csikeeper_runtime::probe::exercise;
