//! The cluster's certificates, keys and kubeconfigs.

use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};

use super::network;

/// The one CA that everything in the cluster trusts.
#[derive(Debug)]
pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// Makes a CA, and writes to `dir` what the API server reads.
    pub(super) fn create(dir: &Path) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "csikeeper test cluster");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = new_key()?;
        let authority = Self { certificate: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) };

        let names = ["127.0.0.1", network::HUB_ADDRESS, network::API_SERVICE_ADDRESS, "kubernetes.default.svc"];
        let (certificate, key) = authority.issue("kube-apiserver", &names)?;
        let tokens = new_key()?;
        fs::write(dir.join("ca.crt"), &authority.certificate)?;
        fs::write(dir.join("apiserver.crt"), certificate)?;
        fs::write(dir.join("apiserver.key"), key)?;
        fs::write(dir.join("tokens.key"), tokens.serialize_pem())?;
        fs::write(dir.join("tokens.pub"), tokens.public_key_pem())?;
        Ok(authority)
    }

    /// A kubeconfig's `user`, with every right.
    pub(super) fn administrator(&self, name: &str) -> Result<Value> {
        let (certificate, key) = self.issue(name, &[])?;
        Ok(json!({
            "client-certificate-data": BASE64_STANDARD.encode(certificate),
            "client-key-data": BASE64_STANDARD.encode(key),
        }))
    }

    pub(super) fn write_kubeconfig(&self, path: &Path, server: &str, user: &Value) -> Result<()> {
        let name = "csikeeper-test";
        let cluster =
            json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        Ok(fs::write(path, format!("{kubeconfig:#}\n"))?)
    }

    /// A certificate in the group `system:masters` and its key, as PEM.
    fn issue(&self, user: &str, hosts: &[&str]) -> Result<(String, String)> {
        let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        let key = new_key()?;
        Ok((params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem()))
    }
}

/// rcgen's default is P-384, which clusters rarely use and which makes each handshake several times as costly.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
