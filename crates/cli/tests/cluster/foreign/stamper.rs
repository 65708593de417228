//! A mutating webhook on the loopback address, which gives every pod template that is written a new annotation.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use k8s_openapi::ByteString;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

/// It serves until the test process ends.
pub(super) struct Stamper {
    url: String,
    certificate: String,
}

impl Stamper {
    pub(super) fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        #[expect(deprecated, reason = "ring has no post-quantum algorithms, but is the provider that kube links")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into());
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("https://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let connection = ServerConnection::new(config.clone()).unwrap();
                std::thread::spawn(|| answer(StreamOwned::new(connection, socket)));
            }
        });
        Self { url, certificate: made.cert.pem() }
    }

    pub(super) fn configuration(&self, namespace: &str) -> Value {
        let webhook = json!({
            "name": "stamper.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": self.url, "caBundle": ByteString(self.certificate.clone().into())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments", "daemonsets"]}],
        });
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "stamper"}, "webhooks": [webhook]})
    }
}

fn answer(stream: StreamOwned<ServerConnection, TcpStream>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last()?;
    let review: Value = serde_json::from_reader(reader.by_ref().take(length)).ok()?;

    let uid = &review["request"]["uid"];
    let patch = json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"stamp": uid}}]);
    let response =
        json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.to_string().into())});
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
    write!(reader.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()
}
