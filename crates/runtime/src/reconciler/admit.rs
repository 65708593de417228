//! Admission: rendering the spec, and making its revision the target if all of it is valid.

use std::sync::Arc;

use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::admit::{self, Candidate, Screening, Validation};
use csikeeper_core::state::{ChartRecord, Revision};
use csikeeper_core::{Context, Input, Problem, Reason, reconcile};

use super::apply::{Checked, Checks, Trust, VerdictCache, check, execute, recall};
use super::chart::{self, ChartCache};
use super::driver::Reconcile;
use super::kind::{Decoded, ManagedKind};
use super::settings::Published;
use crate::cluster::client::{Error, Failure};

/// What the resource's objects are rendered from.
pub(super) struct Spec<'a> {
    pub(super) operand: Result<Box<dyn Decoded>, Problem>,
    pub(super) kind: &'a ManagedKind,
    pub(super) settings: &'a Published,
}

pub(super) struct Admission {
    /// The spec's revision or a pinned one, unless it was refused.
    pub(super) revision: Option<Arc<Revision>>,
    /// What validation has found out, so that applying need not ask again.
    pub(super) checks: Checks,
    /// Whether a person has said that the rollout is to count as done.
    pub(super) promoted: bool,
}

/// The state is saved at the end, so the inventory lists every object of a new target before any is created.
pub(super) async fn admit(
    run: &mut Reconcile<'_>,
    (verdicts, charts): (&mut VerdictCache, &mut ChartCache),
    spec: Spec<'_>,
) -> Result<Admission, Error> {
    let (orders, _) = run.decide(admit::obey).await?;
    let candidate = match orders.pinned {
        Ok(Some(pinned)) if orders.is_edited => review_pin(run, charts, spec, pinned).await,
        Ok(Some(pinned)) => Ok(pinned),
        Ok(None) => render(run, charts, spec).await,
        Err(problem) => Err(problem.into()),
    };
    let is_pinned = candidate.as_ref().is_ok_and(|candidate| candidate.is_pinned);
    if is_pinned {
        run.report.findings.problems.extend(orders.notice);
    }
    let mut admission = Admission { revision: None, checks: Checks::new(), promoted: orders.promoted };
    match candidate {
        Ok(candidate) => match judge(run, verdicts, &candidate).await? {
            Ok(checks) => (admission.revision, admission.checks) = (Some(candidate.revision), checks),
            Err(problems) => run.report.findings.problems.extend(problems),
        },
        Err(Failure::Problem(problem)) => run.report.findings.problems.push(problem),
        Err(Failure::Request(error)) => return Err(error),
    }
    if run.request.settings.chart.is_some() || run.state().chart != ChartRecord::default() {
        let admitted = admission.revision.as_deref().filter(|_| !is_pinned);
        let (notes, _) = run.decide(|request, state, _| Ok(reconcile::chart::settle(request, state, admitted))).await?;
        run.report.findings.notes.extend(notes);
    }
    run.save().await?;
    Ok(admission)
}

/// The spec's revision if an edit has changed it, and otherwise the pinned one. An invalid edit changes nothing.
async fn review_pin(
    run: &mut Reconcile<'_>,
    charts: &mut ChartCache,
    spec: Spec<'_>,
    pinned: Candidate,
) -> Result<Candidate, Failure> {
    match render(run, charts, spec).await {
        Ok(rendered) => {
            let (stays, _) = run.decide(|request, state, _| Ok(admit::review_pin(request, state, &rendered))).await?;
            Ok(if stays { pinned } else { rendered })
        }
        Err(Failure::Problem(problem)) => {
            run.report.findings.problems.push(problem);
            Ok(pinned)
        }
        failure => failure,
    }
}

