//! Keys and certificates that a user gives.

use serde_json::json;

use super::{Data, Openssl, Peers, data, issued_earlier};
use crate::world::{assert_says, condition, until};

#[test]
fn a_users_secret_is_used_while_it_is_valid() {
    let world = world!(ControlPlane);
    let (mut peers, openssl) = (Peers::new("supplied"), Openssl::new());
    peers.tls()["identities"][0]["fromSecret"] = json!({"name": "mine"});
    peers.tls()["identities"][1]["fromSecret"] = json!({"name": "my-key"});
    peers.0.expect(&world, "MissingReference");
    peers.says(&world, "Healthy", "MissingReference", "identity \"server\" from Secret mine");

    let (mine, key) = (openssl.identity("server"), Data::from([("tls.key".into(), openssl.key())]));
    peers.give(&world, "mine", &mine);
    peers.give(&world, "my-key", &key);
    world.applied(&peers.0.name);
    let working = peers.secrets(&world);
    openssl.verify(&working);
    assert_eq!(working[0]["tls.crt"], mine["tls.crt"]);
    let public = |data: &Data| {
        openssl.write("some.key", &data["tls.key"]);
        openssl.run("pkey -in some.key -pubout")
    };
    assert_eq!(public(&working[1]), public(&key));

    let with = |key: &str, value: String| mine.clone().into_iter().chain([(key.into(), value)]).collect::<Data>();
    let invalid = [
        (openssl.identity("other"), "is for other, not for the name \"server\""),
        (with("tls.key", openssl.key()), "tls.key does not match tls.crt"),
        (with("tls.crt", mine["tls.key"].clone()), "tls.crt has no BEGIN CERTIFICATE block"),
        (with("ca.crt", String::new()), "but no ca.crt"),
        (issued_earlier("server", 400)[0].clone(), "tls.crt expired at"),
    ];
    for (given, cause) in &invalid {
        peers.give(&world, "mine", given);
        let status = peers.says(&world, "Degraded", "InvalidCertificate", cause);
        assert_eq!(condition(&status, "Ready")["reason"], "InvalidCertificate");
        assert_eq!(peers.secrets(&world), working);
        peers.assert_discreet(&world, &[given, &key, &working[0], &working[1]]);
    }

    // Nothing but the watch can start this reconcile in time: the next timer is minutes away.
    let mended = openssl.identity("server");
    peers.give(&world, "mine", &mended);
    world.applied(&peers.0.name);
    assert_eq!(peers.secret(&world, "server")["tls.crt"], mended["tls.crt"]);
    openssl.verify(&peers.secrets(&world));

    peers.give(&world, "mine", &issued_earlier("server", 350)[0]);
    let status = peers.says(&world, "Healthy", "CertificateExpiring", "tls.crt expires at");
    assert_eq!(condition(&status, "Degraded")["status"], "False");
    let events = until(|| world.kubectl("events --for=sd/supplied.example.com"), |all| all.contains("expires at"));
    assert_says(&events, &["CertificateExpiring", "InvalidCertificate"]);
    peers.assert_discreet(&world, &[&mended, &data(&world.get(&peers.authority()))]);

    world.kubectl("delete sd supplied.example.com");
    assert_eq!(
        world.kubectl("get secrets -n supplied -o name").lines().collect::<Vec<_>>(),
        ["secret/mine", "secret/my-key"]
    );
}
