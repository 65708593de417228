//! The little that the sidecars need of the Kubernetes API, with their pod's credentials.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::http::{Method, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

const CREDENTIALS: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Clone)]
pub(crate) struct Api {
    agent: Agent,
    server: String,
}

impl Api {
    pub(crate) fn in_cluster() -> Result<Self> {
        let variable = |name| env::var(name).with_context(|| format!("{name} is not set; is this a pod?"));
        let server =
            format!("https://{}:{}", variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let ca = fs::read(format!("{CREDENTIALS}/ca.crt")).context("the pod has no ServiceAccount credentials")?;
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, which a test cluster can do without")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(&ca)?]))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
        // Just after a node starts, kube-proxy may not have routed the API server's address yet.
        Ok(Self { agent: config.timeout_connect(Some(Duration::from_secs(3))).build().into(), server })
    }

    pub(crate) fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut list: Value = serde_json::from_reader(self.send(&Method::GET, path, None)?.into_reader())?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_reader(self.send(&Method::GET, path, None)?.into_reader())?)
    }

    pub(crate) fn merge(&self, path: &str, patch: &Value) -> Result<()> {
        self.write(&Method::PATCH, path, Some(patch))
    }

    pub(crate) fn write(&self, method: &Method, path: &str, object: Option<&Value>) -> Result<()> {
        self.send(method, path, object).map(drop)
    }

    /// Calls `changed` for each existing object and each later change, until the server ends the watch.
    pub(crate) fn watch(&self, path: &str, changed: impl Fn()) -> Result<()> {
        let events = self.send(&Method::GET, &format!("{path}?watch=true"), None)?;
        Ok(BufReader::new(events.into_reader()).lines().try_for_each(|event| event.map(|_| changed()))?)
    }

    fn send(&self, method: &Method, path: &str, object: Option<&Value>) -> Result<Body> {
        // The kubelet replaces the token before it expires.
        let token = fs::read_to_string(format!("{CREDENTIALS}/token"))?;
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", format!("Bearer {}", token.trim()))
            .header(
                "Content-Type",
                if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" },
            );
        let response = match object {
            Some(object) => self.agent.run(request.body(object.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let (head, mut body) = response.with_context(|| format!("{method} {path}"))?.into_parts();
        ensure!(head.status.is_success(), "{method} {path}: {}", body.read_to_string()?.trim());
        Ok(body)
    }
}
