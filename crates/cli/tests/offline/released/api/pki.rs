//! The items of `csikeeper_pki`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::time::Duration;

use csikeeper_pki::{
    Cause, Config, Connection, Consumer, Identity, Observed, Outcome, Problem, SecretData, Stage, Target, Warning,
    Write,
};
use jiff::Timestamp;

use super::{Auto, Data, Plain};

fn cause_type() {
    implements!(Cause: Plain + Copy + Eq);
    let _ = Cause::InvalidConfig;
    let _ = Cause::StoredFormat;
    let _ = Cause::IssueFailed;
    let _ = Cause::MissingSecret;
    let _ = Cause::Incomplete;
    let _ = Cause::Malformed;
    let _ = Cause::EncryptedKey;
    let _ = Cause::Unsupported;
    let _ = Cause::KeyMismatch;
    let _ = Cause::Expired;
    let _ = Cause::NotYetValid;
    let _ = Cause::WrongCa;
    let _ = Cause::WrongName;
    let _ = Cause::NameOnlyInCommonName;
    let _ = Cause::WrongKeyUsage;
    let _ = Cause::RotationHeld;
    let _ = Cause::StaleConsumer;
}

fn config_type(it: &Config) {
    implements!(Config: Plain + Default + Eq);
    let _: &Vec<Identity> = &it.identities;
    let _: &Vec<Connection> = &it.connections;
    let _: &Duration = &it.ca_lifetime;
    let _: &Duration = &it.leaf_lifetime;
    let _: &Duration = &it.propagation;
    let _: fn(&Config) -> Result<(), Problem> = Config::validate;
}

fn connection_type(it: &Connection) {
    fn new(client: impl Into<String>, server: impl Into<String>, server_name: impl Into<String>) -> Connection {
        Connection::new(client, server, server_name)
    }
    implements!(Connection: Plain + Eq);
    let _: &String = &it.client;
    let _: &String = &it.server;
    let _: &String = &it.server_name;
}

fn consumer_type() {
    fn restarting(name: impl Into<String>, identity: impl Into<String>, loaded: Timestamp) -> Consumer {
        Consumer::restarting(name, identity, loaded)
    }
    fn reloading(name: impl Into<String>, identity: impl Into<String>, loaded: Timestamp) -> Consumer {
        Consumer::reloading(name, identity, loaded)
    }
    implements!(Consumer: Plain + Eq);
}

fn identity_type(it: &Identity) {
    fn new(name: impl Into<String>, dns_names: impl IntoIterator<Item = impl Into<String>>) -> Identity {
        Identity::new(name, dns_names)
    }
    implements!(Identity: Plain + Eq);
    let _: &String = &it.name;
    let _: &Vec<String> = &it.dns_names;
    let _: &Option<String> = &it.from_secret;
}

fn observed_type(it: &Observed) {
    implements!(Observed: Auto + Clone + Debug + Default);
    let _: &Option<SecretData> = &it.authority;
    let _: &BTreeMap<String, SecretData> = &it.secrets;
    let _: &BTreeMap<String, SecretData> = &it.sources;
    let _: &Vec<Consumer> = &it.consumers;
    let _: &Vec<String> = &it.outdated_bundles;
}

fn outcome_type(it: &Outcome) {
    implements!(Outcome: Auto + Clone + Debug + Default);
    let _: &Vec<Write> = &it.writes;
    let _: &Vec<Problem> = &it.problems;
    let _: &Vec<Warning> = &it.warnings;
    let _: &Stage = &it.stage;
    let _: &Vec<String> = &it.waiting_for;
    let _: &Option<Timestamp> = &it.next_check;
}

fn problem_type(it: &Problem) {
    implements!(Problem: Plain + Display + Eq + std::error::Error);
    let _: &Cause = &it.cause;
    let _: &Option<String> = &it.identity;
    let _: &String = &it.message;
}

fn secret_data_type() {
    fn insert(this: &mut SecretData, key: impl Into<String>, value: impl Into<Vec<u8>>) {
        SecretData::insert(this, key, value);
    }
    implements!(SecretData: Plain + Default + Eq);
    implements!(SecretData: FromIterator<(String, Vec<u8>)> + FromIterator<(&'static str, &'static str)>);
    let _: for<'s> fn(&'s SecretData, &str) -> Option<&'s [u8]> = SecretData::get;
    implements!(BTreeMap<String, Vec<u8>>: From<SecretData>);
}

fn stage_type() {
    implements!(Stage: Data + Copy + Default + Display + Eq);
    let _ = Stage::Stable;
    let _ = Stage::Trusting;
    let _ = Stage::Switching;
}

fn target_type(it: &Target) {
    implements!(Target: Plain + Eq);
    let _ = Target::Authority;
    let _: fn(String) -> Target = Target::Identity;
    match it {
        Target::Authority | Target::Identity(..) => {}
    }
}

fn warning_type(it: &Warning) {
    implements!(Warning: Plain + Eq);
    let _: &Option<String> = &it.identity;
    let _: &String = &it.message;
}

fn write_type(it: &Write) {
    implements!(Write: Plain + Eq);
    let _: &Target = &it.target;
    let _: &SecretData = &it.data;
}

const _: fn(&Config, &Observed, Timestamp) -> Outcome = csikeeper_pki::reconcile;
