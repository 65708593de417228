//! Issuing, renewing and rotating the certificates of `spec.tls`.

use std::collections::HashMap;

use csikeeper_core::api::TlsSpec;
use csikeeper_core::model::kind::SECRET;
use csikeeper_core::reconcile::ChangeSet;
use csikeeper_core::reconcile::certificates::{self, Basis};
use csikeeper_core::reconcile::events::Event;
use csikeeper_core::reconcile::status::{self, Part};
use csikeeper_core::render::tls;
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, ObjectId, Problem};
use csikeeper_pki::Config;
use jiff::Timestamp;

use super::driver::Reconcile;
use super::pull_secrets::record_secret;
use crate::cluster::client::{Error, Failure};

/// Timers stand still while a machine is suspended, and certificates expire by the wall clock.
const LONGEST_SLEEP_SECONDS: i64 = 600;

#[derive(Default)]
pub(super) struct CertificateCache {
    /// The last result and the time of the next check. It stands until its basis changes, because handshakes are slow.
    last: Option<(Basis, Part, Option<Timestamp>)>,
    /// The resource version of the last write to each Secret, by which someone else's is noticed.
    written: HashMap<ObjectId, String>,
}

/// Returns the certificates' part in status, if the resource has any. `running` are the revisions whose workloads may
/// be running, with the target first.
pub(super) async fn keep(
    run: &mut Reconcile<'_>,
    cache: &mut CertificateCache,
    running: &[&Revision],
) -> Result<Option<Part>, Error> {
    let Some(spec) = run.state().tls.clone() else {
        cache.last = None;
        run.report.metrics.certificates(Vec::new());
        return Ok(None);
    };
    match Box::pin(certify(run, cache, &spec, running)).await {
        Ok(part) => Ok(Some(part)),
        Err(Failure::Problem(problem)) => Ok(Some(Part { faults: vec![problem], ..Part::new(tls::COMPONENT) })),
        Err(Failure::Request(error)) => Err(error),
    }
}

async fn certify(
    run: &mut Reconcile<'_>,
    cache: &mut CertificateCache,
    spec: &TlsSpec,
    running: &[&Revision],
) -> Result<Part, Failure> {
    let config = tls::config(spec)?;
    let ids = certificates::secrets(run.request, run.state());
    // Another issuer that keeps the same Secret would otherwise be answered as fast as it writes.
    if let Some(problem) = ids.iter().find_map(|id| run.report.contests.postpones(id, &run.request.clock)) {
        return Err(problem.into());
    }
    run.decide(|_, state, _| Ok(certificates::release_sources(state, spec))).await?;
    for id in ids {
        let claimed = run.decide(|request, state, facts| certificates::claim(request, state, &id, facts)).await?;
        record(run, cache, &id, claimed)?.inspect(|written| run.report.contests.record(written, &run.request.clock));
    }

    let basis = run.ask(|request, state, facts| Basis::of(request, state, spec, running, facts)).await?;
    let now = Timestamp::now();
    let standing = cache.last.take().filter(|(known, _, next)| *known == basis && next.is_none_or(|next| next > now));
    let neighbours = running.first().map_or(&[][..], |target| &target.objects);
    let (part, next) = match standing {
        Some((_, part, next)) => (part, next),
        None => issue(run, cache, &config, &basis, neighbours, now).await?,
    };
    let clock = &run.request.clock;
    if next.is_some_and(|next| !clock.before(next.as_second().min(now.as_second() + LONGEST_SLEEP_SECONDS))) {
        run.reads.expire();
    }
    cache.last = Some((basis, part.clone(), next));
    Ok(part)
}

/// Writes what `csikeeper-pki` asks for. Returns the part in status, and when to ask again.
async fn issue(
    run: &mut Reconcile<'_>,
    cache: &mut CertificateCache,
    config: &Config,
    basis: &Basis,
    neighbours: &[Object],
    now: Timestamp,
) -> Result<(Part, Option<Timestamp>), Failure> {
    run.report.metrics.certificates(basis.validities());
    let (outcome, authority) =
        (csikeeper_pki::reconcile(config, &basis.observed(), now), certificates::authority(run.request));
    for write in &outcome.writes {
        let id = basis.secret_of(&write.target);
        let old = basis.secrets.get(&id).map(AsRef::as_ref);
        if let Some(version) = cache.written.get(&id)
            && let Some(live) = run.cluster.get(&SECRET, &id).await?
            && live.resource_version() != Some(version)
        {
            run.report.contests.record(&live, &run.request.clock);
        }
        let written = run
            .decide(|request, state, _| Ok(certificates::write(request, state, &id, old, &write.data, neighbours)))
            .await?;
        record(run, cache, &id, written)?;
        if id != authority {
            run.report.events.push(Event::of(tls::COMPONENT, "CertificateWritten", format!("{id} was written")));
        }
    }
    Ok((status::certificates(&outcome, &authority), outcome.next_check))
}

/// Returns the Secret, if it has been written.
fn record(
    run: &mut Reconcile<'_>,
    cache: &mut CertificateCache,
    id: &ObjectId,
    (outcome, changes): (Result<(), Problem>, ChangeSet),
) -> Result<Option<Object>, Failure> {
    outcome?;
    record_secret(run, id, &changes)?;
    let written = changes.result()?.cloned();
    cache.written.extend(written.as_ref().and_then(Object::resource_version).map(|it| (id.clone(), it.to_owned())));
    Ok(written)
}
