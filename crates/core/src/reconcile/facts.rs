//! What a decision knows of the cluster, and how it asks for more.
//!
//! Reading something starts a watch of it, so facts are gathered only when a decision asks. Otherwise every operator
//! would watch all pods and volumes at rest. Each decision starts with no facts, so none rests on an earlier one's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::model::content::{Content, HashKey, TlsSecret};
use crate::model::event::{MountFailure, WarningView};
use crate::model::eviction::{Budget, ConsumerPod};
use crate::model::kind::Kind;
use crate::model::live_workload::WorkloadView;
use crate::model::managed::{ControlledObject, ManagedObject};
use crate::model::mount_check::MountCheck;
use crate::model::node::NodeSet;
use crate::model::ownership::Owner;
use crate::model::pod::PodView;
use crate::model::rbac::Binding;
use crate::model::refusal::Refusal;
use crate::model::storage::{Consumer, StorageGraph, StoragePart, Unknown};
use crate::object::Digest;
use crate::state::{Release, Revision, State};
use crate::{Object, ObjectId};

pub type Step<T> = Result<T, Stop>;

/// Why a decision could not be made.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// Gather this, and ask again.
    Need(Box<Need>),
    /// The server has refused a fact that the decision cannot do without.
    Refused(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// The stored revision with this id.
    Revision(String),
    /// The stored key of the content hashes. One is made if there is none.
    HashKey,
    Cluster(Query),
}

