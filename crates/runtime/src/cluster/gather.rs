//! Answering the queries of decisions.

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::model::event::MountFailure;
use csikeeper_core::model::event::WarningView;
use csikeeper_core::model::eviction::ConsumerPod;
use csikeeper_core::model::kind::{
    CONTROLLER_REVISION, CRD, DAEMON_SET, DEPLOYMENT, POD, POD_DISRUPTION_BUDGET, SECRET, STATEFUL_SET,
};
use csikeeper_core::model::live_workload::WorkloadView;
use csikeeper_core::model::managed::{ControlledObject, ManagedObject};
use csikeeper_core::model::node::NodeSet;
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::model::pod::PodView;
use csikeeper_core::model::refusal::Refusal;
use csikeeper_core::model::running::Programs;
use csikeeper_core::model::storage::Consumer;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::apply::prerequisite::Established;
use csikeeper_core::reconcile::rollout::plugins;
use csikeeper_core::reconcile::{DryRun, Query, ReconcileFacts};
use csikeeper_core::state::Release;
use csikeeper_core::{Object, ObjectId};
use serde_json::Value;

use super::Cluster;
use super::client::{self, Error, Expect, Kind};
use super::watch::views::{self, CaBundles, Definition, Deleting, Foreign, Resource};
use super::watch::{Reads, Source, View};

const LOG_TIMEOUT: Duration = Duration::from_secs(3);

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
                facts.lists.insert((kind, labels.clone()), self.list(kind, namespace.as_deref(), labels).await?);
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
                facts.managed.insert(id.clone(), self.managed(api_version, id, reads).await?);
            }
            Query::WatchOwnership { api_version, id } => {
                if self.by_name::<Foreign>(api_version, id, reads).await?.is_none() {
                    reads.expire();
                }
                facts.watched_ownerships.insert(id.clone());
            }
            Query::WatchDefinition { id, resource_version } => {
                let live = reads.get::<Definition>(&views::definitions(), id).await?;
                if live.is_none_or(|it| it.version != *resource_version) {
                    reads.expire();
                }
                facts.watched_definitions.insert(id.clone());
            }
            Query::Controlled { api_version, kind } => {
                facts.controlled.insert((api_version, kind), self.controlled(api_version, kind).await?);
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
                facts.owners.insert(owner.clone(), self.may_exist(owner, reads).await?);
            }
            Query::HelmRecords(release) => {
                facts.helm_records.insert(release.clone(), has_records(release, reads).await?);
            }
            Query::Nodes => facts.nodes = Some(Arc::new(nodes(reads).await?)),
            Query::Pods(workload) => drop(facts.pods.insert(workload.clone(), pods(workload, reads).await?)),
            Query::Workloads(namespace) => {
                facts.workloads.insert(namespace.clone(), workloads(namespace, reads).await?);
            }
            Query::Bindings(within) => {
                facts.bindings.insert(within.clone(), reads.values(&views::bindings(within.as_deref())).await?);
            }
            Query::SnapshotControllers => facts.snapshot_controllers = Some(snapshot_controllers(reads).await?),
            Query::Warnings { workload, subjects } => {
                facts.warnings.insert(workload.clone(), warnings(workload, subjects, reads).await?);
            }
            Query::ConsumersOn(nodes) => {
                facts
                    .consumers
                    .insert(nodes.clone(), self.pods_on(nodes, |pod| Consumer::of(pod).map(Arc::new)).await?);
            }
            Query::WatchedConsumersOn(nodes) => {
                facts.consumers.insert(nodes.clone(), watched_consumers_on(nodes, reads).await?);
            }
            Query::ConsumerPodsOn(nodes) => {
                facts.consumer_pods.insert(nodes.clone(), self.pods_on(nodes, ConsumerPod::of).await?);
            }
            Query::Budgets => facts.budgets = Some(reads.values(&Source::all(POD_DISRUPTION_BUDGET)).await?),
            Query::MountChecks { namespace, owner } => {
                facts.mount_checks = Some(reads.topic(&views::mount_checks(namespace), owner).await?);
            }
            Query::MountFailures => facts.mount_failures = Some(mount_failures(reads).await?),
            Query::Log { pod, container, previous } => {
                facts.logs.insert(pod.clone(), self.log(pod, container, *previous).await);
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

    async fn managed(
        &self,
        api_version: &str,
        id: &ObjectId,
        reads: &mut Reads,
    ) -> Result<Option<Arc<ManagedObject>>, Error> {
        match self.connection.kind(api_version, &id.kind).await? {
            Some(kind) => reads.get(&views::children(&kind), id).await,
            None => Ok(None),
        }
    }

    async fn controlled(&self, api_version: &str, kind: &str) -> Result<Vec<Arc<ControlledObject>>, Error> {
        match self.connection.kind(api_version, kind).await? {
            Some(kind) => self.reads().values(&Source::all((*kind).clone())).await,
            None => Ok(Vec::new()),
        }
    }

    /// A node that does not answer must not hold up the rollback that its log is read for.
    async fn log(&self, pod: &ObjectId, container: &str, previous: bool) -> String {
        let log = tokio::time::timeout(LOG_TIMEOUT, self.connection.api.log(pod, container, previous)).await;
        log.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// The objects come without `managedFields`, and pods without `status`, since a node plugin has one on each node.
    async fn list(&self, kind: &Kind, namespace: Option<&str>, labels: &str) -> Result<Vec<Object>, Error> {
        let (query, mut found) = (client::Query::labels(labels).within(namespace).lean(), Vec::new());
        let keep = |object: Object| {
            let mut json = Value::from(object);
            json.as_object_mut().filter(|_| *kind == POD).map(|fields| fields.remove("status"));
            found.extend(Object::try_from(json));
        };
        self.connection.api.for_each(kind, query, keep).await?;
        Ok(found)
    }

    /// With no node, the pods of the whole cluster.
    async fn pods_on<V: Send>(&self, nodes: &[String], view: fn(&Value) -> Option<V>) -> Result<Vec<V>, Error> {
        let mut selectors: Vec<String> = nodes.iter().map(|node| format!("spec.nodeName={node}")).collect();
        selectors.extend(nodes.is_empty().then(|| "spec.nodeName!=".to_owned()));
        let mut found = Vec::new();
        for fields in selectors {
            let keep = |pod: Object| found.extend(view(pod.json()));
            self.connection.api.for_each(&POD, client::Query::fields(&fields), keep).await?;
        }
        Ok(found)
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
            DryRun::Patch(edits) => api.dry_run_patch(&kind, &body.id(), edits).await.map(Some),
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
            || owner.group != self.kind.group()
            || reads.get::<Foreign>(&Source::one(self.kind.clone(), &id), &id).await?.is_some())
    }
}

