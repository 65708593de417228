//! Issuing, repairing, adopting and removing the Secrets.

use serde_json::{Value, json};

use super::{Openssl, Peers, data};
use crate::world::{World, assert_says, list, until};

fn listed_secrets(status: &Value) -> usize {
    list(&status["inventory"]).iter().filter(|item| item["kind"] == "Secret").count()
}

#[test]
fn certificates_are_issued_once_and_repaired() {
    let mut world = world!(ControlPlane);
    let (peers, openssl) = (Peers::new("issued"), Openssl::new());
    assert_eq!(listed_secrets(&peers.0.install(&world)), 3);
    let (first, authority) = (peers.secrets(&world), data(&world.get(&peers.authority())));
    openssl.verify(&first);
    assert_eq!(first[0].keys().collect::<Vec<_>>(), ["ca.crt", "tls.crt", "tls.key"]);
    assert_eq!(world.get(&peers.object("secret", "server"))["type"], "kubernetes.io/tls");
    let generation =
        |world: &World, name| world.get(&peers.object("deployment", name))["metadata"]["generation"].take();

    let start = world.rest();
    peers.assert_discreet(&world, &[&first[0], &first[1], &authority]);
    world.stop();
    world.start();
    until(|| world.requests().split_off(start), |sent| sent.iter().any(|request| request.uri.contains("dryRun")));
    let rested = world.rest();
    world.kubectl(&format!("label {} seen=yes", peers.object("secret", "server")));
    world.rest();
    let requests = world.requests();
    assert_eq!(requests[start..].iter().find(|request| request.is_write()), None);
    assert_eq!(requests[rested..].iter().find(|request| !request.is_idle()), None);
    assert_eq!((peers.secrets(&world), generation(&world, "server")), (first.clone(), json!(1)));

    let server = peers.object("secret", "server");
    world.kubectl(&format!("label {server} csikeeper.io/owner-"));
    world.wait(&server, |secret| secret["metadata"]["labels"]["csikeeper.io/owner"].is_string());
    world.patch(&server, &json!({"stringData": {"ca.crt": openssl.run("x509 -in own.crt")}}));
    until(|| peers.secret(&world, "server"), |now| *now == first[0]);

    world.patch(&server, &json!({"stringData": {"tls.key": openssl.key()}}));
    let second = until(|| peers.secret(&world, "server"), |now| now["tls.crt"] != first[0]["tls.crt"]);
    openssl.verify(&[second, first[1].clone()]);
    world.kubectl(&format!("delete {server}"));
    let third = until(|| peers.secret(&world, "server"), |now| !now.is_empty());
    openssl.verify(&[third, first[1].clone()]);

    until(|| generation(&world, "server"), |now| *now != 1);
    assert_eq!((peers.secret(&world, "client"), generation(&world, "client")), (first[1].clone(), json!(1)));
}

#[test]
fn a_foreign_secret_is_a_conflict_until_it_is_adopted() {
    let world = world!(ControlPlane);
    let (mut peers, openssl) = (Peers::new("foreign"), Openssl::new());
    peers.0.install(&world);
    let theirs = openssl.identity("theirs");
    peers.give(&world, "theirs", &theirs);

    let mut taking = Peers(peers.0.clone());
    taking.tls()["identities"][0]["secretName"] = json!("theirs");
    let volume = "/spec/extraManifests/0/spec/template/spec/volumes/0/secret/secretName";
    *taking.0.resource.pointer_mut(volume).unwrap() = json!("theirs");
    assert_says(&taking.0.expect(&world, "Conflict"), &["Secret foreign/theirs exists", "spec.adopt"]);
    assert_eq!(peers.secret(&world, "theirs"), theirs);
    assert!(!world.get(&peers.object("deployment", "server"))["spec"].to_string().contains("theirs"));
    // The last valid spec is still kept.
    world.kubectl("delete secret client -n foreign");
    world.wait("secret client -n foreign", Value::is_object);

    world.kubectl("annotate secret theirs -n foreign csikeeper.io/owner=StorageDriver/gone.example.com");
    until(|| world.reason(&peers.0.name, "Conflict"), |message| message.contains("was left by StorageDriver gone"));
    taking.0.spec()["adopt"] = json!(true);
    taking.0.install(&world);
    let adopted = world.get("secret theirs -n foreign");
    assert_eq!(adopted["metadata"]["annotations"]["csikeeper.io/owner"], "StorageDriver/foreign.example.com");
    assert_eq!(adopted["type"], "Opaque");
    openssl.verify(&[data(&adopted), peers.secret(&world, "client")]);

    peers.tls()["identities"][0]["secretName"] = json!("server");
    peers.tls()["identities"][0]["fromSecret"] = json!({"name": "theirs"});
    peers.0.install(&world);
    assert_eq!(peers.secret(&world, "server")["tls.key"], data(&adopted)["tls.key"]);
    world.kubectl("delete sd foreign.example.com");
    assert_eq!(world.kubectl("get secrets -n foreign -o name").trim(), "secret/theirs");
}

#[test]
fn secrets_go_with_their_identity_and_with_the_driver() {
    let world = world!(ControlPlane);
    let mut peers = Peers::new("pruned");
    let secrets = || world.kubectl("get secrets -A -l csikeeper.io/owner=pruned.example.com -o name").lines().count();
    peers.0.install(&world);
    let server = peers.secret(&world, "server");

    peers.0.spec()["extraManifests"] = json!([]);
    peers.tls()["identities"].as_array_mut().unwrap().pop();
    peers.tls()["connections"] = json!([]);
    assert_eq!((listed_secrets(&peers.0.install(&world)), secrets()), (2, 2));
    assert_eq!(peers.secret(&world, "server"), server);

    let mut plain = peers.0.clone();
    plain.spec().as_object_mut().unwrap().remove("tls");
    let status = plain.install(&world);
    assert_eq!((listed_secrets(&status), secrets()), (0, 0));
    assert!(list(&status["components"]).iter().all(|component| component["name"] != "tls"));

    peers.0.install(&world);
    assert_eq!(secrets(), 2);
    peers.0.spec()["managementState"] = json!("Removed");
    peers.0.expect(&world, "Removed");
    assert_eq!(secrets(), 0);
}
