//! Answering the queries of decisions.

use std::sync::Arc;

use csikeeper_core::model::kind::{CONTROLLER_REVISION, CRD, SECRET};
use csikeeper_core::model::node::NodeSet;
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::model::refusal::Refusal;
use csikeeper_core::model::storage::{Dependent, Known, StorageGraph, StoragePart, Volume};
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::apply::prerequisite::Established;
use csikeeper_core::reconcile::rollout::plugins;
use csikeeper_core::reconcile::{DryRun, Query, ReconcileFacts};
use csikeeper_core::state::Release;
use csikeeper_core::{Object, ObjectId};

use super::Cluster;
use super::client::{Error, Expect, Kind};
use super::watch::views::{self, CaBundles, Definition, Deleting, Foreign, Resource};
use super::watch::{Reads, Source, View, gathering};

/// The kinds whose objects name a driver that must outlive them, each with the versions that it may be served in.
const DEPENDENTS: &[(&str, &str, &[&str])] = &[
    ("storage.k8s.io", "VolumeAttachment", &["v1"]),
    ("snapshot.storage.k8s.io", "VolumeSnapshotContent", &["v1", "v1beta1"]),
    ("groupsnapshot.storage.k8s.io", "VolumeGroupSnapshotContent", &["v1", "v1beta2", "v1beta1"]),
];

impl Cluster {
    /// Puts the answer to a query into `facts`. What is read from a watch is subscribed to in `reads`.
    pub(crate) async fn gather(
        &mut self,
        query: &Query,
        facts: &mut ReconcileFacts,
        reads: &mut Reads,
    ) -> Result<(), Error> {
        match query {
            Query::Get { api_version, id } => {
                facts.objects.insert(id.clone(), self.get_in_any_version(api_version, id).await?);
            }
            Query::List { kind, namespace, labels } => {
                let found = self.connection.api.list_in(kind, namespace.as_deref(), labels).await?;
                facts.lists.insert((kind, labels.clone()), found);
            }
            Query::DryRun(dry_run, body) => facts.dry_runs.push((dry_run.clone(), self.dry_run(dry_run, body).await?)),
            Query::TemplateHash { daemon_set, uid, template, selector } => {
                let hash = self.template_hash(daemon_set, uid, *template, selector).await?;
                facts.template_hashes.insert(daemon_set.clone(), hash);
            }
            Query::Watched { api_version, id } => {
                let live = self.by_name::<Resource>(api_version, id, reads).await?;
                facts.watched.insert(id.clone(), live.and_then(|live| live.object()));
            }
            Query::Managed { api_version, id } => {
                let live = match self.connection.kind(api_version, &id.kind).await? {
                    Some(kind) => reads.get(&views::children(&kind), id).await?,
                    None => None,
                };
                facts.managed.insert(id.clone(), live);
            }
            Query::WatchOwnership { api_version, id } => {
                if self.by_name::<Foreign>(api_version, id, reads).await?.is_none() {
                    reads.expire();
                }
                facts.watched_ownerships.insert(id.clone());
            }
            Query::WatchDefinition { id, resource_version } => {
                if reads
                    .get::<Definition>(&views::definitions(), id)
                    .await?
                    .is_none_or(|it| it.version != *resource_version)
                {
                    reads.expire();
                }
                facts.watched_definitions.insert(id.clone());
            }
            Query::Controlled { api_version, kind } => {
                let found = match self.connection.kind(api_version, kind).await? {
                    Some(kind) => self.reads().values(&Source::all((*kind).clone())).await?,
                    None => Vec::new(),
                };
                facts.controlled.insert((api_version, kind), found);
            }
            Query::Instances(kind) => {
                let found = reads.all::<Foreign>(&Source::all(kind.clone())).await?;
                facts.has_instances.insert(kind.clone(), !found.is_empty());
            }
            Query::Established(id) => {
                let found = reads.get::<Established>(&Source::one(CRD, id), id).await?;
                facts.established.insert(id.clone(), found.is_some_and(|established| established.0));
            }
            Query::OwnDefinitionDeleted => {
                facts.own_definition_deleted =
                    Some(self.own_definition::<Deleting>(reads).await?.is_some_and(|it| it.0));
            }
            Query::OwnerExists(owner) => {
                facts.owners.insert(owner.to_string(), self.may_exist(owner, reads).await?);
            }
            Query::HelmRecords(release) => {
                facts.helm_records.insert(release.clone(), has_records(release, reads).await?);
            }
            Query::Nodes => facts.nodes = Some(Arc::new(nodes(reads).await?)),
            Query::Pods(workload) => {
                let (source, topic) =
                    (views::pods(workload.namespace.as_deref()), format!("{}/{}", workload.kind, workload.name));
                facts.pods.insert(workload.clone(), reads.topic(&source, &topic).await?);
            }
            Query::Warnings { workload, subjects } => {
                let (source, mut found) = (views::warnings(workload.namespace.as_deref()), Vec::new());
                for uid in subjects {
                    found.extend(reads.topic(&source, uid).await?);
                }
                facts.warnings.insert(workload.clone(), found);
            }
            Query::Storage(part) => self.read_storage(part, &mut facts.storage, reads).await?,
            Query::Content(id) => drop(facts.contents.insert(id.clone(), reads.get(&views::content(id), id).await?)),
            Query::TlsSecret(id) => {
                facts.tls_secrets.insert(id.clone(), reads.get(&views::content(id), id).await?);
            }
            Query::CaBundles { api_version, id } => {
                let live = self.by_name::<CaBundles>(api_version, id, reads).await?;
                facts.ca_bundles.insert(id.clone(), live.map(|bundles| bundles.0.clone()).unwrap_or_default());
            }
        }
        Ok(())
    }

