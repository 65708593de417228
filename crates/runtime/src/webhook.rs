//! The server of the snapshot validation webhook.

mod certificate;
mod metrics;
mod request;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::observer::TlsProfile;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use self::certificate::Certificate;
use self::metrics::Metrics;
use self::request::Handler;
use crate::Error;
use crate::cluster::client::Api;
use crate::process::health_server;
use crate::process::operator::stop_signal;

/// How long a client gets for each of the handshake, the head and the body.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a connection may stay open, which also cuts off a client that never reads its answer.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(15);
const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// How long to keep serving after a stop signal, because API servers go on calling the pod for a moment.
const DRAIN: Duration = Duration::from_secs(3);

/// Answers the API server's reviews of snapshot objects, and `/healthz`, `/readyz` and `/metrics`, over TLS.
#[must_use]
pub struct Webhook {
    client: kube::Client,
    listen: SocketAddr,
    tls_directory: PathBuf,
    profile: TlsProfile,
}

impl Webhook {
    /// `tls_directory` holds `tls.crt` and `tls.key`, and a change to them takes effect at the next connection. The
    /// client is used only to list snapshot classes.
    pub fn new(client: kube::Client, listen: SocketAddr, tls_directory: impl Into<PathBuf>) -> Self {
        Self { client, listen, tls_directory: tls_directory.into(), profile: TlsProfile::default() }
    }

    /// Accepts only what the profile allows. Nothing older than TLS 1.2 is ever accepted.
    pub fn with_profile(self, profile: TlsProfile) -> Self {
        Self { profile, ..self }
    }

    /// Runs until a few seconds after SIGTERM or SIGINT.
    pub async fn run(self) -> Result<(), Error> {
        let stop = stop_signal().map_err(Error::Signals)?;
        let certificate = Certificate::load(self.tls_directory, self.profile).map_err(Error::Certificate)?;
        let listener = health_server::bind(self.listen).await.map_err(|error| Error::Listen(self.listen, error))?;
        tracing::info!("listening on {}", listener.local_addr().unwrap_or(self.listen));
        let drained = async {
            stop.await;
            tracing::info!("stopping");
            tokio::time::sleep(DRAIN).await;
        };
        let large = Semaphore::new(request::MAX_LARGE);
        let handler = Handler { api: Api { client: self.client }, large, metrics: Metrics::default() };
        tokio::select! {
            () = accept(listener, certificate, Arc::new(handler)) => {}
            () = drained => {}
        }
        Ok(())
    }
}

async fn accept(listener: TcpListener, mut certificate: Certificate, handler: Arc<Handler>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let stream = health_server::accept(&listener).await;
        let acceptor = certificate.acceptor();
        handler.metrics.serving(certificate.validity);
        connections.spawn(timeout(CONNECTION_LIFETIME, serve(stream, acceptor, handler.clone())));
    }
}

/// Serves one request and closes the connection. With keep-alive, closing an idle connection could race with the API
/// server's next request, and fail the write under review.
async fn serve(stream: TcpStream, acceptor: TlsAcceptor, handler: Arc<Handler>) {
    let _best_effort = stream.set_nodelay(true);
    let stream = match timeout(READ_TIMEOUT, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return tracing::debug!("a handshake failed: {error}"),
        Err(_) => return tracing::debug!("a handshake stalled"),
    };
    let service = service_fn(|request| async { Ok::<_, Infallible>(handler.answer(request).await) });
    let mut http = http1::Builder::new();
    http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("a connection failed: {error}");
    }
}
