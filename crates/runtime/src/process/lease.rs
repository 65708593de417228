//! Leader election on a Lease.
//!
//! No other machine's clock is trusted: a lease has expired when it has not changed for its duration by our own
//! monotonic clock. The leader gives up sooner than that, so that it has stopped before another starts.

use std::time::Duration;

use csikeeper_core::model::kind::LEASE;
use http::Method;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::client::{Api, Error};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Lease {
    api: Api,
    collection: String,
    name: String,
    identity: String,
    /// The Lease as last read or written, and since when it has been so.
    seen: Option<(Value, Instant)>,
    /// When the last successful claim was sent.
    claimed: Instant,
}

impl Lease {
    pub(crate) fn new(api: Api, namespace: &str, name: &str) -> Self {
        let mut random = [0; 8];
        let _ = SystemRandom::new().fill(&mut random);
        let host =
            ["POD_NAME", "HOSTNAME"].iter().find_map(|key| std::env::var(key).ok()).unwrap_or_else(|| name.into());
        Self {
            api,
            collection: LEASE.collection(Some(namespace)),
            name: name.to_owned(),
            identity: format!("{host}_{:016x}", u64::from_be_bytes(random)),
            seen: None,
            claimed: Instant::now(),
        }
    }

    /// Returns once this process is the leader.
    pub(crate) async fn acquire(&mut self) {
        let mut told = String::new();
        loop {
            let news = match timeout(RENEW_DEADLINE / 2, self.try_acquire()).await {
                Ok(Ok(true)) => return tracing::info!("leading as {}", self.identity),
                Ok(Ok(false)) => format!("standing by while {} leads", self.holder()),
                Ok(Err(error)) => format!("cannot take the Lease {}: {error}", self.name),
                Err(_) => format!("cannot take the Lease {}: timed out", self.name),
            };
            if news != told {
                tracing::info!("{news}");
                told = news;
            }
            sleep(RETRY).await;
        }
    }

    /// Returns once this process can no longer be sure that it is the leader.
    pub(crate) async fn hold(&mut self) {
        loop {
            let deadline = self.claimed + RENEW_DEADLINE;
            let renew = async {
                sleep(RETRY).await;
                match self.claim().await {
                    Ok(()) => Ok(true),
                    // The write may have been ours with its answer lost, or someone may have edited the Lease.
                    Err(_) => self.try_acquire().await,
                }
            };
            match timeout_at(deadline, renew).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => tracing::warn!("cannot renew the Lease {}: {error}", self.name),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over at once.
    pub(crate) async fn release(&mut self) {
        let release = async {
            self.read().await?;
            if self.holder() == self.identity {
                self.write(json!({"holderIdentity": ""})).await?;
            }
            Ok::<_, Error>(())
        };
        if !matches!(timeout(RETRY, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease {}; it will expire", self.name);
        }
    }

    async fn try_acquire(&mut self) -> Result<bool, Error> {
        self.read().await?;
        let taken = !self.holder().is_empty() && self.holder() != self.identity;
        let fresh = |(lease, since): &(Value, Instant)| {
            since.elapsed() < lease["spec"]["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs)
        };
        if taken && self.seen.as_ref().is_some_and(fresh) {
            return Ok(false);
        }
        self.claim().await.map(|()| true)
    }

    async fn read(&mut self) -> Result<(), Error> {
        let lease: Option<Value> = self.api.get_path(&format!("{}/{}", self.collection, self.name)).await?;
        match (lease, &mut self.seen) {
            (Some(lease), Some((seen, _))) if lease["spec"] == seen["spec"] => *seen = lease,
            (Some(lease), seen) => *seen = Some((lease, Instant::now())),
            // Deleting the Lease does not stop its holder, who is waited for as if it were still there.
            (None, Some((seen, _))) => *seen = json!({"spec": seen["spec"]}),
            (None, None) => {}
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), Error> {
        let (sent, now) = (Instant::now(), json!(MicroTime(Timestamp::now())));
        let old = self.seen.as_ref().map_or(&Value::Null, |(lease, _)| &lease["spec"]);
        let ours = self.holder() == self.identity;
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "acquireTime": if ours { &old["acquireTime"] } else { &now },
            "renewTime": now,
            "leaseTransitions": old["leaseTransitions"].as_i64().map_or(0, |count| count + i64::from(!ours)),
        });
        self.write(spec).await?;
        self.claimed = sent;
        Ok(())
    }

    /// Fails if the Lease has changed since it was seen.
    async fn write(&mut self, spec: Value) -> Result<(), Error> {
        let (method, path, metadata) = match self.seen.as_ref().and_then(|(lease, _)| lease.get("metadata")) {
            Some(metadata) => (Method::PUT, format!("{}/{}", self.collection, self.name), metadata.clone()),
            None => (Method::POST, self.collection.clone(), json!({"name": self.name})),
        };
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        self.seen = Some((self.api.write(method, &path, &lease).await?, Instant::now()));
        Ok(())
    }

    fn holder(&self) -> &str {
        self.seen.as_ref().and_then(|(lease, _)| lease["spec"]["holderIdentity"].as_str()).unwrap_or_default()
    }
}
