//! What one object needs, found without changing its content.

use std::sync::Arc;

use csikeeper_core::model::managed::{fingerprint, same_content};
use csikeeper_core::model::ownership::{Ownership, Retention, is_create_only};
use csikeeper_core::model::refusal::{self, Cause};
use csikeeper_core::model::storage::Volume;
use csikeeper_core::object::Digest;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::reconcile::apply::merge::merge_live_fields;
use csikeeper_core::reconcile::apply::{content, owner_references};
use csikeeper_core::reconcile::desired::namespace_for;
use csikeeper_core::reconcile::guard::attachment;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, ObjectId, Problem, Reason};

use super::Pass;
use super::memo::Verdict;
use crate::cluster::client::{Error, Expect, Failure, Kind};
use crate::cluster::watch::views::{self, Definition, Foreign};
use crate::cluster::watch::{Reads, Source};
use csikeeper_core::model::managed::ManagedObject;

/// How often an object is read again when it changes under a request.
pub(super) const ATTEMPTS: usize = 4;

pub(super) enum Checked {
    Known(Verdict),
    Pending(Box<Task>, Action),
}

/// One object on its way to a verdict.
pub(super) struct Task {
    /// With our marks on it.
    pub(super) wanted: Object,
    pub(super) id: ObjectId,
    pub(super) digest: Digest,
    pub(super) kind: Arc<Kind>,
    /// The fingerprint of the live object, if it has our label.
    pub(super) live: Option<Digest>,
    /// What the verdict depends on besides that.
    pub(super) reads: Reads,
}

pub(super) enum Action {
    /// With the UID, if the object is ours.
    Nothing(Option<String>),
    Create(Object),
    Update {
        body: Object,
        live: Object,
    },
    Recreate {
        body: Object,
        live: Object,
    },
}

/// Whether an object has passed validation before, so that creating it needs no dry run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    Validated,
    New,
}

