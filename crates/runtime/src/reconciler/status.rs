//! Writing a resource's status and its events.

use std::sync::Arc;

use csikeeper_core::api::Status;
use csikeeper_core::conventions::{Presentation, Report};
use csikeeper_core::reconcile::events::{self, Event};
use csikeeper_core::reconcile::status::Reporter;
use csikeeper_core::{Object, Problem, Reason};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::Value;

use super::driver::Reconcile;
use super::kind::ManagedKind;
use super::pipeline::Outcome;
use crate::cluster::client::{Error, Failure};
use crate::cluster::watch::views::Definition;

/// Remembers nothing, unless the kind's status has a shape of its own.
#[derive(Default)]
pub(super) struct StatusWriter {
    uid: Value,
    /// The standard status, which such a resource does not show.
    standard: Status,
    /// The last status that was written, and what the server kept of it. An older CRD drops fields, and writing them
    /// again at every reconcile would never end.
    sent: Value,
    stored: Value,
    /// The CRD under which that was so.
    definition: Option<Arc<Definition>>,
}

impl StatusWriter {
    /// The standard status as of the last reconcile.
    pub(super) fn previous(&mut self, kind: &ManagedKind, resource: &Object) -> Status {
        if kind.conventions.status.is_none() {
            return Status::deserialize(&resource.json()["status"]).unwrap_or_default();
        }
        let uid = &resource.json()["metadata"]["uid"];
        if self.uid != *uid {
            *self = Self { uid: uid.clone(), ..Self::default() };
        }
        self.standard.clone()
    }

    /// Writes the status that an outcome calls for, if it differs from the previous one, and then the events.
    pub(super) async fn write(
        &mut self,
        run: &mut Reconcile<'_>,
        kind: &ManagedKind,
        previous: &Status,
        outcome: Result<Outcome, Failure>,
    ) -> Result<(), Error> {
        let outcome = match outcome {
            // These go into status. Any other failure only ends the reconcile.
            Err(Failure::Request(error)) if error.needs_person() => {
                run.report.retry_later();
                let reason = if error.code() == Some(403) { Reason::Forbidden } else { Reason::StoredState };
                Err(Problem::new(reason, format!("the operator cannot go on: {error}")))
            }
            Err(Failure::Request(error)) => return Err(error),
            Err(Failure::Problem(problem)) => Err(problem),
            Ok(outcome) => Ok(outcome),
        };
        let (request, state, findings) = (run.request, run.journal.state(), &run.report.findings);
        let reporter = Reporter { generation: request.controls.generation, previous, state, clock: &request.clock };
        let status = match outcome {
            Ok(Outcome::Released) => {
                run.report.metrics.released();
                return Ok(());
            }
            Ok(Outcome::Managed) => reporter.managed(findings, &run.cluster.identity().version),
            Ok(Outcome::Unmanaged(notes)) => reporter.unmanaged(&notes),
            Ok(Outcome::Removing(obstacles)) => reporter.removing(&obstacles, findings.wrote),
            Ok(Outcome::Unknown(cause)) => reporter.unknown(&cause),
            Err(problem) => reporter.blocked(&problem),
        };
        run.report.metrics.status(&status, state.probe.last());
        if let Some(shape) = kind.conventions.status {
            self.present(run, &status, shape).await?;
            kind.record_status(&request.resource, &status);
            self.standard = status;
        } else if status != *previous {
            run.cluster.set_status(&request.resource, &status).await?;
            run.report.events.extend(events::between(previous, &status));
        }
        for event in &mut run.report.events {
            event.message = run.report.findings.secret.text(&event.message);
        }
        run.cluster.publish(&request.resource, &run.report.events).await;
        Ok(())
    }

    /// Writes the kind's own status, if it has changed.
    async fn present(
        &mut self,
        run: &mut Reconcile<'_>,
        standard: &Status,
        shape: fn(&Report<'_>) -> Presentation,
    ) -> Result<(), Error> {
        // A status that tells of failing watches must not wait for this one.
        let definition = run.cluster.own_definition(run.reads).await.unwrap_or_else(|_| self.definition.clone());
        let resource = &run.request.resource;
        let live = &resource.json()["status"];
        let previous = if *live == self.stored && definition == self.definition { &self.sent } else { live };
        let own = shape(&Report::new(resource, standard, previous, Time(Timestamp::now())));
        if own.status != *previous {
            let written = run.cluster.set_status(resource, &own.status).await?;
            (self.sent, self.stored, self.definition) = (own.status, written.json()["status"].clone(), definition);
            run.report.events.extend(own.events.into_iter().map(Event::from));
        }
        Ok(())
    }
}
