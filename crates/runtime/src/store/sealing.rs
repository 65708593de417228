//! Sealing and opening stored records with the operator's key.

use csikeeper_core::state::seal;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::hash_key;
use crate::cluster::client::Error;
use crate::cluster::connection::Connection;
use crate::cluster::watch::Reads;

/// The content, encrypted and in base64.
pub(crate) async fn seal(connection: &Connection, content: &[u8], reads: &mut Reads) -> Result<Value, Error> {
    let sealed = seal::seal(&*hash_key::load(connection, reads).await?, content);
    sealed.map(|bytes| json!(ByteString(bytes))).ok_or_else(|| Error::NoAnswer("a record cannot be encrypted".into()))
}

/// `None` if it is damaged, or its key is lost.
pub(crate) async fn open(connection: &Connection, sealed: &Value, reads: &mut Reads) -> Result<Option<Vec<u8>>, Error> {
    let key = hash_key::load(connection, reads).await?;
    Ok(ByteString::deserialize(sealed).ok().and_then(|bytes| seal::open(&key, &bytes.0)))
}