impl Pass<'_> {
    /// The remembered verdict on an object, if it still stands.
    pub(super) async fn recall(&mut self, object: &Object, digest: Digest) -> Result<Option<Verdict>, Error> {
        let live = if self.memory.memos.is_unserved(digest) {
            None
        } else {
            let Ok(Some(kind)) = self.kind_of(object).await else { return Ok(None) };
            self.cached(&kind, &object.id()).await.ok().flatten()
        };
        Ok(self.memory.memos.recall(digest, live).cloned())
    }

    /// `digest` is that of `object`.
    pub(super) async fn check(
        &mut self,
        object: &Object,
        digest: Digest,
        revision: &Revision,
        trust: Trust,
    ) -> Result<Checked, Error> {
        if let Some(verdict) = self.recall(object, digest).await? {
            return Ok(Checked::Known(verdict));
        }
        let id = object.id();
        let mut reads = self.shared.watches.reads(&self.memory.wake);
        let (kind, live) = match self.locate(object, &mut reads).await {
            Ok(found) => found,
            Err(failure) => {
                let problem = explain(&id, "", failure)?;
                self.memory.memos.remember(digest, None, Err(problem.clone()), reads);
                return Ok(Checked::Known(Err(problem)));
            }
        };
        let mut wanted = object.clone();
        self.memory.owner.mark(&mut wanted);
        self.refer(&mut wanted);
        let mut task = Box::new(Task { wanted, id, digest, kind, live, reads });
        match self.decide(&mut task, revision, trust, live.is_none()).await {
            Ok(Action::Nothing(uid)) => self.conclude(*task, Ok(uid)).await.map(Checked::Known),
            Ok(action) => Ok(Checked::Pending(task, action)),
            Err(failure) => self.conclude(*task, Err(failure)).await.map(Checked::Known),
        }
    }

    /// Remembers how a task has ended.
    pub(super) async fn conclude(
        &mut self,
        mut task: Task,
        result: Result<Option<String>, Failure>,
    ) -> Result<Verdict, Error> {
        let verdict = match result {
            Ok(uid) => Ok(uid),
            Err(Failure::Request(Error::Refused(status))) if status.cause == Cause::MissingDefinition => {
                self.shared.discovery.forget(&task.kind);
                task.reads.topic::<Definition>(&views::definitions(), &task.id.group).await?;
                task.live = None;
                Err(refusal::unserved(&task.wanted))
            }
            Err(failure) => Err(explain(&task.id, &task.kind.plural, failure)?),
        };
        self.memory.memos.remember(task.digest, task.live, verdict.clone(), task.reads);
        Ok(verdict)
    }

    /// With `assume_absent`, the object is read only if a create shows that it exists.
    pub(super) async fn decide(
        &mut self,
        task: &mut Task,
        revision: &Revision,
        trust: Trust,
        mut assume_absent: bool,
    ) -> Result<Action, Failure> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let live = if assume_absent { None } else { self.shared.api.get(&task.kind, &task.id).await? };
            let result = match live {
                Some(live) => self.compare(task, live).await,
                None => self.prepare_create(task, revision, trust).await,
            };
            match result {
                Err(Failure::Request(error)) if error.code() == Some(409) && attempts.next().is_some() => {}
                result => return result,
            }
            assume_absent = false;
        }
    }

    /// Applies an object, after creating its namespace if that is missing. `objects` are those that will be in it.
    pub(super) async fn apply_in_namespace(
        &self,
        kind: &Kind,
        object: &Object,
        expect: Expect<'_>,
        objects: &[Object],
    ) -> Result<Object, Error> {
        match self.shared.api.apply(kind, object, expect).await {
            Err(error) => self.supply_namespace(object, objects, error).await?,
            written => return written,
        }
        self.shared.api.apply(kind, object, expect).await
    }

    /// Creates the object's namespace if its absence is what `error` is about.
    async fn supply_namespace(&self, object: &Object, objects: &[Object], error: Error) -> Result<(), Error> {
        let lacking = matches!(&error, Error::Refused(status) if status.cause == Cause::MissingNamespace);
        let namespace = object.namespace().filter(|_| lacking).and_then(|name| namespace_for(name, objects));
        let kind = views::namespaces().kind;
        match self.shared.api.apply(&kind, &namespace.ok_or(error)?, Expect::Absent).await {
            Err(error) if error.code() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }

    /// Refuses a change of `attachRequired` while the driver has volumes.
    pub(super) async fn guard_attachment(old: &Object, new: &Object, reads: &mut Reads) -> Result<(), Failure> {
        if attachment::changes_attachment(old, new)
            && let Some(volume) = reads.topic::<Volume>(&views::volumes(), new.name()).await?.first()
        {
            return Err(attachment::attachment_in_use(&new.id(), &volume.name).into());
        }
        Ok(())
    }

    pub(super) fn saw(&self, task: &mut Task, live: &Object) {
        self.shared.watches.offer::<ManagedObject>(&views::children(&task.kind), live);
        if live.is("", "ConfigMap") {
            self.shared.watches.offer::<content::Content>(&views::content(&task.id), live);
        }
        task.live = live.label(OWNER_KEY).map(|_| fingerprint(live.json()));
    }

    pub(super) async fn kind_of(&self, object: &Object) -> Result<Option<Arc<Kind>>, Error> {
        self.shared.discovery.kind(&self.shared.api, object.api_version(), object.kind()).await
    }

    async fn cached(&mut self, kind: &Kind, id: &ObjectId) -> Result<Option<Digest>, Error> {
        let child = self.reads.get::<ManagedObject>(&views::children(kind), id).await;
        if child.as_ref().is_err_and(|error| error.code() == Some(404)) {
            self.shared.discovery.forget(kind);
        }
        Ok(child?.map(|child| child.fingerprint))
    }

    /// The object's kind and cached fingerprint. If the kind is not served, `reads` watches for its CRD.
    async fn locate(&mut self, object: &Object, reads: &mut Reads) -> Result<(Arc<Kind>, Option<Digest>), Failure> {
        let id = object.id();
        if let Some(kind) = self.kind_of(object).await? {
            match self.cached(&kind, &id).await {
                Ok(live) => return Ok((kind, live)),
                Err(error) if error.code() == Some(404) => {
                    // The failed watch recovers when the CRD is back, but only after a delay of its own.
                    reads.get::<ManagedObject>(&views::children(&kind), &id).await.ok();
                }
                Err(error) => return Err(explain(&id, &kind.plural, error.into())?.into()),
            }
        }
        reads.topic::<Definition>(&views::definitions(), object.group()).await?;
        Err(refusal::unserved(object).into())
    }

    async fn prepare_create(&mut self, task: &Task, revision: &Revision, trust: Trust) -> Result<Action, Failure> {
        let body = merge_live_fields(&task.wanted, None);
        if trust == Trust::New
            && let Err(error) = self.shared.api.dry_run_create(&task.kind, &body).await
        {
            self.supply_namespace(&body, &revision.objects, error).await?;
            self.shared.api.dry_run_create(&task.kind, &body).await?;
        }
        Ok(Action::Create(body))
    }

    async fn compare(&mut self, task: &mut Task, live: Object) -> Result<Action, Failure> {
        self.saw(task, &live);
        let uid = live.text("/metadata/uid").unwrap_or_default().to_owned();
        let ours = self.may_manage(task, &live).await?;
        if Self::keeps_definition(task, &live, ours).await? {
            return Ok(Action::Nothing((ours && task.live.is_some()).then_some(uid)));
        }
        if !ours || is_create_only(&task.wanted) || self.is_being_orphaned(&live).await? {
            return Ok(Action::Nothing(ours.then_some(uid)));
        }
        if live.text("/metadata/deletionTimestamp").is_some() {
            self.watch_by_name(task).await?;
            let message = format!("{} is being deleted, and is created again once its finalizers let it go", task.id);
            return Err(Problem::new(Reason::Deploying, message).into());
        }

        self.note_release(&task.wanted, &live);

        let body = self.keep(merge_live_fields(&task.wanted, Some(&live)), &live)?;
        let api = &self.shared.api;
        // An edit can make the apply itself invalid, so the fields are taken over before the dry run.
        if let Some(entries) = self.fields_to_take(&body, &live) {
            api.set_metadata(&task.kind, &live, "managedFields", entries).await?;
            tracing::debug!("took over edited fields of {}", task.id);
        }
        if self.must_migrate(task, &body, &live).await? {
            return Ok(Action::Update { body, live });
        }
        match api.dry_run(&task.kind, &body, Expect::Uid(&uid)).await {
            Ok(result) if same_content(&result, &live) => Ok(Action::Nothing(Some(uid))),
            Ok(result) if content::is_held(&task.wanted, &live, &result) => Ok(Action::Nothing(Some(uid))),
            Ok(_) => Ok(Action::Update { body, live }),
            Err(Error::Refused(status)) if status.calls_for_recreation(&task.id) => {
                api.dry_run_replacement(&task.kind, &body).await?;
                Self::guard_attachment(&live, &body, &mut task.reads).await?;
                Ok(Action::Recreate { body, live })
            }
            Err(error) => {
                // A wrong value is a better thing to report than the fact that the field cannot change.
                if error.code() == Some(422) && task.id.group == "storage.k8s.io" {
                    api.dry_run_replacement(&task.kind, &body).await?;
                }
                Err(error.into())
            }
        }
    }

    /// Whether the object is ours or is to be adopted. If not, it is used as it is, or is a conflict.
    async fn may_manage(&mut self, task: &mut Task, live: &Object) -> Result<bool, Failure> {
        let create_only = is_create_only(&task.wanted);
        let claim = self.memory.owner.claim(live, self.state.uid(&task.id));
        let owner_exists = match &claim {
            Ownership::Ours if task.live.is_some() || !create_only => return Ok(true),
            Ownership::Unmarked if self.controls(live) && !create_only => return Ok(true),
            Ownership::Other(owner) => self.memory.controller.may_have(owner, &mut task.reads).await?,
            Ownership::Ours | Ownership::Unmarked => false,
        };
        if self.settings.adopt && !owner_exists && !create_only {
            return Ok(true);
        }
        self.watch_by_name(task).await?;
        if create_only || Retention::of(&task.id) == Retention::Shared {
            return Ok(claim == Ownership::Ours);
        }
        if self.conventions().owner_references && !owner_exists {
            return Err(owner_references::conflict(&self.resource, live).into());
        }
        Err(claim.conflict(live, owner_exists).into())
    }

    /// Without our label, the object is in no watch that would show it going.
    async fn watch_by_name(&mut self, task: &mut Task) -> Result<(), Error> {
        if task.live.is_none() {
            let source = Source::one((*task.kind).clone(), &task.id);
            if task.reads.get::<Foreign>(&source, &task.id).await?.is_none() {
                task.reads.expire();
            }
        }
        Ok(())
    }
}

/// An answer from the server is a problem of this object alone. Having none ends the pass.
pub(super) fn explain(id: &ObjectId, plural: &str, failure: Failure) -> Result<Problem, Error> {
    match failure {
        Failure::Problem(problem) => Ok(problem),
        Failure::Request(Error::Refused(status)) => Ok(status.explain(id, plural)),
        Failure::Request(error) => Err(error),
    }
}
