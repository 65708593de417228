//! The API client of the operator and of every command. It works on JSON objects of any kind, and each request but a
//! watch has a timeout.

mod error;
mod lean;
mod read;
mod write;

use std::time::Duration;

pub(crate) use csikeeper_core::model::kind::{Kind, group_path, version_path};
use http::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::error::Error;
pub(crate) use self::error::Failure;
pub(crate) use self::lean::Lean;
pub(crate) use self::read::with_type;
pub use self::read::{List, Query};
pub(crate) use self::write::Expect;
pub use self::write::Propagation;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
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
        let text = Box::pin(self.send_text(method, path, content_type, body)).await?;
        // The parser's own message is left out, because it can quote a value of a Secret.
        serde_json::from_str(&text).map_err(|error| Error::Malformed(format!("{path}: {:?} error", error.classify())))
    }

    async fn send_text(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<String, Error> {
        let request =
            http::Request::builder().method(method).uri(path).header(http::header::CONTENT_TYPE, content_type);
        let request = request.body(body).map_err(|error| Error::NoAnswer(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await {
            Ok(result) => Ok(result?),
            Err(_) => Err(Error::TimedOut(format!("{path} timed out"))),
        }
    }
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
