//! A way for a chart's `lookup` to read the cluster, through a port on loopback.
//!
//! Helm thus needs neither the user's kubeconfig nor the environment that its credential plugins need, and cannot write.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;

use csikeeper_core::object::Digest;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ring::rand::SystemRandom;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::cluster::client::Api;

/// Forwards GET requests to the cluster, until it is dropped.
pub struct Lookup {
    url: String,
    _server: JoinSet<()>,
}

impl Lookup {
    /// Listens on a free port. A random path keeps out the machine's other users.
    pub async fn start(api: Api) -> io::Result<Self> {
        let random: [u8; 32] =
            ring::rand::generate(&SystemRandom::new()).map_err(|_| io::Error::other("no random numbers"))?.expose();
        let prefix = format!("/{}", Digest::of(&random).short(32));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (url, mut server) = (format!("http://{}{prefix}", listener.local_addr()?), JoinSet::new());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (api, prefix) = (api.clone(), prefix.clone());
                connections.spawn(async move {
                    let service =
                        service_fn(|request| async { Ok::<_, Infallible>(answer(&api, &prefix, request).await) });
                    let _helm_reports_it = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
                });
            }
        });
        Ok(Self { url, _server: server })
    }

    pub(super) fn kubeconfig(&self) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lookup",
            "clusters": [{"name": "lookup", "cluster": {"server": self.url}}],
            "contexts": [{"name": "lookup", "context": {"cluster": "lookup"}}],
        });
        config.to_string()
    }
}

async fn answer(api: &Api, prefix: &str, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let path = request.uri().path_and_query().and_then(|path| path.as_str().strip_prefix(prefix));
    let forwarded = match path.filter(|path| request.method() == Method::GET && path.starts_with('/')) {
        Some(path) => Box::pin(forward(api, path, request.headers().get(ACCEPT))).await.ok_or(StatusCode::BAD_GATEWAY),
        None => Err(StatusCode::FORBIDDEN),
    };
    forwarded.unwrap_or_else(|status| {
        let mut refusal = Response::default();
        *refusal.status_mut() = status;
        refusal
    })
}

async fn forward(api: &Api, path: &str, accept: Option<&http::HeaderValue>) -> Option<Response<Full<Bytes>>> {
    let mut request = Request::get(path).body(kube::client::Body::empty()).ok()?;
    request.headers_mut().extend(accept.map(|accept| (ACCEPT, accept.clone())));
    let (head, body) = api.client.send(request).await.ok()?.into_parts();
    let mut response =
        Response::builder().status(head.status).body(Full::new(body.collect_bytes().await.ok()?)).ok()?;
    response.headers_mut().extend(head.headers.get(CONTENT_TYPE).map(|type_| (CONTENT_TYPE, type_.clone())));
    Some(response)
}
