//! The facts that follow from a list of objects, for deciding with no cluster.

use std::sync::Arc;

use serde_json::Value;

use super::{Query, ReconcileFacts};
use crate::model::content::{Content, TlsSecret};
use crate::model::event::MountFailure;
use crate::model::eviction::{Budget, ConsumerPod};
use crate::model::live_workload::WorkloadView;
use crate::model::managed::{ControlledObject, ManagedObject};
use crate::model::mount_check::MountCheck;
use crate::model::node::{NodeSet, Registrations};
use crate::model::pod::PodView;
use crate::model::rbac::Binding;
use crate::model::refusal::Refusal;
use crate::model::sidecars::is_snapshot_controller;
use crate::model::storage::{Consumer, Dependent, DependentKind, Known, StoragePart, Volume};
use crate::render::tls;
use crate::{Object, ObjectId};

/// All the objects of a cluster.
pub(super) struct ObjectList<'a>(pub(super) &'a [Object]);

impl<'a> ObjectList<'a> {
    pub(super) fn find(&self, id: &ObjectId) -> Option<&'a Object> {
        self.0.iter().find(|object| object.name() == id.name && object.id() == *id)
    }

    fn views<V>(&self, kind: &str, view: impl Fn(&Value) -> Option<V>) -> Vec<Arc<V>> {
        self.0.iter().filter(|it| it.kind().starts_with(kind)).filter_map(|it| view(it.json())).map(Arc::new).collect()
    }

    pub(super) fn nodes(&self) -> NodeSet {
        let of_kind = |kind| self.0.iter().filter(move |object| object.kind() == kind);
        let mut nodes = NodeSet::default();
        of_kind("Node").for_each(|it| nodes.add_node(it.name().into(), it.json()));
        of_kind("CSINode").for_each(|it| nodes.add_registrations(it.name().into(), Registrations::of(it.json())));
        nodes
    }

    /// A dry run gives its body, and there are no logs and no warnings.
    pub(super) fn answer(&self, query: Query, facts: &mut ReconcileFacts) {
        let json = |id: &ObjectId| self.find(id).map(Object::json);
        let has = |is: &dyn Fn(&Object) -> bool| self.0.iter().any(is);
        match query {
            Query::Get { id, .. } => facts.objects.extend([(id.clone(), self.find(&id).cloned())]),
            Query::Watched { id, .. } => facts.watched.extend([(id.clone(), self.find(&id).cloned())]),
            Query::List { kind, labels, .. } => {
                let terms = || labels.split(',').filter_map(|term| term.split_once('='));
                let selected =
                    |it: &&Object| it.kind() == kind.name && terms().all(|(key, value)| it.label(key) == Some(value));
                facts.lists.insert((kind, labels.clone()), self.0.iter().filter(selected).cloned().collect());
            }
            Query::DryRun(kind, body) => facts.dry_runs.push((kind, Some(body))),
            Query::TemplateHash { daemon_set, .. } => facts.template_hashes.extend([(daemon_set, None)]),
            Query::Managed { id, .. } => {
                facts.managed.extend([(id.clone(), json(&id).and_then(ManagedObject::of).map(Arc::new))]);
            }
            Query::WatchOwnership { id, .. } => facts.watched_ownerships.extend([id]),
            Query::WatchDefinition { id, .. } => facts.watched_definitions.extend([id]),
            Query::Controlled { api_version, kind } => {
                facts.controlled.extend([((api_version, kind), self.views(kind, ControlledObject::of))]);
            }
            Query::Instances(kind) => facts.has_instances.extend([(kind.clone(), has(&|it| it.kind() == kind.name))]),
            Query::Established(id) => facts.established.extend([(id.clone(), json(&id).is_some())]),
            Query::OwnDefinitionDeleted => {
                facts.own_definition_deleted =
                    Some(has(&|it| it.name() == "storagedrivers.csikeeper.io" && it.is_terminating()));
            }
            Query::OwnerExists(owner) => {
                facts.owners.extend([(owner.clone(), has(&|it| it.kind() == owner.kind && it.name() == owner.name))]);
            }
            Query::HelmRecords(release) => {
                facts.helm_records.extend([(release, has(&|it| it.label("owner") == Some("helm")))]);
            }
            Query::Nodes => facts.nodes = Some(Arc::new(self.nodes())),
            Query::Pods(id) => {
                let of_workload =
                    |pod: &Value| PodView::of(pod).filter(|pod| pod.workload == format!("{}/{}", id.kind, id.name));
                facts.pods.insert(id.clone(), self.views("Pod", of_workload).into());
            }
            Query::Workloads(namespace) => {
                let here = self.0.iter().filter(|it| it.group() == "apps" && it.namespace() == Some(&namespace));
                let views = here.filter_map(|it| Some((it.id(), Arc::new(WorkloadView::of(it.json())?)))).collect();
                facts.workloads.insert(namespace, views);
            }
            Query::Bindings(namespace) => {
                let kind = if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
                facts.bindings.insert(namespace, self.views(kind, Binding::of));
            }
            Query::SnapshotControllers => {
                let running = self.0.iter().filter(|it| it.group() == "apps" && is_snapshot_controller(it));
                facts.snapshot_controllers = Some(running.map(Object::id).collect());
            }
            Query::ConsumersOn(nodes) | Query::WatchedConsumersOn(nodes) => {
                let is_there =
                    |pod: &Consumer| pod.node.as_ref().is_some_and(|node| nodes.iter().any(|it| **it == **node));
                let found = self.views("Pod", |it| Consumer::of(it).filter(is_there));
                facts.consumers.insert(nodes, found);
            }
            Query::ConsumerPodsOn(nodes) => {
                let pods = self.0.iter().filter(|it| it.kind() == "Pod").filter_map(|it| ConsumerPod::of(it.json()));
                let is_there = |pod: &ConsumerPod| {
                    nodes.is_empty() || nodes.iter().any(|it| pod.consumer.node.as_deref() == Some(it))
                };
                facts.consumer_pods.insert(nodes.clone(), pods.filter(is_there).collect());
            }
            Query::Budgets => facts.budgets = Some(self.views("PodDisruptionBudget", Budget::of)),
            Query::MountChecks { .. } => facts.mount_checks = Some(self.views("Pod", MountCheck::of)),
            Query::MountFailures => {
                let mut failures = self.views("Event", MountFailure::of);
                failures.sort_by(|a, b| a.volume.cmp(&b.volume));
                facts.mount_failures = Some(failures);
            }
            Query::Log { pod, .. } => facts.logs.extend([(pod, String::new())]),
            Query::Warnings { workload, .. } => facts.warnings.extend([(workload, Vec::new())]),
            Query::Content(id) => facts.contents.extend([(id.clone(), json(&id).map(Content::of).map(Arc::new))]),
            Query::TlsSecret(id) => {
                facts.tls_secrets.extend([(id.clone(), json(&id).and_then(TlsSecret::of).map(Arc::new))]);
            }
            Query::CaBundles { id, .. } => {
                facts.ca_bundles.extend([(id.clone(), json(&id).map(tls::bundles).unwrap_or_default())]);
            }
            Query::Storage(part) => self.read_storage(part, None, &|_| true, facts),
        }
    }

    /// Only the volumes and pods for which `is_seen` holds are read.
    pub(super) fn read_storage(
        &self,
        part: StoragePart,
        refusal: Option<Refusal>,
        is_seen: &dyn Fn(&Value) -> bool,
        facts: &mut ReconcileFacts,
    ) {
        fn known<T>(refusal: Option<Refusal>, items: Vec<Arc<T>>) -> Known<T> {
            refusal.map_or(Known::Read(items.into()), Known::Unreadable)
        }
        let volumes = |is: &dyn Fn(&Volume) -> bool| {
            self.views("PersistentVolume", |it| Volume::of(it).filter(|volume| is(volume) && is_seen(it)))
        };
        let graph = &mut facts.storage;
        match part {
            StoragePart::Volumes { driver } => {
                graph.volumes.extend([(driver.clone(), known(refusal, volumes(&|it| *it.driver == *driver)))]);
            }
            StoragePart::BoundVolumes { class } => {
                graph
                    .bound_volumes
                    .insert(class.clone(), known(refusal, volumes(&|it| it.bound_class.as_deref() == Some(&class))));
            }
            StoragePart::Dependents { driver } => {
                let found = self.views("Volume", |it| Dependent::of(it).filter(|it| *it.driver == *driver));
                graph.dependents.insert(driver, known(refusal, found));
            }
            StoragePart::Snapshots => {
                let is_snapshot = |it: &Dependent| it.kind != DependentKind::VolumeAttachment;
                graph.snapshots = known(refusal, self.views("Volume", |it| Dependent::of(it).filter(is_snapshot)));
            }
            StoragePart::AllVolumes => graph.all_volumes = known(refusal, volumes(&|_| true)),
            StoragePart::Consumers => {
                graph.consumers = known(refusal, self.views("Pod", |it| Consumer::of(it).filter(|_| is_seen(it))));
            }
        }
    }
}
