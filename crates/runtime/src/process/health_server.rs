//! `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use crate::cluster::connection::{Connection, Identity};
use crate::metrics::Metrics;

const CONNECTION_LIFETIME: Duration = Duration::from_secs(10);

/// The address `[::]` takes both families, and falls back to IPv4 on a host that has no IPv6.
pub(crate) async fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.is_ipv6() && address.ip().is_unspecified() => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        result => result,
    }
}

pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => return connection,
            // Out of file descriptors, most likely, and connections that end will free some.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Runs until it is dropped.
pub(crate) async fn serve(listener: TcpListener, ready: Arc<AtomicBool>, metrics: Metrics, cluster: Arc<Connection>) {
    loop {
        let connection = accept(&listener).await;
        let (ready, metrics, cluster) = (ready.clone(), metrics.clone(), cluster.clone());
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &ready, &metrics, &cluster.identity)))
        });
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(connection), service);
        tokio::spawn(tokio::time::timeout(CONNECTION_LIFETIME, connection));
    }
}

fn answer(path: &str, ready: &AtomicBool, metrics: &Metrics, identity: &Identity) -> Response<String> {
    let (status, text) = match path {
        "/metrics" => return metrics.page(&identity.name, &identity.version).into_response(),
        "/readyz" if !ready.load(Ordering::SeqCst) => (StatusCode::SERVICE_UNAVAILABLE, "resources not listed\n"),
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::NOT_FOUND, "not found\n"),
    };
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response
}
