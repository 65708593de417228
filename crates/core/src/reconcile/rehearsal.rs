//! The operator's decisions about a change, made with no cluster, for the unit tests of a vendor's kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::admit::{self, Candidate, Screening};
use super::lifecycle::{self, Course};
use super::object_list::ObjectList;
use super::{Controls, Mode, Need, ReconcileFacts, Request, Step, Stop, apply};
use crate::model::content::HashKey;
use crate::model::kind::NODE;
use crate::model::ownership::{Owner, Retention, is_kept};
use crate::object::{Clock, child, set};
use crate::render::hook::Hook;
use crate::render::render_with;
use crate::state::{Revision, State};
use crate::{Context, Object, ObjectId, Operand, Problem, Reason};

/// A cluster in memory, on which to try what the operator would decide about a resource that is installed.
///
/// It renders the resource and asks the guard, with the operator's own code. There is no API server, so it validates no
/// object, fills in no default, and knows of no immutable field.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rehearsal {
    context: Context,
    objects: Vec<Object>,
    hooks: Vec<Hook>,
}

/// What a change does to a resource's objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The objects that are new.
    pub created: Vec<ObjectId>,
    /// The objects that change.
    pub updated: Vec<ObjectId>,
    /// Those of them whose pod template changes. A restart for a changed ConfigMap or Secret is not foreseen.
    pub restarted: Vec<ObjectId>,
    /// The objects that are deleted, in the case of a class once no volume uses it.
    pub pruned: Vec<ObjectId>,
}

/// A resource whose objects have rolled out.
struct Installed {
    state: State,
    revision: Arc<Revision>,
    live: Vec<Object>,
}

impl Rehearsal {
    /// A cluster with one Linux node, named `node`. Resources are rendered in `context`.
    pub fn new(context: Context) -> Self {
        let metadata = json!({"name": "node", "labels": {"kubernetes.io/os": "linux"}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = json!({"apiVersion": NODE.api_version, "kind": NODE.name, "metadata": metadata, "status": status});
        Self { context, objects: Object::try_from(node).into_iter().collect(), hooks: Vec::new() }
    }

    /// Adds objects to the cluster, such as nodes, volumes, attachments, snapshots and pods.
    pub fn with(mut self, objects: impl IntoIterator<Item = Object>) -> Self {
        self.objects.extend(objects);
        self
    }

    /// Adds the hooks that the operator is given for the kind, which run before each resource's own.
    pub fn with_hooks(mut self, hooks: Vec<Hook>) -> Self {
        self.hooks.extend(hooks);
        self
    }

    /// Adds a volume of a CSI driver, and a pod that has it mounted on `node`.
    pub fn with_mounted_volume(self, driver: &str) -> Self {
        let name = format!("data-{}", self.objects.len());
        let metadata = json!({"name": name, "namespace": "default"});
        let spec = json!({
            "csi": {"driver": driver, "volumeHandle": name},
            "claimRef": metadata,
            "persistentVolumeReclaimPolicy": "Delete",
        });
        let pod =
            json!({"nodeName": "node", "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]});
        let objects = [
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec, "status": {"phase": "Bound"}}),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod, "status": {"phase": "Running"}}),
        ];
        self.with(objects.into_iter().flat_map(Object::try_from))
    }

    /// What changing an installed resource from `old` to `new` does, or why the operator refuses or holds that.
    pub fn change<K: Operand + Serialize>(&self, old: &K, new: &K) -> Result<Outcome, Problem> {
        self.decide(&self.install(old)?, new, Object::from_typed(new)?)
    }

    /// What deleting an installed resource does, or why the operator holds that.
    pub fn deletion<K: Operand + Serialize>(&self, resource: &K) -> Result<Outcome, Problem> {
        let mut deleted = Object::from_typed(resource)?;
        set(child(deleted.json_mut(), "metadata"), "deletionTimestamp", json!(Clock::new(0).time()));
        self.decide(&self.install(resource)?, resource, deleted)
    }

    fn install<K: Operand + Serialize>(&self, resource: &K) -> Result<Installed, Problem> {
        let request = self.request(resource, Object::from_typed(resource)?);
        let mut state = State::new(&[]);
        let revision = Arc::new(Revision::new(self.render(resource, &mut state)?));
        state.accept(&revision);
        state.succeed(&revision, None, &request);
        let mut live = self.objects.clone();
        for mut object in revision.objects.iter().map(|object| apply::mark(&request, object)) {
            let uid = object.id().to_string();
            state.set_uid(&object.id(), Some(&uid));
            set(child(object.json_mut(), "metadata"), "uid", uid.into());
            live.push(object);
        }
        Ok(Installed { state, revision, live })
    }

    fn decide<K: Operand>(&self, installed: &Installed, resource: &K, object: Object) -> Result<Outcome, Problem> {
        let (request, mut state) = (self.request(resource, object), installed.state.clone());
        let wanted = match installed.ask(|facts| lifecycle::course(&request, &state, facts))?.outcome {
            Course::Manage(Some(hold)) | Course::AwaitCollection(hold) => return Err(hold),
            Course::LeaveAlone | Course::Orphan => return Ok(Outcome::default()),
            Course::Remove => Vec::new(),
            Course::Manage(None) => {
                let candidate = Candidate::rendered(self.render(resource, &mut state)?);
                match installed.ask(|facts| admit::screen(&request, &state, &candidate, facts))?.outcome {
                    Screening::Known => {}
                    Screening::New(holds) | Screening::Refused(holds) => {
                        holds.into_iter().next().map_or(Ok(()), Err)?;
                    }
                }
                candidate.revision.objects.clone()
            }
        };
        Ok(Outcome::between(&installed.revision.objects, &wanted))
    }

