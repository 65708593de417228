//! `spec.tls`: the Secrets that it gives, and what the tests of it share.

mod keeping;
mod rotation;
mod supplied;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use csikeeper_core::model::ownership::Owner;
use csikeeper_testkit::{command, sample};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::driver::Driver;
use crate::world::{World, condition, list, until};

/// The data of a Secret.
type Data = BTreeMap<String, String>;

/// The sample driver with two more Deployments, `server` and `client`. Each has an identity and a Secret of its name.
struct Peers(Driver);

/// A folder to run `openssl` in.
struct Openssl(TempDir);

impl Peers {
    fn new(short: &str) -> Self {
        let mut driver = Driver::new(short);
        let identity = |name| json!({"name": name, "secretName": name, "dnsNames": [name]});
        driver.spec()["namespace"] = json!(short);
        driver.spec()["tls"] = json!({
            "identities": [identity("server"), identity("client")],
            "connections": [{"client": "client", "server": "server", "serverName": "server"}],
        });
        driver.spec()["extraManifests"] = json!([deployment("server"), deployment("client")]);
        Self(driver)
    }

    fn tls(&mut self) -> &mut Value {
        &mut self.0.spec()["tls"]
    }

    /// An object in its namespace, for kubectl.
    fn object(&self, kind: &str, name: &str) -> String {
        format!("{kind} {name} -n {}", self.0.options.namespace)
    }

    fn owner(&self) -> Owner {
        Owner::storage_driver(&self.0.name)
    }

    /// The CA Secret, for kubectl.
    fn authority(&self) -> String {
        format!("secret {}-ca -n csikeeper", self.owner().storage_name())
    }

    fn secret(&self, world: &World, name: &str) -> Data {
        data(&world.get(&self.object("secret", name)))
    }

    fn secrets(&self, world: &World) -> [Data; 2] {
        ["server", "client"].map(|name| self.secret(world, name))
    }

    /// Writes a Secret as its user would.
    fn give(&self, world: &World, name: &str, data: &Data) {
        let metadata = json!({"name": name, "namespace": self.0.options.namespace});
        world.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded(data)}));
    }

    /// Waits until a condition of the component `tls` has this reason and these words, and returns the status.
    #[track_caller]
    fn says(&self, world: &World, type_: &str, reason: &str, words: &str) -> Value {
        world.status(&self.0.name, |status| {
            let component = list(&status["components"]).iter().find(|component| component["name"] == "tls");
            let found = condition(component.unwrap_or(&Value::Null), type_);
            found["reason"] == reason && found["message"].as_str().is_some_and(|message| message.contains(words))
        })
    }

    /// Waits for a rotation to end in which `old` stops being trusted.
    #[track_caller]
    fn rotated(&self, world: &World, old: &str) {
        until(|| self.secrets(world), |now| now.iter().all(|secret| !secret["ca.crt"].contains(old.trim())));
        self.says(world, "Progressing", "AsExpected", "");
    }

    /// Fails if any part of these Secrets' keys is anywhere that more people can read.
    #[track_caller]
    fn assert_discreet(&self, world: &World, secrets: &[&Data]) {
        let public = world.kubectl("get sd,events,configmaps,deployments -A -o json") + &world.log();
        assert!(public.contains(&self.0.name) && !public.contains("PRIVATE KEY"));
        let keys: Vec<&String> = secrets.iter().filter_map(|data| data.get("tls.key").or(data.get("ca.key"))).collect();
        assert_eq!(keys.len(), secrets.len());
        for key in keys {
            let encoded = json!(ByteString(key.clone().into()));
            let parts = key.lines().chain(encoded.as_str()).filter(|part| part.len() > 40);
            assert!(parts.clone().count() > 1 && !parts.clone().any(|part| public.contains(part)));
        }
    }
}

impl Openssl {
    /// With a CA of its own.
    fn new() -> Self {
        let openssl = Self(TempDir::new().unwrap());
        openssl.run("req -x509 -newkey rsa:2048 -nodes -keyout own.key -out own.crt -subj /CN=own -days 365");
        openssl
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        command::output(Command::new("openssl").args(line.split(' ')).current_dir(&self.0)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn key(&self) -> String {
        self.run("ecparam -name prime256v1 -genkey")
    }

    /// A key, its certificate for `name`, and the CA.
    fn identity(&self, name: &str) -> Data {
        let key = self.key();
        self.write("leaf.key", &key);
        self.write("extensions", &format!("subjectAltName=DNS:{name}"));
        self.run("req -new -key leaf.key -subj /CN=leaf -out request");
        let leaf = self.run("x509 -req -in request -CA own.crt -CAkey own.key -CAcreateserial -extfile extensions");
        [("tls.key".into(), key), ("tls.crt".into(), leaf), ("ca.crt".into(), self.run("x509 -in own.crt"))].into()
    }

    /// Fails unless each end accepts the other's certificate, and has the key of its own.
    #[track_caller]
    fn verify(&self, [server, client]: &[Data; 2]) {
        for (name, own, peer) in [("server", server, client), ("client", client, server)] {
            self.write("tls.key", &own["tls.key"]);
            self.write("tls.crt", &own["tls.crt"]);
            self.write("ca.crt", &peer["ca.crt"]);
            self.run(&format!("verify -CAfile ca.crt -purpose ssl{name} -verify_hostname {name} tls.crt"));
            assert_eq!(self.run("pkey -in tls.key -pubout"), self.run("x509 -in tls.crt -noout -pubkey"));
        }
    }
}

/// With `Recreate`, pods are replaced even where none can become ready.
fn deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let container = json!({
        "name": "peer",
        "image": sample::DRIVER_IMAGE,
        "command": ["/sample", "peer", "--certificates=/tls"],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    });
    let pod = json!({"containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": name}}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

pub(crate) fn data(secret: &Value) -> Data {
    let data = BTreeMap::<String, ByteString>::deserialize(&secret["data"]).unwrap_or_default();
    data.into_iter().map(|(key, value)| (key, String::from_utf8(value.0).unwrap())).collect()
}

pub(crate) fn encoded(data: &Data) -> Value {
    data.iter().map(|(key, value)| (key, json!(ByteString(value.clone().into())))).collect()
}

/// The data of an identity that `csikeeper-pki` would have issued some days ago, and of its CA Secret.
pub(crate) fn issued_earlier(name: &str, days: i64) -> [Data; 2] {
    let mut config = csikeeper_pki::Config::default();
    config.identities = vec![csikeeper_pki::Identity::new(name, [name])];
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
    let writes = csikeeper_pki::reconcile(&config, &csikeeper_pki::Observed::default(), then).writes;
    let text = |(key, value)| (key, String::from_utf8(value).unwrap());
    [1, 0].map(|position| BTreeMap::from(writes[position].data.clone()).into_iter().map(text).collect())
}
