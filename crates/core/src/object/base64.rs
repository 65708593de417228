//! Base64, as Kubernetes reads and writes it.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    json!(ByteString(bytes.as_ref().to_vec())).as_str().unwrap_or_default().to_owned()
}

/// Line breaks are skipped, as the API server skips them.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    ByteString::deserialize(Value::from(text.replace(['\r', '\n'], ""))).ok().map(|bytes| bytes.0)
}

/// `None` if it is not base64, or not of UTF-8.
pub fn decode_text(text: &str) -> Option<String> {
    String::from_utf8(decode(text)?).ok()
}
