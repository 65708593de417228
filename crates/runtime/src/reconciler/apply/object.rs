//! Taking one object to its verdict: finding out what it needs, and then writing it.

use std::sync::Arc;

use csikeeper_core::Object;
use csikeeper_core::model::managed::fingerprint;
use csikeeper_core::model::refusal::Cause;
use csikeeper_core::object::Digest;
use csikeeper_core::object::keys::OWNER_KEY;
use csikeeper_core::reconcile::Write;
use csikeeper_core::reconcile::apply::definition::Migration;
use csikeeper_core::reconcile::apply::{self, Action, Claim, Note, Repair, Verdict, fields};

use super::VerdictCache;
use super::migration::migrate;
use crate::cluster::client::{Error, Failure, Kind};
use crate::cluster::watch::Reads;
use crate::cluster::{Cluster, Located};
use crate::reconciler::driver::Reconcile;

/// How often an object is read again when it changes under a request.
const ATTEMPTS: usize = 4;

pub(in crate::reconciler) enum Checked {
    Known(Verdict),
    /// With the write that the object needs, and the migration that must come before it.
    Pending(Box<Task>, Box<Write>, Option<Migration>),
}

/// One object on its way to a verdict.
pub(in crate::reconciler) struct Task {
    subject: Subject,
    /// What the verdict depends on besides the two objects.
    reads: Reads,
}

struct Subject {
    /// With our marks on it.
    wanted: Object,
    /// That of the object before it was marked.
    digest: Digest,
    kind: Arc<Kind>,
    /// The fingerprint of the live object, if it has our label.
    live: Option<Digest>,
    /// Whether its fields have yet to be taken over, which validation does not do.
    awaits_takeover: bool,
}

/// Whether an object has passed validation before, so that creating it needs no dry run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::reconciler) enum Trust {
    Validated,
    New,
}

/// The remembered verdict on an object, if it still stands. `digest` is that of `object`.
pub(in crate::reconciler) async fn recall(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    object: &Object,
    digest: Digest,
) -> Option<Verdict> {
    // For a kind that was not served there is no cache to ask, and asking discovery would be a request.
    if matches!(verdicts.last(digest)?, Verdict::Unserved(_)) {
        return verdicts.recall(digest, None);
    }
    if verdicts.last(digest)?.is_contested() {
        run.report.contests.postpones(&object.id(), &run.request.clock)?;
    }
    match run.cluster.locate(object, run.reads).await {
        Ok(Located::Served(_, live)) => verdicts.recall(digest, live),
        Ok(Located::Refused(..)) => verdicts.recall(digest, None),
        Ok(Located::Unserved) | Err(_) => None,
    }
}

/// Finds out what an object needs, without changing its content, and during validation without writing to it.
/// `neighbours` are the objects of its revision.
pub(in crate::reconciler) async fn check(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    (object, digest): (&Object, Digest),
    neighbours: &[Object],
    trust: Trust,
) -> Result<Checked, Error> {
    if let Some(verdict) = recall(run, verdicts, object, digest).await {
        return Ok(Checked::Known(verdict));
    }
    let mut reads = run.cluster.reads();
    let (kind, live) = match locate(run, object, &mut reads).await? {
        Ok(found) => found,
        Err(verdict) => {
            verdicts.remember(digest, None, &verdict, reads);
            return Ok(Checked::Known(verdict));
        }
    };
    let subject = Subject { wanted: apply::mark(run.request, object), digest, kind, live, awaits_takeover: false };
    let mut task = Box::new(Task { subject, reads });
    match decide(&mut run.reading_into(&mut task.reads), &mut task.subject, neighbours, trust, live.is_none()).await {
        Ok(Action::Write(write, migration)) => Ok(Checked::Pending(task, write, migration)),
        Ok(Action::Settled(verdict)) => conclude(run, verdicts, *task, Ok(verdict)).await.map(Checked::Known),
        Err(failure) => conclude(run, verdicts, *task, Err(failure)).await.map(Checked::Known),
    }
}

/// Carries out what a check has found. If the object has changed since, it is looked at again.
pub(in crate::reconciler) async fn execute(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    checked: Checked,
    neighbours: &[Object],
) -> Result<Verdict, Error> {
    let (mut task, mut action) = match checked {
        Checked::Known(verdict) => return Ok(verdict),
        Checked::Pending(task, write, migration) => (task, Ok(Action::Write(write, migration))),
    };
    let was_settled = verdicts.last(task.subject.digest).is_some_and(|it| it.problem().is_none() || it.is_contested());
    let (mut on_task, mut attempts) = (run.reading_into(&mut task.reads), 1..ATTEMPTS);
    if task.subject.awaits_takeover {
        action = decide(&mut on_task, &mut task.subject, neighbours, Trust::Validated, false).await;
    }
    let result = loop {
        let written = match action {
            Ok(Action::Write(next, migration)) => {
                write(&mut on_task, &mut task.subject, *next, migration, was_settled).await
            }
            Ok(Action::Settled(verdict)) => break Ok(verdict),
            Err(failure) => break Err(failure),
        };
        if !is_conflict(&written) || attempts.next().is_none() {
            break written;
        }
        action = decide(&mut on_task, &mut task.subject, neighbours, Trust::Validated, false).await;
    };
    conclude(run, verdicts, *task, result).await
}

