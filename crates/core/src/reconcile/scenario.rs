//! The inputs of a decision, for tests: a request, a state, and the facts that follow from a list of objects.

mod objects;

use super::facts::DryRun;
use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::objects::*;
use super::desired::Desired;
use super::guard::{self, Ruling};
use super::{ApplyProgress, Controls, Decision, Mode, Need, Query, ReconcileFacts, Request, Step, Stop, Write};
use crate::model::content::{Content, HashKey, TlsSecret};
use crate::model::event::MountFailure;
use crate::model::eviction::{Budget, ConsumerPod};
use crate::model::live_workload::WorkloadView;
use crate::model::managed::{ControlledObject, ManagedObject};
use crate::model::mount_check::MountCheck;
use crate::model::node::{NodeSet, Registrations};
use crate::model::ownership::Owner;
use crate::model::pod::PodView;
use crate::model::rbac::Binding;
use crate::model::refusal::{Cause, Refusal};
use crate::model::sidecars::is_snapshot_controller;
use crate::model::storage::{Consumer, Dependent, DependentKind, Known, StoragePart, Volume};
use crate::object::Clock;
use crate::render::conventions::Conventions;
use crate::render::tls;
use crate::state::{Revision, State};
use crate::{Object, ObjectId, Problem, Settings};

pub(crate) const DRIVER: &str = "disk.example.com";
/// Long after the epoch, at which every object of a scenario was created.
pub(crate) const NOW: i64 = 100_000;

type Refuse = dyn Fn(&Need) -> Option<Refusal>;

pub(crate) struct Scenario {
    pub(crate) request: Request,
    pub(crate) state: State,
    /// What is live.
    pub(crate) objects: Vec<Object>,
    pub(crate) revisions: Vec<Arc<Revision>>,
    /// The result of every dry run. With none, it is the body.
    pub(crate) dry_run: Option<Object>,
    /// The refusal of a need, if it is to be refused.
    pub(crate) refuse: Box<Refuse>,
    /// The volumes and pods, by name, that the watches have not shown yet.
    pub(crate) unseen: Vec<String>,
    /// The workloads and pods as their watches show them, if those lag behind `objects`.
    pub(crate) cached: Option<Box<Self>>,
    /// Whether the facts count as coming straight from the API server.
    pub(crate) is_current: bool,
    asked: RefCell<Vec<Need>>,
}

