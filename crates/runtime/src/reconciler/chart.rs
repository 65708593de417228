//! The objects of `spec.chart`: from a stored render, or from Helm, which runs beside the reconciles.

use std::sync::Arc;

use csikeeper_core::api::ChartSpec;
use csikeeper_core::api::annotations::RETRY;
use csikeeper_core::chart::{Access, Rendering, unavailable};
use csikeeper_core::object::Digest;
use csikeeper_core::observer::ObservedConfig;
use csikeeper_core::reconcile::Mode;
use csikeeper_core::reconcile::chart::{self, Order, Rendered};
use csikeeper_core::state::Revision;
use csikeeper_core::{Problem, Reason};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::driver::Reconcile;
use crate::cluster::client::Failure;
use crate::cluster::time::backoff;
use crate::helm::{Caller, CapabilityReader, Helm};

type Outcome = Result<Arc<Rendered>, Problem>;

/// The attempts at the render that the spec asks for, until it is stored.
#[derive(Default)]
pub(super) struct ChartCache {
    attempts: Option<Attempts>,
    /// Whether the present reconcile has asked for them.
    used: bool,
}

#[derive(Default)]
struct Attempts {
    /// The digest of all that could change their outcome.
    question: Digest,
    /// Dropping the task kills Helm.
    running: Option<(JoinSet<()>, watch::Receiver<Option<Outcome>>)>,
    failures: u32,
    /// The last failure, and when to try again.
    failed: Option<(Problem, Instant)>,
}

impl ChartCache {
    /// Stops what the reconcile had no use for, and says when to try again.
    pub(super) fn end(&mut self) -> Option<Instant> {
        let used = std::mem::take(&mut self.used);
        self.attempts.take_if(|_| !used);
        let waiting = self.attempts.as_ref().filter(|attempts| attempts.running.is_none())?;
        waiting.failed.as_ref().map(|(_, time)| *time)
    }
}

/// The stored render of the spec. Until there is one, the problem says that Helm is at work, or why it has failed.
pub(super) async fn objects(
    run: &mut Reconcile<'_>,
    cache: &mut ChartCache,
    spec: &ChartSpec,
    observed: &ObservedConfig,
) -> Result<Arc<Revision>, Failure> {
    let order = run.ask(|request, state, facts| chart::order(request, state, spec, facts)).await??;
    order.inputs.secret.iter().for_each(|value| run.report.findings.secret.learn_value(value));
    if run.request.mode == Mode::Plan {
        // A plan shows the live objects too, which may hold the values of an earlier render.
        for id in chart::revisions(run.state()) {
            let revision = run.ask(|_, _, facts| Ok(facts.revision(Some(&id))?.cloned())).await?;
            revision.inspect(|revision| revision.teach(&mut run.report.findings.secret));
        }
    }
    for render in chart::stored(run.state(), &order) {
        if run.cluster.still_serves(&render.apis).await?
            && let Some(revision) = run.ask(|_, _, facts| Ok(facts.revision(Some(&render.revision))?.cloned())).await?
        {
            run.decide(|_, state, _| Ok(chart::record(state, spec, &render))).await?;
            return Ok(revision);
        }
    }
    let access = run.ask(|request, state, facts| chart::access(request, state, (spec, observed), facts)).await??;
    let rendered = attempt(run, cache, &order, access).await?;
    let (render, revision) =
        run.ask(|request, state, facts| chart::conclude(request, state, (&order, &rendered), facts)).await?;
    run.journal.save_revision(&revision, run.reads).await?;
    run.decide(|_, state, _| Ok(chart::record(state, spec, &render).saved())).await?;
    cache.attempts = None;
    run.cluster.forget_served();
    // The next reconcile subscribes to the APIs that this render has tested.
    run.reads.expire();
    Ok(revision)
}

async fn attempt(run: &mut Reconcile<'_>, cache: &mut ChartCache, order: &Order, access: Access) -> Outcome {
    let (reader, wake) = run.cluster.for_render();
    if run.request.mode == Mode::Plan {
        return Box::pin(render(order.clone(), access, reader, Caller::Command)).await;
    }
    let question = Digest::of(&(&order.key, &order.digest, &access, run.request.resource.annotation(RETRY)));
    cache.attempts.take_if(|attempts| attempts.question != question);
    cache.used = true;
    let attempts = cache.attempts.get_or_insert_with(|| Attempts { question, ..Attempts::default() });
    match attempts.running.as_ref().and_then(|(_, outcome)| outcome.borrow().clone()) {
        Some(Ok(rendered)) => return Ok(rendered),
        Some(Err(problem)) => {
            attempts.failures += 1;
            (attempts.running, attempts.failed) =
                (None, Some((problem, Instant::now() + backoff(attempts.failures + 1))));
        }
        None => {}
    }
    if attempts.running.is_none() && attempts.failed.as_ref().is_none_or(|(_, time)| *time <= Instant::now()) {
        let ((sender, receiver), mut task) = (watch::channel(None), JoinSet::new());
        let rendering = Box::pin(render(order.clone(), access, reader, Caller::Operator));
        task.spawn(async move {
            sender.send_replace(Some(rendering.await));
            wake.notify_one();
        });
        attempts.running = Some((task, receiver));
    }
    // The last failure stands while it is tried again, so that the status does not flicker.
    let failure = attempts.failed.as_ref().map(|(problem, _)| problem.clone());
    Err(failure.unwrap_or_else(|| Problem::new(Reason::Deploying, format!("{} is being fetched", order.location))))
}

async fn render(order: Order, access: Access, reader: CapabilityReader, finder: Caller) -> Outcome {
    let Order { location, inputs, options, digest, .. } = order;
    let helm = Helm::new(finder)?.limited_as(Caller::Operator);
    let chart = helm.fetch(&location, &access, (digest.as_deref(), "spec.chart.digest")).await?;
    let (capabilities, apis) = reader.read(&chart.contents).await.map_err(|error| {
        unavailable(format!("{location} cannot be rendered, because the cluster's APIs cannot be read: {error}"))
    })?;
    let first = helm.template(&chart, &inputs, &capabilities, None).await?;
    let rendering = Rendering([first, helm.template(&chart, &inputs, &capabilities, None).await?]);
    let invalid = |error: String| Problem::invalid(format!("{location}: {}", inputs.mask(&error)));
    let selected =
        tokio::task::spawn_blocking(move || rendering.select(&options).map_err(|error| error.for_chart_spec()));
    let selection = selected.await.map_err(|error| error.to_string()).flatten().map_err(invalid)?;
    Ok(Arc::new(Rendered { contents: chart.contents, digest: chart.digest, apis, selection }))
}