/// A question for the cluster. Unless it says that it is a request, it is answered from a watch, and a change to the
/// answer starts another reconcile.
#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    /// A request for one object, in this version or any other that is served.
    Get {
        api_version: String,
        id: ObjectId,
    },
    /// A request for the objects of a kind in one namespace that have some labels.
    List {
        kind: &'static Kind,
        namespace: Option<String>,
        labels: String,
    },
    /// A request that stores nothing.
    DryRun(DryRun, Object),
    /// A request, made once for each template, for the hash that a DaemonSet's controller gives that template.
    TemplateHash {
        daemon_set: ObjectId,
        uid: String,
        template: Digest,
        selector: String,
    },
    /// One object, whole.
    Watched {
        api_version: String,
        id: ObjectId,
    },
    /// What is kept of one object, if it has our label.
    Managed {
        api_version: String,
        id: ObjectId,
    },
    /// Has no answer. The decision is made again when this object, which lacks our label, goes or changes owner.
    WatchOwnership {
        api_version: String,
        id: ObjectId,
    },
    /// Has no answer. The decision is made again once this CRD has another resource version.
    WatchDefinition {
        id: ObjectId,
        resource_version: String,
    },
    /// The objects of a kind that have a controller or our mark. Their watch ends at once.
    Controlled {
        api_version: &'static str,
        kind: &'static str,
    },
    /// Whether any object of this kind exists.
    Instances(Kind),
    /// Whether this CRD is Established.
    Established(ObjectId),
    /// Whether the CRD of the resource's own kind is being deleted.
    OwnDefinitionDeleted,
    OwnerExists(Owner),
    /// Whether Helm still has a record of this release.
    HelmRecords(Release),
    Nodes,
    /// The pods of this workload.
    Pods(ObjectId),
    /// Every workload in this namespace, whoever manages it.
    Workloads(String),
    /// The RoleBindings in this namespace, or with none the ClusterRoleBindings, whoever manages them.
    Bindings(Option<String>),
    /// The workloads in the cluster that run a snapshot controller.
    SnapshotControllers,
    /// The Warning events about the objects with these UIDs, which are a workload and some of its pods.
    Warnings {
        workload: ObjectId,
        subjects: Vec<String>,
    },
    /// A request for each of these nodes, for the pods on it that have volumes.
    ConsumersOn(Vec<String>),
    /// The same, from a watch for each node.
    WatchedConsumersOn(Vec<String>),
    /// As `ConsumersOn`, with more of each pod. With no node, one request for those of the whole cluster.
    ConsumerPodsOn(Vec<String>),
    /// Every PodDisruptionBudget.
    Budgets,
    /// The pods in this namespace that check mounts for the resource with this label.
    MountChecks {
        namespace: String,
        owner: String,
    },
    /// The mounts that drivers have refused, in the whole cluster.
    MountFailures,
    /// A request for the end of a container's log, or of that of its previous run.
    Log {
        pod: ObjectId,
        container: String,
        previous: bool,
    },
    Storage(StoragePart),
    /// What is kept of a Secret or ConfigMap that pods use.
    Content(ObjectId),
    TlsSecret(ObjectId),
    /// The `caBundle` of each webhook of a configuration.
    CaBundles {
        api_version: String,
        id: ObjectId,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DryRun {
    Create,
    /// An apply over the live object with this UID.
    Update(String),
    /// A create that ignores the live object of the same name.
    Replacement,
    /// This JSON patch of the live object.
    Patch(Value),
}

/// The answers so far, each under what it was asked about. `None` in an answer means that there is no such object.
#[derive(Default)]
pub struct ReconcileFacts {
    /// Whether every answer comes straight from the API server. Otherwise it may come from a watch that lags.
    pub is_current: bool,
    pub revisions: BTreeMap<String, Option<Arc<Revision>>>,
    pub hash_key: Option<Arc<HashKey>>,
    pub objects: BTreeMap<ObjectId, Option<Object>>,
    /// By kind and label selector.
    pub lists: BTreeMap<(&'static Kind, String), Vec<Object>>,
    /// Only that of an update or a patch has a result.
    pub dry_runs: Vec<(DryRun, Option<Object>)>,
    pub template_hashes: BTreeMap<ObjectId, Option<String>>,
    pub watched: BTreeMap<ObjectId, Option<Object>>,
    pub managed: BTreeMap<ObjectId, Option<Arc<ManagedObject>>>,
    pub watched_ownerships: BTreeSet<ObjectId>,
    pub watched_definitions: BTreeSet<ObjectId>,
    /// By API version and kind.
    pub controlled: BTreeMap<(&'static str, &'static str), Vec<Arc<ControlledObject>>>,
    pub has_instances: BTreeMap<Kind, bool>,
    pub established: BTreeMap<ObjectId, bool>,
    pub own_definition_deleted: Option<bool>,
    /// By `Kind/name`.
    pub owners: BTreeMap<Owner, bool>,
    pub helm_records: BTreeMap<Release, bool>,
    pub nodes: Option<Arc<NodeSet>>,
    pub pods: BTreeMap<ObjectId, Arc<Vec<Arc<PodView>>>>,
    /// By namespace.
    pub workloads: BTreeMap<String, Vec<(ObjectId, Arc<WorkloadView>)>>,
    pub bindings: BTreeMap<Option<String>, Vec<Arc<Binding>>>,
    pub snapshot_controllers: Option<Vec<ObjectId>>,
    pub warnings: BTreeMap<ObjectId, Vec<Arc<WarningView>>>,
    /// By the nodes that were asked about.
    pub consumers: BTreeMap<Vec<String>, Vec<Arc<Consumer>>>,
    pub consumer_pods: BTreeMap<Vec<String>, Vec<ConsumerPod>>,
    pub budgets: Option<Vec<Arc<Budget>>>,
    pub mount_checks: Option<Vec<Arc<MountCheck>>>,
    /// In order of their volumes.
    pub mount_failures: Option<Vec<Arc<MountFailure>>>,
    pub logs: BTreeMap<ObjectId, String>,
    pub storage: StorageGraph,
    pub contents: BTreeMap<ObjectId, Option<Arc<Content>>>,
    pub tls_secrets: BTreeMap<ObjectId, Option<Arc<TlsSecret>>>,
    pub ca_bundles: BTreeMap<ObjectId, Vec<Vec<u8>>>,
    /// What the server has refused to answer.
    pub refused: Vec<(Need, Refusal)>,
}

impl ReconcileFacts {
    /// `None` if there is no `id`, or if the revision is lost.
    pub fn revision(&self, id: Option<&String>) -> Step<Option<&Arc<Revision>>> {
        let Some(id) = id else { return Ok(None) };
        self.revisions.get(id).map(Option::as_ref).ok_or_else(|| self.stop(Need::Revision(id.clone())))
    }

    pub(crate) fn hash_key(&self) -> Step<&HashKey> {
        self.hash_key.as_deref().ok_or_else(|| self.stop(Need::HashKey))
    }

    pub(crate) fn get(&self, api_version: &str, id: &ObjectId) -> Step<Option<&Object>> {
        let query = || Query::Get { api_version: api_version.into(), id: id.clone() };
        self.known(self.objects.get(id), query).map(Option::as_ref)
    }

    pub(crate) fn list(&self, kind: &'static Kind, namespace: Option<&str>, labels: &str) -> Step<&[Object]> {
        let query = || Query::List { kind, namespace: namespace.map(Into::into), labels: labels.into() };
        self.known(self.lists.get(&(kind, labels.into())), query).map(Vec::as_slice)
    }

    pub fn dry_run(&self, kind: DryRun, body: &Object) -> Step<Option<&Object>> {
        let result = self.dry_runs.iter().find(|(done, _)| *done == kind).map(|(_, result)| result.as_ref());
        self.known(result, || Query::DryRun(kind, body.clone()))
    }

    pub(crate) fn template_hash(&self, id: &ObjectId, live: &WorkloadView) -> Step<Option<&String>> {
        let query = || Query::TemplateHash {
            daemon_set: id.clone(),
            uid: live.uid.clone(),
            template: live.template,
            selector: live.label_selector(),
        };
        self.known(self.template_hashes.get(id), query).map(Option::as_ref)
    }

    pub(crate) fn watched(&self, api_version: &str, id: &ObjectId) -> Step<Option<&Object>> {
        let query = || Query::Watched { api_version: api_version.into(), id: id.clone() };
        self.known(self.watched.get(id), query).map(Option::as_ref)
    }

    /// One object, from a request if the facts are to be current, and otherwise from a watch.
    pub(crate) fn live(&self, api_version: &str, id: &ObjectId) -> Step<Option<&Object>> {
        if self.is_current { self.get(api_version, id) } else { self.watched(api_version, id) }
    }

    pub(crate) fn managed(&self, api_version: &str, id: &ObjectId) -> Step<Option<&ManagedObject>> {
        let query = || Query::Managed { api_version: api_version.into(), id: id.clone() };
        self.known(self.managed.get(id), query).map(Option::as_deref)
    }

    /// The live workload, if it is the one that the inventory records.
    pub(crate) fn workload(&self, state: &State, id: &ObjectId) -> Step<Option<&WorkloadView>> {
        let live = self.managed("apps/v1", id)?.and_then(|managed| managed.workload.as_deref());
        Ok(live.filter(|live| state.uid(id) == Some(&live.uid)))
    }

    pub(crate) fn watch_ownership(&self, live: &Object) -> Step<()> {
        let query = || Query::WatchOwnership { api_version: live.api_version().into(), id: live.id() };
        self.known(self.watched_ownerships.get(&live.id()), query).map(drop)
    }

    pub(crate) fn watch_definition(&self, live: &Object) -> Step<()> {
        let resource_version = live.resource_version().unwrap_or_default().into();
        let query = || Query::WatchDefinition { id: live.id(), resource_version };
        self.known(self.watched_definitions.get(&live.id()), query).map(drop)
    }

    pub(crate) fn controlled(&self, api_version: &'static str, kind: &'static str) -> Step<&[Arc<ControlledObject>]> {
        let query = || Query::Controlled { api_version, kind };
        self.known(self.controlled.get(&(api_version, kind)), query).map(Vec::as_slice)
    }

    pub(crate) fn has_instances(&self, kind: &Kind) -> Step<bool> {
        self.known(self.has_instances.get(kind), || Query::Instances(kind.clone())).copied()
    }

    pub(crate) fn is_established(&self, id: &ObjectId) -> Step<bool> {
        self.known(self.established.get(id), || Query::Established(id.clone())).copied()
    }

    pub(crate) fn is_own_definition_deleted(&self) -> Step<bool> {
        self.known(self.own_definition_deleted, || Query::OwnDefinitionDeleted)
    }

    pub(crate) fn owner_exists(&self, owner: &Owner) -> Step<bool> {
        self.known(self.owners.get(owner), || Query::OwnerExists(owner.clone())).copied()
    }

    pub(crate) fn helm_remembers(&self, release: &Release) -> Step<bool> {
        self.known(self.helm_records.get(release), || Query::HelmRecords(release.clone())).copied()
    }

    pub fn nodes(&self) -> Step<&Arc<NodeSet>> {
        self.known(self.nodes.as_ref(), || Query::Nodes)
    }

    pub(crate) fn pods_of(&self, workload: &ObjectId) -> Step<&[Arc<PodView>]> {
        self.known(self.pods.get(workload), || Query::Pods(workload.clone())).map(|pods| pods.as_slice())
    }

    pub(crate) fn workloads_in(&self, namespace: &str) -> Step<&[(ObjectId, Arc<WorkloadView>)]> {
        self.known(self.workloads.get(namespace), || Query::Workloads(namespace.into())).map(Vec::as_slice)
    }

    pub(crate) fn bindings(&self, namespace: Option<&str>) -> Step<&[Arc<Binding>]> {
        let namespace = namespace.map(str::to_owned);
        self.known(self.bindings.get(&namespace), || Query::Bindings(namespace)).map(Vec::as_slice)
    }

    pub(crate) fn snapshot_controllers(&self) -> Step<&[ObjectId]> {
        self.known(self.snapshot_controllers.as_deref(), || Query::SnapshotControllers)
    }

    pub(crate) fn warnings(&self, workload: &ObjectId, subjects: Vec<String>) -> Step<&[Arc<WarningView>]> {
        let query = || Query::Warnings { workload: workload.clone(), subjects };
        self.known(self.warnings.get(workload), query).map(Vec::as_slice)
    }

    pub(crate) fn consumers_on(&self, nodes: &[String]) -> Step<&[Arc<Consumer>]> {
        self.known(self.consumers.get(nodes), || Query::ConsumersOn(nodes.to_vec())).map(Vec::as_slice)
    }

    pub(crate) fn watched_consumers_on(&self, nodes: &[String]) -> Step<&[Arc<Consumer>]> {
        self.known(self.consumers.get(nodes), || Query::WatchedConsumersOn(nodes.to_vec())).map(Vec::as_slice)
    }

    pub(crate) fn consumer_pods_on(&self, nodes: &[String]) -> Step<&[ConsumerPod]> {
        self.known(self.consumer_pods.get(nodes), || Query::ConsumerPodsOn(nodes.to_vec())).map(Vec::as_slice)
    }

    pub(crate) fn budgets(&self) -> Step<&[Arc<Budget>]> {
        self.known(self.budgets.as_deref(), || Query::Budgets)
    }

    pub(crate) fn mount_checks(&self, namespace: &str, owner: String) -> Step<&[Arc<MountCheck>]> {
        self.known(self.mount_checks.as_deref(), || Query::MountChecks { namespace: namespace.into(), owner })
    }

    pub(crate) fn mount_failures(&self, volume: &str) -> Step<&[Arc<MountFailure>]> {
        let all = self.known(self.mount_failures.as_deref(), || Query::MountFailures)?;
        Ok(&all[all.partition_point(|it| *it.volume < *volume)..all.partition_point(|it| *it.volume <= *volume)])
    }

    pub(crate) fn log(&self, pod: &ObjectId, container: &str, previous: bool) -> Step<&String> {
        self.known(self.logs.get(pod), || Query::Log { pod: pod.clone(), container: container.into(), previous })
    }

    pub(crate) fn content(&self, id: &ObjectId) -> Step<Option<&Content>> {
        self.known(self.contents.get(id), || Query::Content(id.clone())).map(Option::as_deref)
    }

    pub(crate) fn tls_secret(&self, id: &ObjectId) -> Step<Option<&Arc<TlsSecret>>> {
        self.known(self.tls_secrets.get(id), || Query::TlsSecret(id.clone())).map(Option::as_ref)
    }

    pub(crate) fn ca_bundles(&self, configuration: &Object) -> Step<&[Vec<u8>]> {
        let query = || Query::CaBundles { api_version: configuration.api_version().into(), id: configuration.id() };
        self.known(self.ca_bundles.get(&configuration.id()), query).map(Vec::as_slice)
    }

    fn known<T>(&self, answer: Option<T>, query: impl FnOnce() -> Query) -> Step<T> {
        answer.ok_or_else(|| self.stop(Need::Cluster(query())))
    }

    fn stop(&self, need: Need) -> Stop {
        match self.refused.iter().find(|(refused, _)| *refused == need) {
            Some((_, refusal)) => Stop::Refused(refusal.clone()),
            None => Stop::Need(Box::new(need)),
        }
    }
}

impl Stop {
    /// For a decision that can go on without a fact which the server has refused.
    pub(crate) fn catch<T>(step: Step<T>) -> Step<Result<T, Refusal>> {
        match step {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Refused(refusal)) => Ok(Err(refusal)),
            Err(need) => Err(need),
        }
    }
}

impl From<Unknown> for Stop {
    fn from(unknown: Unknown) -> Self {
        match unknown {
            Unknown::NotRead(part) => Self::Need(Box::new(Need::Cluster(Query::Storage(part)))),
            Unknown::Unreadable(refusal) => Self::Refused(refusal),
        }
    }
}
