//! Passing requests on: plain HTTP from the client, TLS to the API server.

use std::future::pending;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail};
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::{Ending, Fault, Request, Shared};

/// An error in it, or in its place, closes the client's connection.
type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>>>>;
type Chunks = BoxStream<'static, Result<Bytes>>;

const WAITING_CHUNKS: usize = 1000;

#[derive(Clone)]
pub(super) struct Relay {
    shared: Arc<Shared>,
    server: String,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Relay {
    pub(super) fn new(shared: Arc<Shared>, server: String, authority: &[u8]) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority)?)?;
        #[expect(deprecated, reason = "ring has no post-quantum algorithms, but is the provider that kube links")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(roots).with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1();
        Ok(Self { shared, server, client: Client::builder(TokioExecutor::new()).build(connector.wrap_connector(tcp)) })
    }

    pub(super) async fn serve(self, listener: TcpListener) {
        while let Ok((connection, _)) = listener.accept().await {
            let _ = connection.set_nodelay(true);
            let relay = self.clone();
            let service = service_fn(move |request| relay.clone().answer(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
        }
    }

    async fn answer(self, incoming: hyper::Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = incoming.into_parts();
        let body = body.collect().await?.to_bytes();
        let (path, query) = (head.uri.path().to_owned(), head.uri.query().unwrap_or_default().to_owned());
        head.uri = format!("{}{path}?{query}", self.server).parse()?;
        head.headers.remove(HOST);
        let request = Request { method: head.method.to_string(), path, query };
        let is_watch = request.is_watch();

        self.shared.resumed().await;
        let (place, fault) = self.shared.begin(request.clone());
        match fault {
            Some(Fault::Refuse(code)) => return refusal(code),
            Some(Fault::Disconnect) => bail!("disconnected"),
            Some(Fault::Hang) => pending().await,
            _ => {}
        }
        let response = self.client.request(hyper::Request::from_parts(head, Full::new(body))).await?;
        self.shared.answered(place, response.status().as_u16());
        self.shared.resumed().await;
        match fault {
            Some(Fault::LoseReply) => bail!("the reply is lost"),
            Some(Fault::FailAfter(code)) => return refusal(code),
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }

        let is_watch = is_watch && response.status() == StatusCode::OK;
        Ok(response.map(|body| {
            let chunks = body.into_data_stream().map_err(Error::from).boxed();
            let chunks = if is_watch { self.until_ended(self.lagging(chunks, request)) } else { chunks };
            StreamBody::new(chunks.map_ok(Frame::data).boxed())
        }))
    }

    fn lagging(&self, chunks: Chunks, watch: Request) -> Chunks {
        let shared = self.shared.clone();
        let delayed = chunks.map(move |chunk| {
            let lag = shared.state().lag.as_ref().map(|lag| lag(&watch));
            let timer = lag.map(tokio::time::sleep);
            async move {
                OptionFuture::from(timer).await;
                chunk
            }
        });
        // The timers run side by side, so the lag does not add up.
        delayed.buffered(WAITING_CHUNKS).boxed()
    }

    fn until_ended(&self, chunks: Chunks) -> Chunks {
        let (end, ending) = oneshot::channel();
        self.shared.state().watches.push(end);
        let next = |state: Option<(Chunks, oneshot::Receiver<Ending>, bool)>| async {
            let (mut chunks, mut ending, between_events) = state?;
            tokio::select! {
                ending = &mut ending, if between_events => Some(match ending {
                    Ok(Ending::Expire) => (Ok(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()), None),
                    _ => (Err(anyhow!("the watch is dropped")), None),
                }),
                chunk = chunks.next() => chunk.map(|chunk| {
                    let between_events = chunk.as_ref().is_ok_and(|chunk| chunk.ends_with(b"\n"));
                    (chunk, Some((chunks, ending, between_events)))
                }),
            }
        };
        stream::unfold(Some((chunks, ending, true)), next).boxed()
    }
}

fn refusal(code: u16) -> Result<Response<Body>> {
    let body = stream::iter([Ok(Frame::data(status(code).to_string().into()))]).boxed();
    Ok(Response::builder().status(code).header(CONTENT_TYPE, "application/json").body(StreamBody::new(body))?)
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        504 => "Timeout",
        _ => "InternalError",
    };
    let message = format!("{reason}, injected by the test's proxy");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}
