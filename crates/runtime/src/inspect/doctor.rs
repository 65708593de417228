//! Reads what the checks of `plan` and `doctor` need. It sends nothing but GET requests.

#![allow(missing_docs)]

mod bundle;
mod reader;

use csikeeper_core::ObjectId;
use csikeeper_core::inspect::doctor::ClusterFacts;
use csikeeper_core::inspect::doctor::kinds::{self, Kind};
pub use csikeeper_core::inspect::doctor::{Check, Finding, ProposedChange, Report, Severity};
use csikeeper_core::object::keys::OWNER_KEY;
use futures::{StreamExt, stream};

pub use self::bundle::Archive;
use self::reader::{AT_ONCE, Query, Reader};
use crate::cluster::client;
use crate::cluster::time::clock;

/// Why nothing could be said. What is merely forbidden is a finding instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the cluster is unreachable: {0}")]
    Unreachable(String),
    #[error("the cluster does not accept these credentials: {0}; log in again, or pass another --kubeconfig")]
    Unauthorized(String),
    #[error("cannot write the bundle")]
    Write(#[from] std::io::Error),
}

/// A cluster that has been examined.
pub struct Examination {
    pub report: Report,
    fact_reader: FactReader,
}

struct FactReader {
    reader: Reader,
    facts: ClusterFacts,
}

/// What would be wrong after the change, worst first.
pub async fn check_change(client: kube::Client, change: &ProposedChange) -> Result<Vec<Finding>, Error> {
    let mut fact_reader = FactReader::start(client).await?;
    fact_reader.list_all(&[kinds::NODE, kinds::CLASS, kinds::SNAPSHOT_CLASS]).await?;
    fact_reader.list_all(&kinds::WORKLOAD_KINDS).await?;
    fact_reader.list_all(&kinds::RBAC_KINDS).await?;
    fact_reader.get_all(change.needs()).await?;
    Ok(change.check(fact_reader.facts))
}

/// What is wrong now. `stuck_after` is how many seconds attaching or detaching may take.
pub async fn examine(client: kube::Client, stuck_after: u32) -> Result<Examination, Error> {
    let mut fact_reader = FactReader::start(client).await?;
    if let Ok(list) = fact_reader.reader.resources(kinds::OWN_API).await {
        fact_reader.facts.add_served(&list);
    }
    fact_reader.list_all(&kinds::OWN_KINDS).await?;
    fact_reader.list_all(&[kinds::NODE, kinds::DRIVER, kinds::CLASS, kinds::SNAPSHOT_CLASS, kinds::VOLUME]).await?;
    // Taken now, so that a pod which registers after its CSINode has been read counts as still starting.
    let clock = clock();
    fact_reader.list_all(&[kinds::CSI_NODE]).await?;
    fact_reader.list_all(&kinds::WORKLOAD_KINDS).await?;
    fact_reader.list_all(&[kinds::POD, kinds::ATTACHMENT, kinds::VALIDATING, kinds::MUTATING]).await?;
    fact_reader.list_all(&kinds::RBAC_KINDS).await?;
    fact_reader.list(kinds::EVENT, Query::fields("type=Warning")).await?;
    fact_reader.list(kinds::LEASE, Query::fields("metadata.name=snapshot-controller-leader")).await?;
    fact_reader.list(kinds::SECRET, Query::labels(OWNER_KEY)).await?;
    let namespaces: Vec<String> = fact_reader.facts.driver_namespaces().into_iter().map(Into::into).collect();
    for namespace in &namespaces {
        fact_reader.list(kinds::SECRET, Query::fields("type=kubernetes.io/tls").within(Some(namespace))).await?;
    }
    fact_reader.get_all(Report::needs(&fact_reader.facts)).await?;
    Ok(Examination { report: Report::of(&fact_reader.facts, &clock, stuck_after.into()), fact_reader })
}

impl FactReader {
    async fn start(client: kube::Client) -> Result<Self, Error> {
        let mut fact_reader = Self { reader: Reader::new(client), facts: ClusterFacts::default() };
        for version in kinds::SNAPSHOT_APIS {
            match fact_reader.reader.resources(version).await {
                Ok(list) => fact_reader.facts.add_served(&list),
                Err(error) => fact_reader.facts.add_unreadable(kinds::SNAPSHOT_CLASS, &refusal(error)?),
            }
        }
        Ok(fact_reader)
    }

    async fn list_all(&mut self, kinds: &[Kind]) -> Result<(), Error> {
        for kind in kinds {
            self.list(*kind, Query::default()).await?;
        }
        Ok(())
    }

    async fn list(&mut self, kind: Kind, query: Query<'_>) -> Result<(), Error> {
        if !self.facts.may_serve(kind) {
            return Ok(());
        }
        if let Err(error) = self.reader.list(kind, query, |object| self.facts.add(object)).await {
            self.facts.add_unreadable(kind, &refusal(error)?);
        }
        Ok(())
    }

    async fn get_all(&mut self, ids: Vec<ObjectId>) -> Result<(), Error> {
        let reader = &self.reader;
        let known = ids.into_iter().filter_map(|id| Some((kinds::NAMED.into_iter().find(|kind| kind.is_of(&id))?, id)));
        let requests = known.map(|(kind, id)| async move { (kind, reader.get(kind, &id).await, id) });
        let mut answers = stream::iter(requests).buffered(AT_ONCE);
        while let Some((kind, answer, id)) = answers.next().await {
            match answer {
                Ok(Some(object)) => self.facts.add(object),
                Ok(None) => self.facts.add_absent(id),
                Err(error) => self.facts.add_unreadable(kind, &refusal(error)?),
            }
        }
        Ok(())
    }
}

/// The server's words, if it has refused one request and may answer others.
fn refusal(error: client::Error) -> Result<String, Error> {
    match error {
        client::Error::Refused(refusal) if refusal.code == 401 => Err(Error::Unauthorized(refusal.message)),
        client::Error::Refused(refusal) => Ok(refusal.message),
        client::Error::NoAnswer(cause) => Err(Error::Unreachable(cause)),
    }
}
