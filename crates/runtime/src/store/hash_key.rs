//! The key of the content hashes. More people can read a workload than its Secrets, and a plain hash would let them
//! test guesses at a password.

use std::sync::Arc;

use csikeeper_core::object::Digest;
use csikeeper_core::object::keys::FORMAT;
use csikeeper_core::reconcile::apply::content::Content;
use csikeeper_core::{Object, ObjectId};
use k8s_openapi::ByteString;
use ring::hmac;
use ring::rand::SystemRandom;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::client::{Error, Expect};
use crate::cluster::watch::{Reads, View, views};
use crate::process::operator::Shared;

const LENGTH: usize = 32;

#[derive(PartialEq)]
pub(crate) struct HashKey([u8; LENGTH]);

impl HashKey {
    /// The key from its Secret in the operator's namespace. If that is lost or damaged, there is a new one.
    pub(crate) async fn load(shared: &Shared, reads: &mut Reads) -> Result<Arc<Self>, Error> {
        let id = ObjectId::new("", "Secret", Some(&shared.namespace), &format!("{}-hash-key", shared.name));
        let source = views::content(&id);
        if let Some(key) = reads.get(&source, &id).await? {
            return Ok(key);
        }
        let live = shared.api.get(&source.kind, &id).await?;
        if let Some(key) = live.as_ref().and_then(|live| Self::of(live.json())) {
            return Ok(Arc::new(key));
        }

        let random =
            ring::rand::generate(&SystemRandom::new()).map_err(|_| Error::NoAnswer("no random numbers".into()))?;
        let key = Self(random.expose());
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": id.name, "namespace": id.namespace},
            "data": {"format": ByteString(FORMAT.to_string().into()), "key": ByteString(key.0.into())},
        });
        let secret = Object::try_from(secret)?;
        let version = live.as_ref().and_then(|live| live.text("/metadata/resourceVersion"));
        let written = shared.api.apply(&source.kind, &secret, version.map_or(Expect::Absent, Expect::Version)).await?;
        shared.watches.offer::<Self>(&source, &written);
        Ok(Arc::new(key))
    }

    /// Tells keys apart, and reveals nothing of this one.
    pub(crate) fn id(&self) -> String {
        self.sign(&[b"id"], 8)
    }

    /// The object's identity goes in too, so that two Secrets cannot be seen to hold the same password.
    pub(crate) fn hash(&self, id: &ObjectId, content: &Content) -> String {
        self.sign(&[content.digest.bytes(), id.to_string().as_bytes()], 16)
    }

    fn sign(&self, parts: &[&[u8]], digits: usize) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), &parts.concat());
        Digest::of(&tag.as_ref()).short(digits)
    }
}

impl View for HashKey {
    fn of(secret: &Value) -> Option<Self> {
        ByteString::deserialize(&secret["data"]["key"]).ok()?.0.try_into().ok().map(Self)
    }
}
