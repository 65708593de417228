//! The inputs of a decision, for tests: a request, a state, and the facts that follow from a list of objects.

mod objects;

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::objects::*;
use super::desired::Desired;
use super::facts::DryRun;
use super::guard::{self, Ruling};
use super::object_list::ObjectList;
use super::{ApplyProgress, Controls, Decision, Mode, Need, Query, ReconcileFacts, Request, Step, Stop, Write};
use crate::model::content::HashKey;
use crate::model::ownership::Owner;
use crate::model::refusal::{Cause, Refusal};
use crate::model::storage::StoragePart;
use crate::object::Clock;
use crate::render::conventions::Conventions;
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
            owner: Owner::storage_driver(DRIVER),
            settings: Settings::default(),
            conventions: Conventions::built_in(),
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
        ApplyProgress {
            applied: all.clone(),
            written: all,
            ..ApplyProgress::new(desired, Arc::new(ObjectList(&self.objects).nodes()))
        }
    }

    fn find(&self, id: &ObjectId) -> Option<&Object> {
        ObjectList(&self.objects).find(id)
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
        match (query, &self.cached) {
            (query @ (Query::Managed { .. } | Query::Pods(_) | Query::Workloads(_)), Some(cached))
                if !self.is_current =>
            {
                cached.query(query, facts);
            }
            (Query::DryRun(kind, body), _) if !matches!(kind, DryRun::Patch(_)) => {
                facts.dry_runs.push((kind, self.dry_run.clone().or(Some(body))));
            }
            (Query::TemplateHash { daemon_set, .. }, _) => {
                facts.template_hashes.extend([(daemon_set, Some("new".into()))]);
            }
            (Query::Log { pod, container, .. }, _) => {
                let log = self.find(&pod).and_then(|pod| pod.annotation(&format!("log-of-{container}")));
                facts.logs.insert(pod, log.unwrap_or_default().into());
            }
            (query, _) => ObjectList(&self.objects).answer(query, facts),
        }
    }

    fn read_storage(&self, part: StoragePart, refusal: Option<Refusal>, facts: &mut ReconcileFacts) {
        let is_seen = |it: &Value| self.is_current || !self.unseen.iter().any(|name| it["metadata"]["name"] == **name);
        ObjectList(&self.objects).read_storage(part, refusal, &is_seen, facts);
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
