//! The requests of `why`: it asks the rules what they need, reads that, and asks again.

use csikeeper_core::Object;
use csikeeper_core::inspect::why::{Facts, Listing, Pending, Read, Report, Target};
use csikeeper_core::model::kind::PERSISTENT_VOLUME_CLAIM;
use csikeeper_core::object::Clock;
use futures::{StreamExt, stream};

use super::client::{Api, Error, Query};
use super::time::clock;

/// The most that is sent for one object.
const REQUESTS: usize = 30;
/// How many requests for single objects or logs are in flight at once.
const CONCURRENCY: usize = 8;

pub(crate) struct Diagnosis<'a> {
    api: &'a Api,
    target: &'a Target,
    pub(crate) facts: Facts,
    /// The time before the first read, so that whatever starts later counts as young.
    pub(crate) clock: Clock,
    requests: usize,
}

enum Answer {
    Object(Option<Object>),
    Log(String),
}

impl<'a> Diagnosis<'a> {
    pub(crate) fn new(api: &'a Api, target: &'a Target) -> Self {
        let mut facts = Facts::default();
        facts.drops_other_pods = *target == Target::Cluster;
        Self { api, target, facts, clock: clock(), requests: 0 }
    }

    /// The inner error is never `Pending::Reads`. A refused request is no error, and is named in the report.
    pub(crate) async fn report(&mut self, patience: u32) -> Result<Result<Report, Pending>, Error> {
        let mut reads = self.target.listings();
        loop {
            self.read(reads).await?;
            match Report::of(self.target, &self.facts, &self.clock, patience) {
                Err(Pending::Reads(more)) => reads = more,
                outcome => return Ok(outcome),
            }
        }
    }

    pub(crate) async fn read(&mut self, reads: Vec<Read>) -> Result<(), Error> {
        let (api, mut singles) = (self.api, Vec::new());
        for read in reads {
            self.requests += 1;
            if self.target.is_one_object() && self.requests > REQUESTS {
                self.facts.skip(&read, &format!("one object gets {REQUESTS} requests; ask about its namespace"));
            } else if let Read::List(listing) = &read {
                let listed = self.list(listing).await;
                self.record(&read, listed)?;
            } else {
                singles.push(read);
            }
        }
        let mut answers = stream::iter(singles).map(|read| fetch(api.clone(), read)).buffered(CONCURRENCY);
        while let Some((read, answer)) = answers.next().await {
            let added = answer.map(|answer| match (answer, &read) {
                (Answer::Object(Some(object)), _) => self.facts.add(object),
                (Answer::Log(text), Read::Log(log)) => self.facts.add_log(log, text),
                _ => {}
            });
            self.record(&read, added)?;
        }
        Ok(())
    }

    async fn list(&mut self, listing: &Listing) -> Result<(), Error> {
        let fields = listing.fields();
        let query = Query::fields(&fields).and_labels(&listing.labels).within(listing.namespace.as_deref());
        // Only a claim's `managedFields` are read, for the time of its last change.
        let query = if *listing.kind == PERSISTENT_VOLUME_CLAIM { query } else { query.lean() };
        let add = |object| self.facts.add(object);
        let listed = if self.target.is_one_object() {
            self.api.for_each_at_once(listing.kind, query, add).await
        } else {
            self.api.for_each(listing.kind, query, add).await
        };
        // A kind that is not served has no objects.
        listed.or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) })
    }

    fn record(&mut self, read: &Read, outcome: Result<(), Error>) -> Result<(), Error> {
        match outcome {
            Ok(()) => self.facts.answered(read, None),
            Err(Error::Refused(refusal)) if refusal.code != 401 => self.facts.answered(read, Some(&refusal.message)),
            // A log comes from a kubelet, and one that does not answer is no reason to give up.
            Err(error) if matches!(read, Read::Log(_)) => self.facts.answered(read, Some(&error.to_string())),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

async fn fetch(api: Api, read: Read) -> (Read, Result<Answer, Error>) {
    let answer = match &read {
        Read::Object(kind, id) => api.get(kind, id).await.map(Answer::Object),
        Read::Log(log) => api.log(&log.pod, &log.container, log.previous).await.map(Answer::Log),
        Read::List(_) => Ok(Answer::Object(None)),
    };
    (read, answer)
}
