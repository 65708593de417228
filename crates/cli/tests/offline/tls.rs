//! What can be said of `spec.tls` with no cluster.

use csikeeper_core::api::TlsSpec;
use csikeeper_core::manifest;
use csikeeper_core::render::tls;
use csikeeper_pki::{Observed, reconcile};
use serde_json::{Value, json};

use crate::command::csikeeper;
use crate::plugin::{Rendered, named};

fn example() -> Value {
    let text = include_bytes!("../../../../examples/mutual-tls.yaml");
    manifest::read("example", text).unwrap().remove(0).object.into()
}

#[test]
fn the_example_mounts_identities_that_connect_both_ways() {
    let spec: TlsSpec = serde_json::from_value(example()["spec"]["tls"].take()).unwrap();
    let outcome = reconcile(&tls::config(&spec).unwrap(), &Observed::default(), jiff::Timestamp::now());
    assert_eq!((outcome.problems, outcome.writes.len(), spec.connections.len()), (Vec::new(), 3, 2));

    let rendered = Rendered::of(&csikeeper(&["render", "-"], example().to_string()));
    for (kind, identity) in ["Deployment", "DaemonSet"].into_iter().zip(&spec.identities) {
        assert_eq!(named(&rendered.pod(kind)["volumes"], "certs")["secret"]["secretName"], identity.secret_name);
    }
}

#[test]
fn a_bad_field_is_refused_by_name() {
    let cases = [
        ("/identities/1/secretName", "pmem-registry", "identities[1].secretName pmem-registry is also another"),
        ("/identities/0/secretName", "A/b", "identities[0].secretName \"A/b\" is not a valid name"),
        ("/connections/1/server", "other", "spec.tls.connections[1].server \"other\" is no identity"),
    ];
    for (pointer, value, words) in cases {
        let mut resource = example();
        *resource["spec"]["tls"].pointer_mut(pointer).unwrap() = json!(value);
        csikeeper(&["render", "-"], resource.to_string()).assert_refused(words);
    }
}

#[test]
fn a_bundle_that_cannot_be_injected_is_refused() {
    let cases = [
        ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "other", "names \"other\", which is not"),
        ("apiregistration.k8s.io/v1", "APIService", "node", "works only on a webhook configuration"),
    ];
    for (version, kind, identity, words) in cases {
        let mut resource = example();
        let metadata = json!({"name": "a", "annotations": {"csikeeper.io/inject-ca": identity}});
        resource["spec"]["extraManifests"] = json!([{"apiVersion": version, "kind": kind, "metadata": metadata}]);
        csikeeper(&["render", "-"], resource.to_string()).assert_refused(words);
    }
}