impl Scenario {
    /// A new StorageDriver, on two nodes that have registered its driver.
    pub(crate) fn new() -> Self {
        let metadata =
            json!({"name": DRIVER, "uid": "resource", "generation": 1, "finalizers": ["csikeeper.io/teardown"]});
        let resource =
            object(json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": metadata}));
        let request = Request {
            controls: Controls::of(&resource),
            resource: Arc::new(resource),
            owner: Owner { kind: "StorageDriver".into(), name: DRIVER.into() },
            settings: Settings::default(),
            conventions: Conventions::default(),
            is_driver: true,
            operator_namespace: "operator".into(),
            operator_name: "csikeeper".into(),
            own_image: None,
            clock: Clock::new(NOW),
            mode: Mode::Live,
        };
        let mut state = State::new(&[]);
        state.namespace = Some("ns".into());
        let objects = ["a", "b"].into_iter().flat_map(|name| [node(name), csi_node(name)]).collect();
        Self {
            request,
            state,
            objects,
            revisions: Vec::new(),
            dry_run: None,
            refuse: Box::new(|_| None),
            unseen: Vec::new(),
            cached: None,
            is_current: false,
            asked: RefCell::default(),
        }
    }

    /// A driver of these objects that has rolled out.
    pub(crate) fn installed(objects: &[Object]) -> Self {
        let mut scenario = Self::new();
        let revision = scenario.upgrade(objects);
        scenario.state.succeed(&revision, None, &scenario.request);
        for object in objects {
            scenario.make_live(object);
        }
        scenario
    }

    /// Makes a revision of these objects the target. Nothing that is live changes.
    pub(crate) fn upgrade(&mut self, objects: &[Object]) -> Arc<Revision> {
        let revision = Arc::new(Revision::new(objects.to_vec()));
        self.state.accept(&revision);
        self.state.latest = Some(revision.id.clone());
        self.revisions.push(revision.clone());
        revision
    }

    /// Puts an object among the live ones as ours, and returns it. A workload reports two ready pods.
    pub(crate) fn make_live(&mut self, object: &Object) -> Object {
        let mut live =
            with(object, &json!({"metadata": {"uid": format!("uid-{}", object.name()), "resourceVersion": "7"}}));
        self.request.owner.mark(&mut live);
        if object.group() == "apps" {
            let counts = [
                "desiredNumberScheduled",
                "updatedNumberScheduled",
                "numberReady",
                "replicas",
                "updatedReplicas",
                "readyReplicas",
            ];
            live = with(&live, &json!({"status": counts.into_iter().map(|count| (count, 2)).collect::<Value>()}));
        }
        self.state.set_uid(&live.id(), live.uid());
        self.put(live.clone());
        live
    }

    /// Adds a live object, in the place of any of the same identity.
    pub(crate) fn put(&mut self, object: Object) {
        self.remove(&object.id());
        self.objects.push(object);
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) {
        self.objects.retain(|object| object.id() != *id);
    }

    /// Changes a live object by a merge patch, and returns it.
    pub(crate) fn edit(&mut self, id: &ObjectId, patch: &Value) -> Object {
        let edited = with(self.find(id).unwrap(), patch);
        self.put(edited.clone());
        edited
    }

    /// Changes the resource's metadata by a merge patch.
    pub(crate) fn edit_resource(&mut self, metadata: &Value) {
        self.request.resource = Arc::new(with(&self.request.resource, &json!({"metadata": metadata})));
        self.request.controls = Controls::of(&self.request.resource);
    }

    pub(crate) fn try_ask<T>(
        &self,
        question: impl Fn(&Request, &State, &ReconcileFacts) -> Step<T>,
    ) -> Result<T, Refusal> {
        let mut facts = ReconcileFacts { is_current: self.is_current, ..ReconcileFacts::default() };
        self.asked.borrow_mut().clear();
        loop {
            match question(&self.request, &self.state, &facts) {
                Ok(answer) => return Ok(answer),
                Err(Stop::Refused(refusal)) => return Err(refusal),
                Err(Stop::Need(need)) => {
                    assert!(!self.asked.borrow().contains(&need), "{need:?} is asked for twice");
                    self.asked.borrow_mut().push((*need).clone());
                    self.answer(*need, &mut facts);
                }
            }
        }
    }

    pub(crate) fn ask<T>(&self, question: impl Fn(&Request, &State, &ReconcileFacts) -> Step<T>) -> T {
        self.try_ask(question).unwrap()
    }

    /// Makes a decision, and keeps its state as if every write had gone through.
    pub(crate) fn decide<T>(
        &mut self,
        decide: impl Fn(&Request, &mut State, &ReconcileFacts) -> Step<Decision<T>>,
    ) -> Decision<T> {
        let (decision, state) = self.ask(|request, state, facts| {
            let mut state = state.clone();
            decide(request, &mut state, facts).map(|decision| (decision, state))
        });
        self.state = state;
        decision
    }

    /// Puts a write to the guard as the runtime does, and returns why it is held.
    pub(crate) fn hold(&mut self, write: &Write) -> Option<Problem> {
        let rule = |scenario: &Self| scenario.ask(|request, state, facts| guard::clear(request, state, write, facts));
        let mut ruling = rule(self);
        if matches!(ruling, Ruling::Unconfirmed) {
            self.is_current = true;
            ruling = rule(self);
            self.is_current = false;
        }
        match ruling {
            Ruling::Cleared(_) => None,
            Ruling::Held(problem) => Some(problem),
            Ruling::Unconfirmed => panic!("current facts have not settled {write:?}"),
        }
    }

    /// What the last decision has asked the cluster for.
    pub(crate) fn queries(&self) -> Vec<Query> {
        let query = |need: &Need| if let Need::Cluster(query) = need { Some(query.clone()) } else { None };
        self.asked.borrow().iter().filter_map(query).collect()
    }

    /// Whether the last decision has started a watch of all pods.
    pub(crate) fn watched_all_pods(&self) -> bool {
        self.queries().contains(&Query::Storage(StoragePart::Consumers))
    }

    /// The progress of a reconcile that has applied all of the target. `revisions` are this scenario's.
    pub(crate) fn progress<'a>(&self, revisions: &'a [Arc<Revision>]) -> ApplyProgress<'a> {
        let find = |id: &Option<String>| {
            revisions.iter().map(AsRef::as_ref).find(|revision| Some(&revision.id) == id.as_ref())
        };
        let (state, target) = (&self.state, find(&self.state.target).unwrap());
        let (good, nodes_held_at, definitions) = (find(&state.good), find(&state.nodes_held_at), find(&state.latest));
        let desired = Desired { target, good, nodes_held_at, definitions, besides: &[] };
        let all: Vec<&Object> = target.objects.iter().collect();
        ApplyProgress { applied: all.clone(), written: all, ..ApplyProgress::new(desired, Arc::new(self.nodes())) }
    }

    fn find(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.iter().find(|object| object.name() == id.name && object.id() == *id)
    }

    fn views<V>(&self, kind: &str, view: impl Fn(&Value) -> Option<V>) -> Vec<Arc<V>> {
        self.objects
            .iter()
            .filter(|it| it.kind().starts_with(kind))
            .filter_map(|it| view(it.json()))
            .map(Arc::new)
            .collect()
    }

    fn nodes(&self) -> NodeSet {
        let of_kind = |kind| self.objects.iter().filter(move |object| object.kind() == kind);
        let mut nodes = NodeSet::default();
        of_kind("Node").for_each(|it| nodes.add_node(it.name().into(), it.json()));
        of_kind("CSINode").for_each(|it| nodes.add_registrations(it.name().into(), Registrations::of(it.json())));
        nodes
    }

    fn answer(&self, need: Need, facts: &mut ReconcileFacts) {
        let refusal = (self.refuse)(&need);
        match need {
            Need::Cluster(Query::Storage(part)) => self.read_storage(part, refusal, facts),
            need if refusal.is_some() => facts.refused.extend(refusal.map(|refusal| (need, refusal))),
            Need::Revision(id) => {
                drop(facts.revisions.insert(id.clone(), self.revisions.iter().find(|it| it.id == id).cloned()));
            }
            Need::HashKey => facts.hash_key = Some(Arc::new(HashKey([0; 32]))),
            Need::Cluster(query) => self.query(query, facts),
        }
    }

    fn query(&self, query: Query, facts: &mut ReconcileFacts) {
        let json = |id: &ObjectId| self.find(id).map(Object::json);
        let has = |is: &dyn Fn(&Object) -> bool| self.objects.iter().any(is);
        if let (Query::Managed { .. } | Query::Pods(_) | Query::Workloads(_), Some(cached), false) =
            (&query, &self.cached, self.is_current)
        {
            return cached.query(query, facts);
        }
        match query {
            Query::Get { id, .. } => facts.objects.extend([(id.clone(), self.find(&id).cloned())]),
            Query::Watched { id, .. } => facts.watched.extend([(id.clone(), self.find(&id).cloned())]),
            Query::List { kind, labels, .. } => {
                let terms = || labels.split(',').filter_map(|term| term.split_once('='));
                let selected =
                    |it: &&Object| it.kind() == kind.name && terms().all(|(key, value)| it.label(key) == Some(value));
                facts.lists.insert((kind, labels.clone()), self.objects.iter().filter(selected).cloned().collect());
            }
            Query::DryRun(kind @ DryRun::Patch(_), live) => facts.dry_runs.push((kind, Some(live))),
            Query::DryRun(kind, body) => facts.dry_runs.push((kind, self.dry_run.clone().or(Some(body)))),
            Query::TemplateHash { daemon_set, .. } => facts.template_hashes.extend([(daemon_set, Some("new".into()))]),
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
            Query::OwnerExists(owner) => facts
                .owners
                .extend([(owner.to_string(), has(&|it| it.kind() == owner.kind && it.name() == owner.name))]),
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
                let here = self.objects.iter().filter(|it| it.group() == "apps" && it.namespace() == Some(&namespace));
                let views = here.filter_map(|it| Some((it.id(), Arc::new(WorkloadView::of(it.json())?)))).collect();
                facts.workloads.insert(namespace, views);
            }
            Query::Bindings(namespace) => {
                let kind = if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
                facts.bindings.insert(namespace, self.views(kind, Binding::of));
            }
            Query::SnapshotControllers => {
                let running = self.objects.iter().filter(|it| it.group() == "apps" && is_snapshot_controller(it));
                facts.snapshot_controllers = Some(running.map(Object::id).collect());
            }
            Query::ConsumersOn(nodes) | Query::WatchedConsumersOn(nodes) => {
                let is_there =
                    |pod: &Consumer| pod.node.as_ref().is_some_and(|node| nodes.iter().any(|it| **it == **node));
                let found = self.views("Pod", |it| Consumer::of(it).filter(is_there));
                facts.consumers.insert(nodes, found);
            }
            Query::ConsumerPodsOn(nodes) => {
                let pods =
                    self.objects.iter().filter(|it| it.kind() == "Pod").filter_map(|it| ConsumerPod::of(it.json()));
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
            Query::Log { pod, container, .. } => {
                let log = self.find(&pod).and_then(|pod| pod.annotation(&format!("log-of-{container}")));
                facts.logs.insert(pod, log.unwrap_or_default().into());
            }
            Query::Warnings { workload, .. } => facts.warnings.extend([(workload, Vec::new())]),
            Query::Content(id) => facts.contents.extend([(id.clone(), json(&id).map(Content::of).map(Arc::new))]),
            Query::TlsSecret(id) => {
                facts.tls_secrets.extend([(id.clone(), json(&id).and_then(TlsSecret::of).map(Arc::new))]);
            }
            Query::CaBundles { id, .. } => {
                facts.ca_bundles.extend([(id.clone(), json(&id).map(tls::bundles).unwrap_or_default())]);
            }
            Query::Storage(part) => self.read_storage(part, None, facts),
        }
    }

    fn read_storage(&self, part: StoragePart, refusal: Option<Refusal>, facts: &mut ReconcileFacts) {
        fn known<T>(refusal: Option<Refusal>, items: Vec<Arc<T>>) -> Known<T> {
            refusal.map_or(Known::Read(items.into()), Known::Unreadable)
        }
        let is_seen = |it: &Value| self.is_current || !self.unseen.iter().any(|name| it["metadata"]["name"] == **name);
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

pub(crate) fn refusal(code: u16, cause: Cause) -> Refusal {
    Refusal { code, message: "the server says no".into(), cause }
}

/// Each write of a decision, as a verb and the object's name.
pub(crate) fn writes<T>(decision: &Decision<T>) -> Vec<String> {
    let verb = |write: &Write| match write {
        Write::Create { .. } => "create",
        Write::Update { .. } => "update",
        Write::Recreate { .. } => "recreate",
        Write::Patch { .. } => "patch",
        Write::Delete(_) => "delete",
        Write::ReplacePod(_) => "replace",
        Write::Evict(_) => "evict",
        Write::Discard(_) => "discard",
        Write::Orphan(_) => "orphan",
    };
    decision.writes.iter().map(|write| format!("{} {}", verb(write), write.id().name)).collect()
}

/// The reason of each event of a decision.
pub(crate) fn events<T>(decision: &Decision<T>) -> Vec<&str> {
    decision.events.iter().map(|event| event.reason.as_str()).collect()
}
