//! Reads what the checks of `plan` and `doctor` need. It sends nothing but GET requests.

#![allow(missing_docs)]

mod bundle;

use csikeeper_core::inspect::doctor::ClusterFacts;
use csikeeper_core::inspect::doctor::kinds;
pub use csikeeper_core::inspect::doctor::{Check, Finding, ProposedChange, Report, Severity};
use csikeeper_core::model::kind::{self, Kind};
use csikeeper_core::object::keys::MANAGER;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::{Object, ObjectId};
use futures::{StreamExt, stream};

pub use self::bundle::Archive;
use crate::cluster::client::{self, Api, Query};
use crate::cluster::time::clock;

/// How many requests for single objects or logs are in flight at once.
const CONCURRENCY: usize = 8;

/// Why the cluster could not be examined. A forbidden request is reported as a finding instead.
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
    reader: FactReader,
}

struct FactReader {
    api: Api,
    facts: ClusterFacts,
}

/// What would be wrong after each change, worst first. The cluster is read once for all of them.
pub async fn check_changes(api: Api, changes: &[ProposedChange]) -> Result<Vec<Vec<Finding>>, Error> {
    if changes.iter().all(|change| change.wanted.is_empty()) {
        return Ok(vec![Vec::new(); changes.len()]);
    }
    let mut reader = FactReader::start(api).await?;
    reader.list_all(&[kind::NODE, kind::STORAGE_CLASS, kind::VOLUME_SNAPSHOT_CLASS]).await?;
    reader.list_all(kinds::WORKLOAD_KINDS).await?;
    reader.list_all(kinds::RBAC_KINDS).await?;
    let mut findings = vec![Vec::new(); changes.len()];
    for (change, found) in changes.iter().zip(&mut findings).filter(|(change, _)| !change.wanted.is_empty()) {
        let mut own = FactReader { api: reader.api.clone(), facts: reader.facts.clone() };
        own.get_all(change.needs()).await?;
        *found = change.check(own.facts);
    }
    Ok(findings)
}

/// What is wrong now. `stuck_after` is how many seconds attaching or detaching may take.
pub async fn examine(api: Api, stuck_after: u32) -> Result<Examination, Error> {
    let mut reader = FactReader::start(api).await?;
    if let Ok(list) = reader.api.resources(kinds::OWN_API).await {
        reader.facts.add_served(&list.unwrap_or_default());
    }
    reader.list_all(kinds::OWN_KINDS).await?;
    reader
        .list_all(&[
            kind::NODE,
            kind::CSI_DRIVER,
            kind::STORAGE_CLASS,
            kind::VOLUME_SNAPSHOT_CLASS,
            kind::PERSISTENT_VOLUME,
        ])
        .await?;
    // Read the clock before the CSINodes, so that a pod which registers after that list counts as still starting.
    let clock = clock();
    reader.list_all(&[kind::CSI_NODE]).await?;
    reader.list_all(kinds::WORKLOAD_KINDS).await?;
    reader
        .list_all(&[
            kind::POD,
            kind::VOLUME_ATTACHMENT,
            kind::VALIDATING_WEBHOOK_CONFIGURATION,
            kind::MUTATING_WEBHOOK_CONFIGURATION,
        ])
        .await?;
    reader.list_all(kinds::RBAC_KINDS).await?;
    reader.list(&kind::EVENT, Query::fields("type=Warning")).await?;
    for name in [kinds::SNAPSHOT_LEASE, MANAGER] {
        reader.list(&kind::LEASE, Query::fields(&format!("metadata.name={name}"))).await?;
    }
    reader.list(&kind::SECRET, Query::labels(OWNER_KEY)).await?;
    let namespaces: Vec<String> = reader.facts.driver_namespaces().into_iter().map(Into::into).collect();
    for namespace in &namespaces {
        reader.list(&kind::SECRET, Query::fields("type=kubernetes.io/tls").within(Some(namespace))).await?;
    }
    reader.get_all(Report::needs(&reader.facts)).await?;
    Ok(Examination { report: Report::of(&reader.facts, &clock, stuck_after.into()), reader })
}

impl FactReader {
    async fn start(api: Api) -> Result<Self, Error> {
        let mut reader = Self { api, facts: ClusterFacts::default() };
        for version in kinds::SNAPSHOT_APIS {
            match reader.api.resources(version).await {
                Ok(list) => reader.facts.add_served(&list.unwrap_or_default()),
                Err(error) => reader.facts.add_unreadable(&kind::VOLUME_SNAPSHOT_CLASS, &refusal(error)?),
            }
        }
        Ok(reader)
    }

    async fn list_all(&mut self, kinds: &[Kind]) -> Result<(), Error> {
        for kind in kinds {
            self.list(kind, Query::default()).await?;
        }
        Ok(())
    }

    async fn list(&mut self, kind: &Kind, query: Query<'_>) -> Result<(), Error> {
        if !self.facts.may_serve(kind) {
            return Ok(());
        }
        if let Err(error) = list_if_served(&self.api, kind, query.lean(), |object| self.facts.add(object)).await {
            self.facts.add_unreadable(kind, &refusal(error)?);
        }
        Ok(())
    }

    async fn get_all(&mut self, ids: Vec<ObjectId>) -> Result<(), Error> {
        let api = &self.api;
        let known = ids.into_iter().filter_map(|id| Some((kinds::NAMED.iter().find(|kind| kind.is_of(&id))?, id)));
        let requests = known.map(|(kind, id)| async move { (kind, get_referenced(api, kind, &id).await, id) });
        let mut answers = stream::iter(requests).buffered(CONCURRENCY);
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

/// Reads an object that another refers to. The reference may hold any text, and a name that cannot be part of a URL
/// path belongs to no object.
async fn get_referenced(api: &Api, kind: &Kind, id: &ObjectId) -> Result<Option<Object>, client::Error> {
    if id.name.contains(['/', '%']) || id.name.trim_matches('.').is_empty() {
        return Ok(None);
    }
    api.get(kind, id).await
}

/// Visits the selected objects. A kind that is not served has none.
async fn list_if_served(
    api: &Api,
    kind: &Kind,
    query: Query<'_>,
    visit: impl FnMut(Object),
) -> Result<(), client::Error> {
    match api.for_each(kind, query, visit).await {
        Err(error) if error.code() == Some(404) => Ok(()),
        result => result,
    }
}

/// The server's message, if it has refused this request but may answer others. Any other failure ends the examination.
fn refusal(error: client::Error) -> Result<String, Error> {
    match error {
        client::Error::Refused(refusal) if refusal.code != 401 => Ok(refusal.message),
        client::Error::Stale { cause, .. } => refusal(*cause),
        error => Err(fatal(error)),
    }
}

pub(super) fn fatal(error: client::Error) -> Error {
    match error {
        client::Error::Refused(refusal) => Error::Unauthorized(refusal.message),
        client::Error::Stale { cause, .. } => fatal(*cause),
        client::Error::NoAnswer(cause) | client::Error::TimedOut(cause) | client::Error::Malformed(cause) => {
            Error::Unreachable(cause)
        }
    }
}