    /// The kind of an object that is to be written.
    pub(super) async fn required_kind(&self, api_version: &str, name: &str) -> Result<Arc<Kind>, Error> {
        self.connection.kind(api_version, name).await?.ok_or_else(|| Error::Refused(Refusal::not_served()))
    }

    async fn get_in_any_version(&self, api_version: &str, id: &ObjectId) -> Result<Option<Object>, Error> {
        let api = &self.connection.api;
        match self.connection.discovery.any_version(api, api_version, &id.kind).await? {
            Some(kind) => api.get(&kind, id).await,
            None => Ok(None),
        }
    }

    async fn dry_run(&self, dry_run: &DryRun, body: &Object) -> Result<Option<Object>, Error> {
        let (api, kind) = (&self.connection.api, self.required_kind(body.api_version(), body.kind()).await?);
        match dry_run {
            DryRun::Create => api.dry_run_create(&kind, body).await.map(|()| None),
            DryRun::Update(uid) => api.dry_run(&kind, body, Expect::Uid(uid)).await.map(Some),
            DryRun::Replacement => api.dry_run_replacement(&kind, body).await.map(|()| None),
        }
    }

    /// It is asked for once a template. A cache could be behind the DaemonSet, and make current pods look outdated.
    async fn template_hash(
        &mut self,
        id: &ObjectId,
        uid: &str,
        template: Digest,
        selector: &str,
    ) -> Result<Option<String>, Error> {
        if let Some((_, hash)) = self.template_hashes.get(uid).filter(|(known, _)| *known == template) {
            return Ok(Some(hash.clone()));
        }
        let revisions = self.connection.api.list_in(&CONTROLLER_REVISION, id.namespace.as_deref(), selector).await?;
        let hash = plugins::template_hash(&revisions, uid);
        self.template_hashes.extend(hash.clone().map(|hash| (uid.to_owned(), (template, hash))));
        Ok(hash)
    }

    /// One object, from a watch of its own.
    async fn by_name<V: View>(
        &self,
        api_version: &str,
        id: &ObjectId,
        reads: &mut Reads,
    ) -> Result<Option<Arc<V>>, Error> {
        match self.connection.kind(api_version, &id.kind).await? {
            Some(kind) => reads.get(&Source::one((*kind).clone(), id), id).await,
            None => Ok(None),
        }
    }

    /// Whether a resource exists, as far as that is known: one of another kind is taken to.
    async fn may_exist(&self, owner: &Owner, reads: &mut Reads) -> Result<bool, Error> {
        let id = self.kind.id(None, &owner.name);
        Ok(owner.kind != self.kind.name
            || reads.get::<Foreign>(&Source::one(self.kind.clone(), &id), &id).await?.is_some())
    }

    async fn read_storage(
        &mut self,
        part: &StoragePart,
        graph: &mut StorageGraph,
        reads: &mut Reads,
    ) -> Result<(), Error> {
        match part {
            StoragePart::Volumes { driver } => {
                graph.volumes.insert(driver.clone(), known(reads.topic(&views::volumes(), driver).await)?);
            }
            StoragePart::BoundVolumes { class } => {
                let mut volumes = reads.values::<Volume>(&views::volumes()).await;
                if let Ok(volumes) = &mut volumes {
                    volumes.retain(|volume| volume.bound_class.as_ref() == Some(class));
                }
                graph.bound_volumes.insert(class.clone(), known(volumes)?);
            }
            StoragePart::Dependents { driver } => {
                graph.dependents.insert(driver.clone(), known(self.dependents(driver, reads).await)?);
            }
            StoragePart::Consumers => graph.consumers = known(reads.values(&views::pods(None)).await)?,
        }
        Ok(())
    }

    async fn dependents(&mut self, driver: &str, reads: &mut Reads) -> Result<Vec<Arc<Dependent>>, Error> {
        let mut dependents = Vec::new();
        for (group, name, versions) in DEPENDENTS {
            for version in *versions {
                if let Some(kind) = self.served(&format!("{group}/{version}"), name).await? {
                    dependents
                        .extend(self.unless_lost(&kind, reads.topic(&Source::all((*kind).clone()), driver).await)?);
                    break;
                }
            }
        }
        Ok(dependents)
    }
}

fn known<T>(read: Result<Vec<Arc<T>>, Error>) -> Result<Known<T>, Error> {
    match read {
        Ok(items) => Ok(Known::Read(items)),
        Err(Error::Refused(refusal)) => Ok(Known::Unreadable(refusal)),
        Err(error) => Err(error),
    }
}

async fn nodes(reads: &mut Reads) -> Result<NodeSet, Error> {
    let nodes = reads.all(&views::nodes()).await?;
    reads.gather(gathering(nodes.len()));
    let registrations = reads.all(&views::registrations()).await?;
    Ok(NodeSet { nodes: nodes.into_iter().collect(), registrations: registrations.into_iter().collect() })
}

/// Only metadata is received, because a release's Secret holds the chart's values.
async fn has_records(release: &Release, reads: &mut Reads) -> Result<bool, Error> {
    let secrets = Source::within(SECRET, Some(&release.namespace));
    Ok(!reads.all::<Foreign>(&Source { labels: Some(release.selector().into()), ..secrets }).await?.is_empty())
}