    fn render<K: Operand>(&self, resource: &K, state: &mut State) -> Result<Vec<Object>, Problem> {
        let mut context = self.context.clone();
        context.namespace = state.resolve_namespace(
            resource.settings().namespace.as_deref(),
            &context.namespace,
            &K::conventions().field("namespace"),
        )?;
        render_with(resource, &[self.hooks.clone(), resource.hooks()].concat(), &context)
    }

    fn request<K: Operand>(&self, resource: &K, mut object: Object) -> Request {
        set(child(object.json_mut(), "metadata"), "uid", "resource".into());
        Request {
            owner: Owner::of(&object.id()),
            settings: resource.settings(),
            controls: Controls::of(&object),
            resource: Arc::new(object),
            conventions: K::conventions(),
            is_driver: K::IS_DRIVER,
            operator_namespace: self.context.namespace.clone(),
            operator_name: String::new(),
            own_image: self.context.own_image.clone(),
            clock: Clock::new(0),
            mode: Mode::Plan,
        }
    }
}

impl Installed {
    fn ask<T>(&self, question: impl Fn(&ReconcileFacts) -> Step<T>) -> Result<T, Problem> {
        let mut facts = ReconcileFacts { is_current: true, ..ReconcileFacts::default() };
        loop {
            match question(&facts) {
                Ok(answer) => return Ok(answer),
                Err(Stop::Refused(refusal)) => return Err(Problem::new(Reason::RequestFailed, refusal.message)),
                Err(Stop::Need(need)) => match *need {
                    Need::Cluster(query) => ObjectList(&self.live).answer(query, &mut facts),
                    Need::HashKey => facts.hash_key = Some(Arc::new(HashKey([0; 32]))),
                    Need::Revision(id) => {
                        let found = (id == self.revision.id).then(|| self.revision.clone());
                        facts.revisions.insert(id, found);
                    }
                },
            }
        }
    }
}

impl Outcome {
    fn between(old: &[Object], new: &[Object]) -> Self {
        let (mut outcome, mut old) = (Self::default(), old.iter().map(|it| (it.id(), it)).collect::<BTreeMap<_, _>>());
        for object in new {
            match old.remove(&object.id()) {
                None => outcome.created.push(object.id()),
                Some(before) if before == object => {}
                Some(before) => {
                    outcome.updated.push(object.id());
                    outcome.restarted.extend((before.pod_template() != object.pod_template()).then(|| object.id()));
                }
            }
        }
        old.retain(|id, object| Retention::of(id) == Retention::Delete && !is_kept(object));
        outcome.pruned = old.into_keys().collect();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::StorageDriver;

    const DRIVER: &str = "disk.example.com";

    fn driver(patch: &serde_json::Value) -> StorageDriver {
        let mut spec = json!({"plugin": {"image": "disk:v1", "capabilities": ["Provision"]}});
        json_patch::merge(&mut spec, patch);
        StorageDriver::new(DRIVER, serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn a_change_that_strands_a_volume_is_held_only_while_there_is_one() {
        let (old, empty) = (driver(&json!({})), Rehearsal::new(Context::new("ns")));
        let (in_use, other) = (empty.clone().with_mounted_volume(DRIVER), empty.clone().with_mounted_volume("other"));
        for patch in [json!({"plugin": {"capabilities": []}}), json!({"managementState": "Removed"})] {
            assert_eq!(in_use.change(&old, &driver(&patch)).unwrap_err().reason(), Reason::VolumesInUse);
            assert!(other.change(&old, &driver(&patch)).unwrap().pruned.iter().any(|id| id.kind == "Deployment"));
        }
        assert!(in_use.deletion(&old).unwrap_err().message().contains("pod default/data-1"));
        assert!(empty.deletion(&old).unwrap().pruned.iter().any(|id| id.kind == "CSIDriver"));
        assert_eq!(in_use.deletion(&driver(&json!({"deletionPolicy": "Orphan"}))), Ok(Outcome::default()));
    }

    #[derive(Serialize, serde::Deserialize, kube::Resource)]
    #[serde(rename_all = "camelCase")]
    #[resource(inherit = StorageDriver)]
    struct Owning {
        api_version: String,
        kind: String,
        metadata: kube::api::ObjectMeta,
    }

    impl Operand for Owning {
        fn conventions() -> crate::conventions::Conventions {
            crate::conventions::Conventions { owner_references: true, ..Default::default() }
        }

        fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem> {
            driver(&json!({})).objects(context)
        }
    }

    #[test]
    fn a_kind_with_owner_references_is_held_too_and_the_operators_hooks_run() {
        let resource = Owning {
            api_version: "example.com/v1".into(),
            kind: "Owning".into(),
            metadata: driver(&json!({})).metadata,
        };
        let cluster = Rehearsal::new(Context::new("ns")).with_mounted_volume(DRIVER);
        assert_eq!(cluster.deletion(&resource).unwrap_err().reason(), Reason::VolumesInUse);
        let failing = cluster.with_hooks(vec![Hook::add("fails", |_| Err("no".into()))]);
        assert_eq!(failing.deletion(&resource).unwrap_err().reason(), Reason::HookFailed);
    }

    #[test]
    fn an_upgrade_restarts_the_workloads_and_an_equal_spec_does_nothing() {
        let (old, cluster) = (driver(&json!({})), Rehearsal::new(Context::new("ns")).with_mounted_volume(DRIVER));
        let outcome = cluster.change(&old, &driver(&json!({"plugin": {"image": "disk:v2"}}))).unwrap();
        assert_eq!(outcome.restarted.iter().map(|id| &*id.kind).collect::<Vec<_>>(), ["Deployment", "DaemonSet"]);
        assert_eq!(cluster.change(&old, &old), Ok(Outcome::default()));
    }
}
