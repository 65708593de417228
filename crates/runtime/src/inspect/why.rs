//! Reads what the rules of `why` ask for. It sends nothing but GET requests.

#![allow(missing_docs)]

use csikeeper_core::inspect::why::{Facts, Pending, Report, Target};
use csikeeper_core::object::Clock;

use super::doctor::Error;
use crate::cluster::client::Api;
use crate::cluster::diagnosis::Diagnosis;

/// What is stuck. The inner error is never `Pending::Reads`.
pub async fn diagnose(api: &Api, target: &Target, patience: u32) -> Result<(Result<Report, Pending>, Facts), Error> {
    let mut diagnosis = Diagnosis::new(api, target);
    let report = diagnosis.report(patience).await.map_err(super::doctor::fatal)?;
    Ok((report, diagnosis.facts))
}

/// The same, from the facts of a bundle. What they lack counts as unreadable.
pub fn replay(facts: &mut Facts, time: i64, target: &Target, patience: u32) -> Result<Report, Pending> {
    loop {
        let outcome = Report::of(target, facts, &Clock::new(time), patience);
        let Err(Pending::Reads(reads)) = outcome else { return outcome };
        for read in reads {
            facts.answered(&read, Some("it is not in the bundle"));
        }
    }
}