/// The object's kind and cached fingerprint, or the verdict if there are none. If the kind is not served, `reads`
/// watches for its CRD.
async fn locate(
    run: &mut Reconcile<'_>,
    object: &Object,
    reads: &mut Reads,
) -> Result<Result<(Arc<Kind>, Option<Digest>), Verdict>, Error> {
    let id = object.id();
    let refused = |error| match error {
        Error::Refused(refusal) => Ok(Err(Verdict::refused(&id, "", &refusal))),
        error => Err(error),
    };
    match run.cluster.locate(object, run.reads).await {
        Ok(Located::Served(kind, live)) => return Ok(Ok((kind, live))),
        Ok(Located::Refused(kind, refusal)) if refusal.code == 404 => Cluster::await_watch(&kind, &id, reads).await,
        Ok(Located::Refused(kind, refusal)) => return Ok(Err(Verdict::refused(&id, &kind.plural, &refusal))),
        Ok(Located::Unserved) => {}
        Err(error) => return refused(error),
    }
    run.cluster.await_definition(&id, None, reads).await.map_or_else(refused, |()| Ok(Err(Verdict::unserved(object))))
}

/// With `assume_absent`, the object is read only if a dry run shows that it exists.
async fn decide(
    run: &mut Reconcile<'_>,
    subject: &mut Subject,
    neighbours: &[Object],
    trust: Trust,
    mut assume_absent: bool,
) -> Result<Action, Failure> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        let live = if assume_absent { None } else { run.cluster.get(&subject.kind, &subject.wanted.id()).await? };
        let action = match live {
            Some(live) => compare(run, subject, &live, trust).await,
            None => prepare_creation(run, apply::create(&subject.wanted, neighbours), trust).await,
        };
        if !is_conflict(&action) || attempts.next().is_none() {
            return action;
        }
        assume_absent = false;
    }
}

async fn prepare_creation(run: &mut Reconcile<'_>, write: Write, trust: Trust) -> Result<Action, Failure> {
    if trust == Trust::New
        && let Some(namespace) = run.ask(|_, _, facts| apply::check_creation(&write, true, facts)).await?
    {
        match run.write(namespace).await?.result() {
            Err(rejection) if !rejection.is_conflict() => return Err(rejection.into()),
            _ => run.ask(|_, _, facts| apply::check_creation(&write, false, facts)).await?,
        };
    }
    Ok(Action::Write(Box::new(write), None))
}

async fn compare(
    run: &mut Reconcile<'_>,
    subject: &mut Subject,
    live: &Object,
    trust: Trust,
) -> Result<Action, Failure> {
    subject.saw(live);
    let wanted = &subject.wanted;
    if trust == Trust::New
        && let Some(action) =
            run.ask(|request, state, facts| apply::try_takeover(request, state, wanted, live, facts)).await?
    {
        subject.awaits_takeover = true;
        return Ok(action);
    }
    let (claim, changes) =
        run.decide(|request, state, facts| apply::claim(request, state, wanted, live, facts)).await?;
    changes.result()?;
    match claim {
        Claim::Settled(verdict) => Ok(Action::Settled(verdict)),
        Claim::Manage(body) => {
            Ok(run.ask(|request, _, facts| apply::compare(request, [wanted, &body, live], facts)).await?)
        }
    }
}

async fn write(
    run: &mut Reconcile<'_>,
    subject: &mut Subject,
    write: Write,
    migration: Option<Migration>,
    was_settled: bool,
) -> Result<Verdict, Failure> {
    if let Some((migration, live)) = migration.as_ref().zip(write.live()) {
        let switched = run.write(migration.switch(live)).await?;
        switched.result()?.inspect(|switched| subject.saw(switched));
        migrate(run, migration, live).await?;
    }
    let note = Note::of(run.state(), &subject.wanted, &write, was_settled);
    let edited = write.live().filter(|_| note.repair == Some(Repair::Drift)).cloned();
    if let Some(problem) =
        edited.as_ref().and_then(|live| run.report.contests.postpones(&live.id(), &run.request.clock))
    {
        return Ok(problem.into());
    }
    let changes = run.write(write).await?;
    let written =
        changes.result()?.ok_or_else(|| Error::NoAnswer(format!("{} did not come back", subject.wanted.id())))?;
    subject.saw(written);

    run.report.events.extend(note.event);
    if note.repair.is_some() {
        run.report.metrics.repair();
    }
    if let Some(live) = edited {
        run.report.contests.record(&live, &run.request.clock);
    }
    // An object that had no managed fields gets an entry for its old content, which the next look takes over.
    if fields::take_over(written, written).is_some() {
        run.reads.expire();
    }
    Ok(Verdict::written(written))
}

/// Remembers how a task has ended. A refusal is a problem of this object alone, but having no answer ends the
/// reconcile.
async fn conclude(
    run: &Reconcile<'_>,
    verdicts: &mut VerdictCache,
    Task { mut subject, mut reads }: Task,
    result: Result<Verdict, Failure>,
) -> Result<Verdict, Error> {
    let id = || subject.wanted.id();
    let verdict = match result {
        Ok(verdict) => verdict,
        Err(Failure::Problem(problem)) => problem.into(),
        Err(Failure::Request(Error::Refused(refusal))) if refusal.cause == Cause::MissingDefinition => {
            run.cluster.await_definition(&id(), Some(&subject.kind), &mut reads).await?;
            subject.live = None;
            Verdict::unserved(&subject.wanted)
        }
        Err(Failure::Request(Error::Refused(refusal))) => Verdict::refused(&id(), &subject.kind.plural, &refusal),
        Err(Failure::Request(error)) => return Err(error),
    };
    verdicts.remember(subject.digest, subject.live, &verdict, reads);
    Ok(verdict)
}

impl Subject {
    fn saw(&mut self, live: &Object) {
        self.live = live.label(OWNER_KEY).map(|_| fingerprint(live.json()));
    }
}

fn is_conflict<T>(result: &Result<T, Failure>) -> bool {
    matches!(result, Err(Failure::Request(error)) if error.code() == Some(409))
}
