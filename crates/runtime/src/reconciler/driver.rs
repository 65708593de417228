//! Gathering what a decision needs, and carrying out what it has decided. Every stage goes through here.

use csikeeper_core::reconcile::guard::Ruling;
use csikeeper_core::reconcile::{
    ChangeSet, Decision, Need, ReconcileFacts, Rejection, Request, Step, Stop, Write, guard, masking,
};
use csikeeper_core::state::State;
use csikeeper_core::{Object, Problem};
use futures::future::BoxFuture;

use super::report::Report;
use crate::cluster::Cluster;
use crate::cluster::client::Error;
use crate::cluster::watch::Reads;
use crate::cluster::withdrawals::{Judging, Sending};
use crate::store::Journal;

/// One reconcile in progress.
pub(super) struct Reconcile<'a> {
    pub(super) request: &'a Request,
    pub(super) cluster: &'a mut Cluster,
    pub(super) journal: &'a mut Journal,
    pub(super) report: &'a mut Report,
    /// Where what is gathered is subscribed to.
    pub(super) reads: &'a mut Reads,
}

impl Reconcile<'_> {
    /// The same reconcile, with what it gathers subscribed to in `reads`.
    pub(super) fn reading_into<'b>(&'b mut self, reads: &'b mut Reads) -> Reconcile<'b> {
        Reconcile { request: self.request, cluster: self.cluster, journal: self.journal, report: self.report, reads }
    }

    pub(super) fn state(&self) -> &State {
        self.journal.state()
    }

    /// The answer of a pure function, once it has been given every fact that it needs.
    pub(super) async fn ask<T>(
        &mut self,
        question: impl Fn(&Request, &State, &ReconcileFacts) -> Step<T>,
    ) -> Result<T, Error> {
        let mut facts = Box::new(ReconcileFacts { is_current: self.reads.is_current(), ..ReconcileFacts::default() });
        loop {
            let stop = match question(self.request, self.journal.state(), &facts) {
                Ok(answer) => return Ok(answer),
                Err(stop) => stop,
            };
            self.gather(stop, &mut facts).await?;
        }
    }

    /// As [`ask`](Self::ask) with current facts, for a question on which something may be taken away. An answer that
    /// `permits` that, and that rests on an object which another resource is taking away, is sought again afterwards.
    pub(super) async fn ask_to_take_away<T>(
        &mut self,
        question: impl Fn(&Request, &State, &ReconcileFacts) -> Step<T>,
        permits: impl Fn(&T) -> bool,
    ) -> Result<(T, Judging), Error> {
        loop {
            let (turn, mut current) = self.cluster.turn_to_take_away().await;
            let judge = |request: &Request, state: &State, facts: &ReconcileFacts| {
                let answer = question(request, state, facts)?;
                Ok((answer, turn.under_way().find(|id| guard::may_count_on(id, facts)).cloned()))
            };
            let (answer, going) = self.reading_into(&mut current).ask(judge).await?;
            drop(current);
            if !permits(&answer) {
                // What holds it is in no watch of ours yet, so none may show it going.
                self.report.retry_later();
            } else if let Some(going) = going {
                turn.wait_for(&going).await;
                continue;
            }
            return Ok((answer, turn));
        }
    }

    /// Makes a decision on a copy of the state, and carries it out.
    pub(super) async fn decide<T>(
        &mut self,
        decide: impl Fn(&Request, &mut State, &ReconcileFacts) -> Step<Decision<T>>,
    ) -> Result<(T, ChangeSet), Error> {
        let on_a_copy = |request: &Request, state: &State, facts: &ReconcileFacts| {
            let mut state = state.clone();
            decide(request, &mut state, facts).map(|decision| (decision, state))
        };
        let (decision, state) = self.ask(on_a_copy).await?;
        let (outcome, actions) = decision.split();
        Ok((outcome, Box::pin(self.carry_out(actions, Some(state))).await?))
    }

    /// Carries out a decision that leaves the state as it is.
    pub(super) async fn act<T>(&mut self, decision: Decision<T>) -> Result<(T, ChangeSet), Error> {
        let (outcome, actions) = decision.split();
        Ok((outcome, Box::pin(self.carry_out(actions, None)).await?))
    }

    /// Saves the state, if it has changed.
    pub(super) async fn save(&mut self) -> Result<(), Error> {
        self.act(Decision::new(()).saved()).await.map(drop)
    }

    /// Sends one write.
    pub(super) async fn write(&mut self, write: Write) -> Result<ChangeSet, Error> {
        Ok(self.act(Decision::new(()).writing([write])).await?.1)
    }

    /// The future is boxed here so that it is compiled once, whichever crate awaits it.
    #[inline(never)]
    fn gather<'b>(&'b mut self, stop: Stop, facts: &'b mut ReconcileFacts) -> BoxFuture<'b, Result<(), Error>> {
        Box::pin(self.add_fact(stop, facts))
    }

    /// A refusal becomes a fact too, because some decisions can go on without an answer.
    async fn add_fact(&mut self, stop: Stop, facts: &mut ReconcileFacts) -> Result<(), Error> {
        let need = match stop {
            Stop::Need(need) => *need,
            Stop::Refused(refusal) => return Err(Error::Refused(refusal)),
        };
        let gathered = match &need {
            Need::Revision(id) => {
                self.journal.revision(id, self.reads).await.map(|found| drop(facts.revisions.insert(id.clone(), found)))
            }
            Need::HashKey => self.journal.hash_key(self.reads).await.map(|key| facts.hash_key = Some(key)),
            Need::Cluster(query) => self.cluster.gather(query, facts, self.reads).await,
        };
        match gathered {
            Err(Error::Refused(refusal)) => facts.refused.push((need, refusal)),
            gathered => gathered?,
        }
        Ok(())
    }

    async fn carry_out(&mut self, decision: Decision, mut state: Option<State>) -> Result<ChangeSet, Error> {
        if let Some(state) = &mut state {
            masking::state(state, &self.report.findings.secret);
        }
        if decision.requeue.at_once {
            self.reads.expire();
        }
        if decision.requeue.with_backoff {
            self.report.retry_later();
        }
        if decision.save_first {
            self.journal.commit(state.take(), true).await?;
        }
        let mut changes = ChangeSet::default();
        for write in decision.writes {
            let result = self.send(&write).await?;
            let ends_them = result.is_err() && !write.stands_alone();
            changes.0.push((write, result));
            if ends_them {
                break;
            }
        }
        self.report.findings.wrote |= changes.changes_the_driver();
        if decision.save_first || changes.result().is_ok() {
            self.journal.commit(state, false).await?;
            self.report.events.extend(decision.events);
        }
        Ok(changes)
    }

    async fn send(&mut self, write: &Write) -> Result<Result<Option<Object>, Rejection>, Error> {
        match self.send_if_cleared(write).await {
            Ok(sent) => Ok(sent.map_err(Rejection::Held)),
            Err(Error::Refused(refusal)) => Ok(Err(Rejection::Refused(refusal))),
            Err(error) => Err(error),
        }
    }

    /// Puts a write to the guard, with facts that are gathered now, and sends it if the guard clears it.
    async fn send_if_cleared(&mut self, write: &Write) -> Result<Result<Option<Object>, Problem>, Error> {
        let (ruling, _sending) =
            match self.ask(|request, state, facts| guard::clear(request, state, write, facts)).await? {
                Ruling::Unconfirmed => Box::pin(self.confirm(write)).await?,
                ruling => (ruling, None),
            };
        match ruling {
            Ruling::Cleared(clearance) => self.cluster.send(clearance).await.map(Ok),
            Ruling::Held(problem) => Ok(Err(problem)),
            Ruling::Unconfirmed => Err(Error::NoAnswer(format!("the guard has not ruled on {}", write.id()))),
        }
    }

    /// The guard's ruling on current facts. A cleared write counts as under way until the `Sending` is dropped.
    async fn confirm<'w>(&mut self, write: &'w Write) -> Result<(Ruling<'w>, Option<Sending>), Error> {
        let is_cleared = |ruling: &Ruling<'_>| matches!(ruling, Ruling::Cleared(_));
        let (ruling, turn) = self
            .ask_to_take_away(|request, state, facts| guard::clear(request, state, write, facts), is_cleared)
            .await?;
        let sending = is_cleared(&ruling).then(|| turn.send(write.id()));
        Ok((ruling, sending))
    }
}