/// Reads what the resource and its hooks have declared as their inputs, and renders it.
async fn render(
    run: &mut Reconcile<'_>,
    charts: &mut ChartCache,
    Spec { operand, kind, settings }: Spec<'_>,
) -> Result<Candidate, Failure> {
    let (operand, request) = (operand?, run.request);
    let default = kind.serving.namespace.as_ref().unwrap_or(&request.operator_namespace);
    let (namespace, _) =
        run.decide(|request, state, facts| admit::fix_namespace(request, state, default, facts)).await?;
    let mut context = Context::new(namespace?);
    context.defaults.clone_from(&kind.serving.defaults);
    context.observed = settings.loaded().await?;
    context.own_image.clone_from(&request.own_image);

    let hooks = [kind.hooks.clone(), operand.hooks()].concat();
    let declared = hooks.iter().flat_map(|hook| hook.inputs().iter().cloned());
    for input in declared.chain(operand.inputs()).collect::<Vec<_>>() {
        let objects = run.cluster.select(&input, &context.namespace, run.reads).await;
        context.provide(input.clone(), objects.map_err(|error| explain(&input, error))?);
    }
    let mut secret_values = None;
    if let Some(spec) = &request.settings.chart {
        let render = Box::pin(chart::objects(run, charts, spec, &context.observed)).await?;
        render.teach(&mut run.report.findings.secret);
        (context.chart, secret_values) = (Some(render.objects.as_slice().into()), render.secret_values.clone());
    }
    let objects = operand.render(&hooks, &context)?;
    run.report.findings.problems.extend(operand.faults(&context));
    let rendered = Candidate::of(sealed(run, Revision::new(objects), secret_values).await?);
    Ok(run.ask(|_, state, facts| admit::or_the_failed_one(state, &rendered, facts)).await?)
}

/// The revision, to be stored sealed if it may hold a chart's secret values.
async fn sealed(
    run: &mut Reconcile<'_>,
    revision: Revision,
    secret_values: Option<Vec<String>>,
) -> Result<Revision, Error> {
    let Some(values) = secret_values else { return Ok(revision) };
    Ok(revision.sealed(&*run.journal.hash_key(run.reads).await?, values))
}

/// Stores and accepts a candidate, or gives every reason why it is refused.
async fn judge(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    candidate: &Candidate,
) -> Result<Result<Checks, Vec<Problem>>, Error> {
    let screening = run.ask(|request, state, facts| admit::screen(request, state, candidate, facts)).await?;
    let (mut checks, mut baseline) = (Checks::new(), None);
    match run.act(screening).await?.0 {
        Screening::Known => {}
        Screening::Refused(problems) => return Ok(Err(problems)),
        Screening::New(holds) => {
            let mut validation = run.ask(|_, state, facts| Validation::new(state, facts)).await?;
            validation.problems = holds;
            validate(run, verdicts, candidate, &mut validation, &mut checks).await?;
            if !validation.problems.is_empty() {
                return Ok(Err(validation.problems));
            }
            if let Some(live) = validation.into_baseline() {
                baseline = Some(sealed(run, live, candidate.revision.secret_values.clone()).await?);
            }
        }
    }
    for revision in baseline.iter().chain([&*candidate.revision]) {
        run.journal.save_revision(revision, run.reads).await?;
    }
    run.decide(|request, state, facts| admit::accept(request, state, (candidate, baseline.as_ref()), facts)).await?;
    Ok(Ok(checks))
}

/// Gives each object an ownership check and a dry run. Missing Namespaces and CRDs are created on the way.
async fn validate<'a>(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    candidate: &'a Candidate,
    validation: &mut Validation<'a>,
    checks: &mut Checks,
) -> Result<(), Error> {
    let objects: Vec<_> = candidate.objects().into_iter().map(|object| (object, Digest::of(object))).collect();
    for &(object, digest) in &objects {
        if let Some(verdict) = recall(run, verdicts, object, digest).await {
            validation.recall(&verdict);
        }
    }
    if !validation.problems.is_empty() {
        return Ok(());
    }
    let neighbours = &candidate.revision.objects;
    for (object, digest) in objects {
        if validation.skips(object) {
            continue;
        }
        let mut checked = check(run, verdicts, (object, digest), neighbours, Trust::New).await?;
        if matches!(&checked, Checked::Pending(_, write, _) if Validation::sends_now(object, write)) {
            checked = Checked::Known(execute(run, verdicts, checked, neighbours).await?);
        }
        match &checked {
            Checked::Known(verdict) => validation.settled(object, verdict),
            Checked::Pending(_, write, _) => validation.pending(object, write),
        }
        checks.insert(digest, checked);
    }
    Ok(())
}

fn explain(input: &Input, error: Error) -> Failure {
    match error.code() {
        Some(403) => {
            Problem::new(Reason::Forbidden, format!("cannot read {input}: {error}; grant list and watch")).into()
        }
        Some(400) => Problem::invalid(format!("cannot read {input}: {error}")).into(),
        _ => error.into(),
    }
}
