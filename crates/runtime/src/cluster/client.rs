//! The API client of the operator and of every command. It works on JSON objects of any kind, and each request but a
//! watch has a timeout.

mod error;
mod lean;
mod read;
mod write;

use std::time::Duration;

pub(crate) use csikeeper_core::model::kind::{Kind, group_path, version_path};
use csikeeper_core::model::refusal::Refusal;
use http::Method;
use http::header::RETRY_AFTER;
use hyper::body::Bytes;
use kube::client::Body;
use kube::core::Status;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

pub use self::error::Error;
pub(crate) use self::error::Failure;
pub(crate) use self::lean::Lean;
pub use self::read::{List, Query};
pub(crate) use self::read::{Page, with_type};
pub(crate) use self::write::Expect;
pub use self::write::Propagation;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
/// For how long a request that the server has turned away for now is sent again.
const RETRY_FOR: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";

/// Sends requests to one API server.
#[derive(Clone)]
pub struct Api {
    /// The connection, with its credentials.
    pub client: kube::Client,
}

impl Api {
    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let request =
            http::Request::builder().method(method).uri(path).header(http::header::CONTENT_TYPE, content_type);
        self.send_request(request.body(body).map_err(|error| Error::NoAnswer(error.to_string()))?).await
    }

    pub(crate) async fn send_request<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T, Error> {
        let uri = request.uri().clone();
        let answer = tokio::time::timeout(TIMEOUT, Box::pin(self.exchange(request))).await;
        let body = match answer.map_err(|_| Error::TimedOut(format!("{uri} timed out")))? {
            Err(kube::Error::Api(status)) if is_of_a_secret(uri.path()) => Err(Refusal::of_secret(&status).into()),
            answer => answer.map_err(Error::from),
        }?;
        // The parser's own message is left out, because it can quote a value of a Secret.
        serde_json::from_slice(&body).map_err(|error| Error::Malformed(format!("{uri}: {:?} error", error.classify())))
    }

    /// As kubectl does, it sends a request again only if the server says when to. The last answer is the result.
    pub(super) async fn exchange(&self, request: http::Request<Vec<u8>>) -> Result<Bytes, kube::Error> {
        let give_up = Instant::now() + RETRY_FOR;
        loop {
            let (head, body) = self.client.send(request.clone().map(Body::from)).await?.into_parts();
            let body = body.collect_bytes().await?;
            if !(head.status.is_client_error() || head.status.is_server_error()) {
                return Ok(body);
            }
            let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u8>().ok());
            let again = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.max(1).into()));
            if let Some(again) = again.filter(|again| *again < give_up && matches!(head.status.as_u16(), 429 | 503)) {
                tokio::time::sleep_until(again).await;
                continue;
            }
            // A proxy, or the server's flow control, answers in plain text.
            let status = serde_json::from_slice::<Status>(&body).ok().filter(|status| !status.message.is_empty());
            let status = status.unwrap_or_else(|| Status::failure(String::from_utf8_lossy(&body).trim(), ""));
            return Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()));
        }
    }
}

fn is_of_a_secret(path: &str) -> bool {
    path.strip_prefix("/api/v1/namespaces/").is_some_and(|rest| rest.split('/').nth(1) == Some("secrets"))
}

/// Serializes a request body. The server reads an apply body as YAML, which refuses or rewrites some characters that
/// JSON allows unescaped, so those are escaped.
pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let text = serde_json::to_string(value).unwrap_or_default();
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if (text.is_ascii() && !text.contains('\u{7f}')) || !text.contains(special) {
        return text.into_bytes();
    }
    let escape = |c: char| if special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into_bytes()
}
