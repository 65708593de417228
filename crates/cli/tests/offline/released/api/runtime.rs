//! The items that `csikeeper_runtime` defines.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::net::SocketAddr;
use std::path::Path;

use csikeeper_core::hook::Hook;
use csikeeper_core::observer::Observer;
use csikeeper_core::{Context, Object, ObjectId, Operand, Problem};
use csikeeper_runtime::{Operator, Options, Outcome, Plan, Rehearsal, Serving, Trigger};
use kube::Client;
use serde::Serialize;

use super::{Auto, Plain};

fn runtime_error_type() {
    implements!(csikeeper_runtime::Error: Debug + Display + Send + Sync + Unpin + std::error::Error);
    let _: fn(String) -> csikeeper_runtime::Error = csikeeper_runtime::Error::OwnImage;
    let _: fn(SocketAddr, std::io::Error) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Listen;
    let _: fn(std::io::Error) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Signals;
    let _: fn(String) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Observers;
    let _ = csikeeper_runtime::Error::LeaseLost;
    let _: fn(String) -> csikeeper_runtime::Error = csikeeper_runtime::Error::Plan;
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
    fn serve_with<K: Operand>(this: Operator, serving: Serving, hooks: Vec<Hook>) -> Operator {
        Operator::serve_with::<K>(this, serving, hooks)
    }
    fn plan(
        this: Operator,
        objects: impl IntoIterator<Item = Object>,
    ) -> impl Future<Output = Result<Plan, csikeeper_runtime::Error>> {
        Operator::plan(this, objects)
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

fn outcome_type(it: &Outcome) {
    implements!(Outcome: Plain + Default + Eq);
    let _: [&Vec<ObjectId>; 4] = [&it.created, &it.updated, &it.restarted, &it.pruned];
}

fn plan_type() {
    implements!(Plan: Display + Send + Serialize + Sync + Unpin);
    let _: fn(&Plan) -> u8 = Plan::exit_code;
}

fn rehearsal_type<K: Operand + Serialize>() {
    fn with(this: Rehearsal, objects: impl IntoIterator<Item = Object>) -> Rehearsal {
        Rehearsal::with(this, objects)
    }
    implements!(Rehearsal: Clone + Debug + Send + Sync + Unpin);
    let _: fn(Context) -> Rehearsal = Rehearsal::new;
    let _: fn(Rehearsal, Vec<Hook>) -> Rehearsal = Rehearsal::with_hooks;
    let _: fn(Rehearsal, &str) -> Rehearsal = Rehearsal::with_mounted_volume;
    let _: fn(&Rehearsal, &K, &K) -> Result<Outcome, Problem> = Rehearsal::change::<K>;
    let _: fn(&Rehearsal, &K) -> Result<Outcome, Problem> = Rehearsal::deletion::<K>;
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
