//! What applying some resources would lead to, found by running the operator's own reconciles on the dry-run client.

mod library;
mod rights;
mod submit;

use std::sync::Arc;

use csikeeper_core::inspect::plan::report::{self, Report};
use csikeeper_core::inspect::plan::{Remark, ResourcePlan};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::model::refusal::Cause;
use csikeeper_core::object::defines;
use csikeeper_core::reconcile::status::config::OBSERVATION_FAILED;
use csikeeper_core::render::settings::observation::{self, Observers};
use csikeeper_core::{Object, ObjectId, Problem, Reason};
use serde_json::json;

use self::submit::submit;
use super::doctor;
use crate::Operator;
use crate::cluster::client::{self, Api, Kind};
use crate::cluster::connection::Connection;
use crate::cluster::dry_run::DryRunClient;
use crate::metrics::Metrics;
use crate::reconciler::Reconciler;
use crate::reconciler::kind::ManagedKind;
use crate::reconciler::settings::Published;
use crate::tasks::settings::{self, SettingsTask};
use crate::tasks::trigger::Trigger;

/// How often a plan is begun, if the objects change under it.
const ATTEMPTS: u32 = 10;

/// What is to be applied, and to which operator.
#[derive(Debug, Default)]
pub struct Proposal {
    /// Resources and a StorageConfig, in the order in which to take them.
    pub resources: Vec<Object>,
    /// Other objects that are applied with them, such as Secrets.
    pub companions: Vec<Object>,
    /// The operator's Namespace and CRDs, which are taken to exist.
    pub foundations: Vec<Object>,
    /// The user that the operator runs as, if its rights are to be checked.
    pub operator_user: Option<String>,
}

/// What applying some resources would do. It displays as `csikeeper plan` prints it, and serializes as that command's
/// `-o json`.
#[non_exhaustive]
pub struct Plan {
    #[doc(hidden)]
    pub report: Report,
    /// What concerns no one resource.
    #[doc(hidden)]
    pub notes: Vec<String>,
}

/// What the reconciles of a proposal have written.
#[derive(Default)]
struct Draft {
    /// One for each resource of the proposal, then one for each other resource that its companions or settings change.
    resources: Vec<ResourcePlan>,
    /// The companions, as the server would keep them.
    companions: Vec<Object>,
    /// What concerns no one resource.
    notes: Vec<String>,
}

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user may not read, or try out, something that the operator would.
    #[error("a right is missing: {0}; a plan is made of dry runs, which need the same rights as the writes")]
    Denied(String),
    /// A request has failed.
    #[error("{0}")]
    Failed(String),
    /// Objects kept changing under the plan, as they do while the operator is at work on them.
    #[error("the cluster kept changing while the plan was made; run the command again")]
    Outdated,
}

/// Writes nothing to the cluster.
pub async fn plan(operator: Operator, proposal: &Proposal) -> Result<Plan, Error> {
    let api = Api { client: operator.client.clone() };
    let Draft { resources, companions, notes } = draft(operator, proposal).await?;
    let written = resources.iter().flat_map(|planned| &planned.writes).filter_map(|write| write.after.clone());
    let provided: Vec<Object> = companions.into_iter().chain(written).collect();
    let changes: Vec<_> = resources.iter().map(|planned| report::change(planned, &provided)).collect();
    let findings = doctor::check_changes(api, &changes).await.map_err(|error| Error::Failed(error.to_string()))?;
    Ok(Plan { report: Report::new(resources, findings), notes })
}

async fn draft(operator: Operator, proposal: &Proposal) -> Result<Draft, Error> {
    let Operator { client: cluster, options, kinds, settings: mut setup, .. } = operator;
    let observers = std::mem::take(&mut setup.observers);
    let once = async |proposal: &Proposal, bystanders| {
        let observers = Observers::new(observers.clone()).map_err(Error::Failed)?;
        let dry_run = DryRunClient::new(cluster.clone());
        let connection = Connection::for_plan(Api { client: dry_run.client() }, options.clone().into_identity());
        let planner = Planner { connection, dry_run, kinds: kinds.clone(), settings: Published::default() };
        let result = Box::pin(planner.all(proposal, observers, bystanders)).await;
        planner.dry_run.denial().map_or(result, |denial| Err(Error::Denied(denial))).map(|plan| (planner, plan))
    };
    let attempt = async |proposal: &Proposal, bystanders: Option<Vec<ObjectId>>| {
        for _ in 1..ATTEMPTS {
            match once(proposal, bystanders.clone()).await {
                Err(Error::Outdated) => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
                outcome => return outcome,
            }
        }
        once(proposal, bystanders).await
    };
    let (planner, mut plan) = attempt(proposal, None).await?;

    // Another resource may have a change waiting that has nothing to do with the proposal.
    let mut bystanders = plan.resources.split_off(proposal.resources.len());
    if !bystanders.is_empty() {
        let nothing = Proposal { foundations: proposal.foundations.clone(), ..Proposal::default() };
        let (_, anyway) = attempt(&nothing, Some(bystanders.iter().map(|it| it.resource.clone()).collect())).await?;
        let effects = |it: &ResourcePlan| json!([it.resource, it.changes, it.restarts]);
        bystanders.retain(|planned| anyway.resources.iter().all(|other| effects(other) != effects(planned)));
        plan.resources.extend(bystanders);
    }
    if let Some(user) = &proposal.operator_user {
        rights::check(&Api { client: cluster }, &planner.connection, user, &mut plan.resources).await;
    }
    Ok(plan)
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        if error.code() == Some(409) { Self::Outdated } else { Self::Failed(error.to_string()) }
    }
}

struct Planner {
    connection: Arc<Connection>,
    dry_run: Arc<DryRunClient>,
    kinds: Vec<Arc<ManagedKind>>,
    settings: Published,
}

