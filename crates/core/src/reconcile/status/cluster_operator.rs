//! The status of an OpenShift `ClusterOperator`: the union over every resource that the operator manages.

use serde_json::{Value, json};

use crate::api::{Phase, Status};
use crate::object::{Clock, items, set};

const OPERATOR: &str = "operator";
/// Each condition, with its good value and its bad one.
const CONDITIONS: [(&str, &str, &str); 4] = [
    ("Available", "True", "False"),
    ("Progressing", "False", "True"),
    ("Degraded", "False", "True"),
    ("Upgradeable", "True", "False"),
];
const MAX_MESSAGES: usize = 10;

/// One managed resource.
#[derive(Clone, Debug)]
pub struct Member {
    /// `Kind/name`.
    pub name: String,
    pub generation: i64,
    pub status: Status,
}

/// One resource's contribution to a condition of the `ClusterOperator`.
struct Vote<'a> {
    member: &'a str,
    status: &'a str,
    reason: &'a str,
    message: &'a str,
}

/// `previous` is the status that the object has, and `version` that of this process.
pub fn status(members: &[Member], related: &[Value], version: &str, previous: &Value, clock: &Clock) -> Value {
    let members: Vec<&Member> = members.iter().filter(|member| member.status.phase != Some(Phase::Removed)).collect();
    let condition = |(type_, good, bad)| {
        let votes: Vec<Vote<'_>> = members.iter().map(|member| member.vote(type_, version)).collect();
        let mut against: Vec<&Vote<'_>> = votes.iter().filter(|vote| vote.status != good).collect();
        against.sort_by_key(|vote| vote.status != bad);
        let (status, reason) = match against.first() {
            Some(vote) => (vote.status, vote.reason),
            None if votes.is_empty() => ("Unknown", "NoData"),
            None => (good, "AsExpected"),
        };
        let lines = against.iter().take(MAX_MESSAGES).map(|vote| format!("{}: {}", vote.member, vote.message));
        let same = items(&previous["conditions"]).iter().find(|old| old["type"] == type_ && old["status"] == status);
        json!({
            "type": type_,
            "status": status,
            "reason": reason,
            "message": lines.collect::<Vec<_>>().join("\n"),
            "lastTransitionTime": same.map_or_else(|| json!(clock.time()), |old| old["lastTransitionTime"].clone()),
        })
    };
    let mut status = previous.clone();
    set(&mut status, "conditions", CONDITIONS.into_iter().map(condition).collect());
    set(&mut status, "versions", versions(&members, version, previous));
    set(&mut status, "relatedObjects", related.into());
    status
}

fn versions(members: &[&Member], version: &str, previous: &Value) -> Value {
    let all = members.iter().flat_map(|member| member.status.versions.iter().map(move |found| (member, found)));
    let operands = all.clone().filter(|(_, found)| found.name != OPERATOR).map(|(member, found)| {
        let shared = all.clone().filter(|(_, other)| other.name == found.name).count() > 1;
        let name = if shared { format!("{}/{}", member.name, found.name) } else { found.name.clone() };
        json!({"name": name, "version": found.version})
    });
    let operator = if members.iter().all(|member| member.is_unmanaged() || member.has_reached(version)) {
        Some(json!({"name": OPERATOR, "version": version}))
    } else {
        items(&previous["versions"]).iter().find(|old| old["name"] == OPERATOR).cloned()
    };
    operands.chain(operator).collect()
}

impl Member {
    fn is_unmanaged(&self) -> bool {
        self.status.phase == Some(Phase::Unmanaged)
    }

    /// Whether the resource has rolled out under this operator version. False if an earlier operator wrote its status,
    /// or the status is about an earlier spec.
    fn has_reached(&self, version: &str) -> bool {
        self.status.observed_generation == self.generation
            && self.status.versions.iter().any(|found| found.name == OPERATOR && found.version == version)
    }

    fn vote(&self, type_: &str, version: &str) -> Vote<'_> {
        let vote = |status, reason, message| Vote { member: &self.name, status, reason, message };
        let behind = type_ == "Progressing" && !self.is_unmanaged() && !self.has_reached(version);
        match self.status.condition(type_) {
            Some(found) if !behind || found.status == "True" => vote(&found.status, &found.reason, &found.message),
            _ if behind => vote("True", "Deploying", "has not rolled out under this operator yet"),
            _ => vote("Unknown", "NoData", "has not reported yet"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(name: &str, operator: &str, available: &str) -> Member {
        let condition = |(type_, good, _)| {
            let status = if type_ == "Available" { available } else { good };
            let time = "2026-01-01T00:00:00Z";
            json!({"type": type_, "status": status, "reason": name, "message": "why", "lastTransitionTime": time})
        };
        let status = json!({
            "observedGeneration": 1,
            "conditions": CONDITIONS.map(condition),
            "versions": [{"name": "node", "version": "v1"}, {"name": OPERATOR, "version": operator}],
        });
        Member { name: name.into(), generation: 1, status: serde_json::from_value(status).unwrap() }
    }

    fn union(members: &[Member], previous: &Value) -> Value {
        status(members, &[], "new", previous, &Clock::new(0))
    }

    #[test]
    fn the_worst_member_decides_and_a_silent_one_is_unknown() {
        let silent = Member { name: "silent".into(), generation: 1, status: Status::default() };
        let available = |members: &[Member]| union(members, &Value::Null)["conditions"][0].take();
        assert_eq!(available(&[member("a", "new", "True")])["status"], "True");
        assert_eq!(available(&[member("a", "new", "True"), silent.clone()])["status"], "Unknown");
        let worst = available(&[silent, member("b", "new", "False")]);
        assert_eq!([&worst["status"], &worst["reason"]], ["False", "b"]);
        assert_eq!(worst["message"], "b: why\nsilent: has not reported yet");
        assert_eq!(available(&[])["reason"], "NoData");
    }

    #[test]
    fn good_conditions_from_an_earlier_operator_or_spec_do_not_move_the_version() {
        let previous = json!({"versions": [{"name": OPERATOR, "version": "old"}]});
        let current = member("a", "new", "True");
        for stale in [member("b", "old", "True"), Member { generation: 2, ..member("b", "new", "True") }] {
            let status = union(&[current.clone(), stale], &previous);
            assert_eq!([&status["versions"][2]["version"], &status["conditions"][1]["status"]], ["old", "True"]);
            assert_eq!(status["versions"][0]["name"], "a/node");
        }
        let status = union(std::slice::from_ref(&current), &previous);
        assert_eq!([&status["versions"][1]["version"], &status["conditions"][1]["status"]], ["new", "False"]);
        assert_eq!(super::status(&[current], &[], "new", &status, &Clock::new(60)), status);
    }
}
