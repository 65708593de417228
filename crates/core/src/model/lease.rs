//! Whether a Lease shows a program that is alive.

use crate::Object;
use crate::object::Clock;
use crate::object::clock::seconds;

/// The age of the operator's Lease at which its holder counts as gone. It exceeds the duration, to allow for clock skew.
pub const ABSENT_SECONDS: i64 = 60;

/// How many seconds ago its holder renewed it. `None` if nobody holds it.
pub fn age(lease: &Object, clock: &Clock) -> Option<i64> {
    lease.text("/spec/holderIdentity").filter(|holder| !holder.is_empty())?;
    Some(clock.now() - seconds(&lease.json()["spec"]["renewTime"])?)
}
