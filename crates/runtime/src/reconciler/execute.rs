//! Writing one object.

use csikeeper_core::reconcile::apply::{content, default_class, fields};
use csikeeper_core::state::Revision;
use csikeeper_core::{Object, Problem, Reason};
use tokio::time::Instant;

use super::check::{ATTEMPTS, Action, Checked, Task, Trust};
use super::memo::Verdict;
use super::{FIGHT_REPAIRS, Pass};
use crate::cluster::client::{Error, Expect, Failure};
use crate::cluster::events::Event;

impl Pass<'_> {
    /// Carries out what a check has found. If the object has changed since, it is looked at again.
    pub(super) async fn execute(&mut self, checked: Checked, revision: &Revision) -> Result<Verdict, Error> {
        let (mut task, mut action) = match checked {
            Checked::Known(verdict) => return Ok(verdict),
            Checked::Pending(task, action) => (task, action),
        };
        let mut attempts = 1..ATTEMPTS;
        let result = loop {
            match self.write(&mut task, action, revision).await {
                Err(Failure::Request(error)) if error.code() == Some(409) && attempts.next().is_some() => {}
                result => break result,
            }
            action = match self.decide(&mut task, revision, Trust::Validated, false).await {
                Ok(action) => action,
                Err(failure) => break Err(failure),
            };
        };
        self.conclude(*task, result).await
    }

    async fn write(&mut self, task: &mut Task, action: Action, revision: &Revision) -> Result<Option<String>, Failure> {
        let (mut body, live, recreate) = match action {
            Action::Nothing(uid) => return Ok(uid),
            Action::Create(body) => (body, None, false),
            Action::Update { body, live } => (body, Some(live), false),
            Action::Recreate { body, live } => (body, Some(live), true),
        };
        if let Some(live) = &live {
            self.migrate(task, &body, live).await?;
        }
        let shared = self.shared.clone();
        let api = &shared.api;
        // Held through the write, so that two drivers cannot both find that there is no default.
        let mut _claim = None;
        if default_class::claims(&body, live.as_ref()) {
            _claim = Some(shared.default_class.lock().await);
            default_class::yield_to(&mut body, &api.list(&task.kind).await?);
        }

        let uid = live.as_ref().and_then(|live| live.text("/metadata/uid"));
        if let Some(uid) = uid.filter(|_| recreate) {
            api.delete(&task.kind, &task.id, uid).await?;
        }
        let expect = uid.filter(|_| !recreate).map_or(Expect::Absent, Expect::Uid);
        let written = self.apply_in_namespace(&task.kind, &body, expect, &revision.objects).await?;
        self.saw(task, &written);
        self.findings.wrote = true;
        self.note(task, live.as_ref(), recreate);
        // An object that had no managed fields gets an entry for its old content, which the next look takes over.
        if fields::take_over(&body, &written).is_some() {
            task.reads.expire();
        }
        if task.live.is_none() {
            let message = format!("{}: an admission webhook removes its csikeeper.io/owner label; exempt it", task.id);
            return Err(Problem::new(Reason::RequestFailed, message).into());
        }
        Ok(written.text("/metadata/uid").map(Into::into))
    }

    fn note(&mut self, task: &Task, live: Option<&Object>, recreated: bool) {
        let event = |reason, what: &str| Event::about(&task.id, reason, what);
        let had_one = self.state.uid(&task.id).is_some();
        let changed = content::changed(&task.wanted, live);
        if !changed.is_empty() {
            self.events.push(event("Restarted", &format!("restarts, because {} changed", changed.join(" and "))));
        } else if recreated {
            self.events.push(event("Recreated", "was recreated, because an immutable field changed"));
        } else if live.is_none() && had_one {
            self.memory.metrics.repair();
            self.events.push(event("Repaired", "was missing, and was created again"));
        } else if live.is_some() && self.memory.memos.was_settled(task.digest) {
            self.memory.metrics.repair();
            self.memory.repairs.push_back(Instant::now());
            match self.memory.repairs.len() {
                ..FIGHT_REPAIRS => self.events.push(event("Repaired", "had been changed, and was restored")),
                FIGHT_REPAIRS => {
                    let writer = live.and_then(fields::last_other_writer).unwrap_or("another writer");
                    self.events.push(event(
                        "Contested",
                        &format!("is changed back by {writer} each time it is restored; stop that, or patch the spec"),
                    ));
                }
                _ => {}
            }
        } else if live.is_some() {
            self.events.push(if had_one {
                event("Updated", "was updated")
            } else {
                event("Adopted", "was taken over")
            });
        }
    }
}
