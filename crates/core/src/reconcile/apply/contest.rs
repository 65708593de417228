//! Backing off from an object that another program keeps changing back.

use std::collections::BTreeMap;

use super::fields;
use crate::object::Clock;
use crate::{Object, ObjectId, Problem, Reason};

/// After this many repairs in a row, each further one waits twice as long as the one before.
const FREE_REPAIRS: u32 = 5;
const LONGEST_WAIT_SECONDS: i64 = 300;
/// A repair that was due and has not been needed for this long ends the row.
const PEACE_SECONDS: i64 = 30;

/// The objects whose edits have been undone lately.
#[derive(Debug, Default)]
pub struct Contests(BTreeMap<ObjectId, Contest>);

#[derive(Debug, Default)]
struct Contest {
    repairs: u32,
    /// The earliest time for the next repair.
    due: i64,
    writer: String,
}

impl Contests {
    /// Counts a repair of `live`, which someone else had changed.
    pub fn record(&mut self, live: &Object, clock: &Clock) {
        let contest = self.0.entry(live.id()).or_default();
        let in_a_row = clock.now() < contest.due + PEACE_SECONDS;
        contest.repairs = if in_a_row { contest.repairs.saturating_add(1) } else { 1 };
        let wait = contest.repairs.checked_sub(FREE_REPAIRS).map_or(0, |past| 2 << past.min(10));
        contest.due = clock.now() + LONGEST_WAIT_SECONDS.min(wait);
        fields::last_other_writer(live).unwrap_or("another writer").clone_into(&mut contest.writer);
    }

    /// Why the object is not to be repaired yet.
    pub fn postpones(&self, id: &ObjectId, clock: &Clock) -> Option<Problem> {
        self.0.get(id).filter(|contest| clock.before(contest.due)).map(|contest| contest.problem(id))
    }

    /// The contests that go on. The others are forgotten.
    pub fn problems(&mut self, clock: &Clock) -> Vec<Problem> {
        self.0.retain(|_, contest| clock.now() < contest.due + PEACE_SECONDS);
        let open = self.0.iter().filter(|(_, it)| it.repairs >= FREE_REPAIRS && clock.before(it.due + PEACE_SECONDS));
        open.map(|(id, contest)| contest.problem(id)).collect()
    }
}

impl Contest {
    fn problem(&self, id: &ObjectId) -> Problem {
        let message = format!(
            "{id} is changed back by {} each time it is restored, so it is restored less and less often; stop that \
             writer, or put its change into the spec",
            self.writer
        );
        Problem::new(Reason::Contested, message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reconcile::scenario::{config_map, with};

    #[test]
    fn repairs_slow_down_while_the_other_writer_goes_on_and_the_contest_ends_when_it_stops() {
        let live = with(&config_map("c"), &json!({"metadata": {"managedFields": [{"manager": "rival"}]}}));
        let (mut contests, mut repairs) = (Contests::default(), Vec::new());
        for now in 1000..2000 {
            let clock = Clock::new(now);
            if contests.postpones(&live.id(), &clock).is_none() {
                contests.record(&live, &clock);
                repairs.push(now - 1000);
            }
            assert_eq!(contests.problems(&clock).len(), usize::from(repairs.len() >= 5));
        }
        assert_eq!(repairs, [0, 1, 2, 3, 4, 6, 10, 18, 34, 66, 130, 258, 514, 814]);

        let clock = Clock::new(2143);
        assert!(contests.problems(&clock)[0].message().contains("ConfigMap ns/c is changed back by rival"));
        assert_eq!((clock.next(), contests.problems(&Clock::new(2144))), (Some(2144), Vec::new()));
    }
}