impl Planner {
    /// With `bystanders`, those are the other resources to plan.
    async fn all(
        &self,
        proposal: &Proposal,
        observers: Observers,
        bystanders: Option<Vec<ObjectId>>,
    ) -> Result<Draft, Error> {
        let mut plan = Draft::default();
        let mut assumed = Vec::new();
        for object in &proposal.foundations {
            let kind = self.kind(object).await?;
            if self.connection.api.get(&kind, &object.id()).await?.is_none() {
                self.dry_run.assume(&kind.path(&object.id()), object.json().clone());
                assumed.push(object);
            }
        }
        for object in &proposal.companions {
            self.accompany(object, &mut plan).await?;
        }
        for resource in &proposal.resources {
            let mut planned = self.propose(resource).await?;
            if assumed.iter().any(|crd| defines(crd, resource)) {
                let flag = if resource.group() == "csikeeper.io" { "" } else { " --pmem" };
                let message = format!("the cluster lacks its CRD; run `csikeeper install{flag}` before you apply it");
                planned.notes.push(Problem::new(Reason::MissingReference, message).into());
            }
            plan.resources.push(planned);
        }

        let (observing, settings) = ((observers, settings::Setup::default()), self.settings.clone());
        let task =
            SettingsTask::new(self.connection.clone(), observing, settings, Metrics::default(), Trigger::default());
        let unobserved = task.once().await?;
        let kind = observation::storage_config().kind;
        let config = plan.resources.iter_mut().find(|planned| planned.resource.kind == kind);
        let reaches_others = config.is_some() || !proposal.companions.is_empty();
        if let Some(config) = config {
            let failed = |message| Remark { reason: OBSERVATION_FAILED.into(), message };
            config.problems.extend(unobserved.into_iter().map(failed));
        } else {
            plan.notes.extend(unobserved.iter().map(|cause| format!("a setting keeps its last value: {cause}")));
        }

        for planned in plan.resources.iter_mut().filter(|planned| planned.problems.is_empty()) {
            self.reconcile(planned).await?;
        }
        let bystanders = match bystanders {
            None if reaches_others => self.bystanders(&plan.resources).await?,
            given => given.unwrap_or_default(),
        };
        for id in bystanders {
            let mut planned = ResourcePlan::new(id);
            self.reconcile(&mut planned).await?;
            plan.resources.extend(Some(planned).filter(ResourcePlan::changes_anything));
        }
        Ok(plan)
    }

    async fn accompany(&self, object: &Object, plan: &mut Draft) -> Result<(), Error> {
        let api = &self.connection.api;
        let Some(kind) = self.connection.kind(object.api_version(), object.kind()).await? else {
            plan.notes.push(format!("skipped {}, as the cluster has no such kind yet", object.id()));
            return Ok(());
        };
        match submit(api, &kind, object, api.client.default_namespace()).await {
            Ok(submitted) => {
                plan.notes.extend(submitted.conflict.as_ref().map(ToString::to_string));
                plan.companions.push(submitted.after);
                Ok(())
            }
            Err(client::Error::Refused(refusal)) if refusal.cause == Cause::MissingNamespace => {
                Err(Error::Failed(format!("{}: {}; create it, or add it to the file", object.id(), refusal.message)))
            }
            Err(client::Error::Refused(refusal)) => {
                Err(Error::Failed(refusal.explain(&object.id(), &kind.plural).to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn propose(&self, resource: &Object) -> Result<ResourcePlan, Error> {
        let kind = self.kind(resource).await?;
        let mut planned = ResourcePlan::new(kind.id(None, resource.name()));
        match submit(&self.connection.api, &kind, resource, "").await {
            Ok(submitted) => {
                planned.apply(submitted.before.as_ref(), &submitted.after);
                planned.notes.extend(submitted.conflict.map(Into::into));
            }
            Err(client::Error::Refused(refusal)) => {
                planned.problems.push(refusal.explain(&planned.resource, &kind.plural).into());
            }
            Err(error) => return Err(error.into()),
        }
        Ok(planned)
    }

    async fn reconcile(&self, planned: &mut ResourcePlan) -> Result<(), client::Error> {
        let id = &planned.resource;
        let manages = |managed: &&Arc<ManagedKind>| id.is(managed.source.kind.group(), &managed.source.kind.name);
        let Some(managed) = self.kinds.iter().find(manages) else { return Ok(()) };
        let owner = Owner::of(id);
        self.dry_run.take_writes();
        let (settings, metrics) = (self.settings.clone(), Metrics::default().recorder(&owner));
        let mut reconciler =
            Reconciler::new(&self.connection, managed.clone(), owner, settings, metrics, Arc::default());
        Box::pin(reconciler.plan(planned, || self.dry_run.take_writes())).await
    }

    /// The resources in the cluster that are not in the proposal.
    async fn bystanders(&self, proposed: &[ResourcePlan]) -> Result<Vec<ObjectId>, client::Error> {
        let mut ids = Vec::new();
        for kind in self.kinds.iter().map(|managed| &managed.source.kind) {
            if self.connection.kind(&kind.api_version, &kind.name).await?.is_some() {
                ids.extend(self.connection.api.list(kind).await?.iter().map(Object::id));
            }
        }
        ids.retain(|id| !proposed.iter().any(|planned| planned.resource == *id));
        Ok(ids)
    }

    async fn kind(&self, object: &Object) -> Result<Arc<Kind>, Error> {
        let (id, version) = (object.id(), object.api_version());
        let kind = self.connection.kind(version, object.kind()).await?;
        kind.ok_or_else(|| {
            Error::Failed(format!("{id}: the cluster has no such kind in {version}; correct apiVersion"))
        })
    }
}