async fn nodes(reads: &mut Reads) -> Result<NodeSet, Error> {
    let nodes = reads.by_key(&views::nodes()).await?;
    Ok(NodeSet { nodes, registrations: reads.by_key(&views::registrations()).await? })
}

async fn pods(workload: &ObjectId, reads: &mut Reads) -> Result<Arc<Vec<Arc<PodView>>>, Error> {
    reads
        .shared(&views::pods(workload.namespace.as_deref()), Some(&format!("{}/{}", workload.kind, workload.name)))
        .await
}

async fn mount_failures(reads: &mut Reads) -> Result<Vec<Arc<MountFailure>>, Error> {
    let mut failures = reads.values::<MountFailure>(&views::mount_failures()).await?;
    failures.sort_by(|a, b| a.volume.cmp(&b.volume));
    Ok(failures)
}

async fn watched_consumers_on(nodes: &[String], reads: &mut Reads) -> Result<Vec<Arc<Consumer>>, Error> {
    let mut found = Vec::new();
    for node in nodes {
        found.extend(
            reads.values(&Source { fields: Some(format!("spec.nodeName={node}")), ..views::pods(None) }).await?,
        );
    }
    Ok(found)
}

async fn workloads(namespace: &str, reads: &mut Reads) -> Result<Vec<(ObjectId, Arc<WorkloadView>)>, Error> {
    let mut all = Vec::new();
    for kind in [DAEMON_SET, DEPLOYMENT, STATEFUL_SET] {
        let found = reads.all(&Source::within(kind.clone(), Some(namespace))).await?;
        all.extend(found.into_iter().map(|(key, view)| (id_of(&kind, &key), view)));
    }
    Ok(all)
}

async fn snapshot_controllers(reads: &mut Reads) -> Result<Vec<ObjectId>, Error> {
    let mut all = Vec::new();
    for kind in [DEPLOYMENT, STATEFUL_SET] {
        let found = reads.all::<Programs>(&Source::all(kind.clone())).await?;
        let workloads = found.into_iter().map(|(key, programs)| (id_of(&kind, &key), programs));
        all.extend(workloads.filter(|(id, programs)| programs.runs(&id.name, "snapshot-controller")).map(|(id, _)| id));
    }
    Ok(all)
}

/// `key` is `namespace/name`.
fn id_of(kind: &Kind, key: &str) -> ObjectId {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    kind.id(Some(namespace), name)
}

/// Only metadata is received, because a release's Secret holds the chart's values.
async fn has_records(release: &Release, reads: &mut Reads) -> Result<bool, Error> {
    let secrets = Source::within(SECRET, Some(&release.namespace));
    Ok(!reads.all::<Foreign>(&Source { labels: Some(release.selector().into()), ..secrets }).await?.is_empty())
}

/// The warning events about the objects of these UIDs, in the workload's namespace.
async fn warnings(workload: &ObjectId, subjects: &[String], reads: &mut Reads) -> Result<Vec<Arc<WarningView>>, Error> {
    let (source, mut found) = (views::warnings(workload.namespace.as_deref()), Vec::new());
    for uid in subjects {
        found.extend(reads.topic(&source, uid).await?);
    }
    Ok(found)
}
