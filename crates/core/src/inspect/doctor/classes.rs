//! `default-class`: more than one default StorageClass, or more than one default VolumeSnapshotClass of a driver.

use super::{Check, ClusterFacts, Finding, ProposedChange, Severity};
use crate::Object;
use crate::reconcile::default_class::{self, is_default};

pub(super) fn check(facts: &ClusterFacts) -> Vec<Finding> {
    let defaults: Vec<&Object> = facts.classes().filter(|class| is_default(class)).collect();
    let second = |(index, class): (usize, &&Object)| {
        let first = defaults[..index].iter().find(|other| are_rivals(class, other))?;
        Some(two_defaults(class, first, Severity::error_if(class.kind() != "StorageClass")))
    };
    defaults.iter().enumerate().filter_map(second).collect()
}

pub(super) fn check_change(change: &ProposedChange, facts: &ClusterFacts) -> Vec<Finding> {
    let find = |among: &'_ [Object], class: &Object| among.iter().position(|other| other.id() == class.id());
    let live = |class: &Object| facts.get(&class.id());
    let as_applied = |class: &Object| {
        let mut class = class.clone();
        let live = live(&class);
        default_class::keep_flag(&mut class, live);
        class
    };
    let classes = change.wanted.iter().filter(|class| !default_class::flags(class).is_empty());
    let ours: Vec<Object> = classes.map(as_applied).filter(is_default).collect();
    let untouched = |class: &&Object| find(&change.wanted, class).or(find(&change.pruned, class)).is_none();
    let others: Vec<&Object> = facts.classes().filter(|class| is_default(class)).filter(untouched).collect();

    let finding = |(index, class): (usize, &Object)| {
        let rival = others.iter().copied().chain(&ours[..index]).find(|other| are_rivals(class, other))?;
        if !default_class::claims(class, live(class)) {
            return Some(two_defaults(class, rival, Severity::Warning));
        }
        let message = format!("it asks to be the default, but {} is, so it will not be made one", rival.name());
        let remedy =
            format!("to move the default, apply this, then run `{}` and `{}`", set(rival, false), set(class, true));
        Some(Finding::new(Severity::Warning, Check::DefaultClass, class.id(), message, remedy))
    };
    ours.iter().enumerate().filter_map(finding).collect()
}

/// Snapshot classes have one default for each driver. A StorageClass has no `driver`, so all of them compete.
fn are_rivals(one: &Object, other: &Object) -> bool {
    one.kind() == other.kind() && one.text("/driver") == other.text("/driver")
}

fn two_defaults(class: &Object, rival: &Object, severity: Severity) -> Finding {
    let effect = match class.kind() {
        "StorageClass" => "a claim that names no class gets whichever is newer",
        _ => "a snapshot that names no class fails",
    };
    let message = format!("it and {} are both the default, so {effect}", rival.name());
    let remedy = format!("take the flag from one of them: {}", set(class, false));
    Finding::new(severity, Check::DefaultClass, class.id(), message, remedy)
}

fn set(class: &Object, value: bool) -> String {
    let flags = default_class::flags(class).iter().filter(|flag| class.annotation(flag).is_some());
    let flags: Vec<String> = flags.map(|flag| format!("{flag}={value}")).collect();
    format!("kubectl annotate --overwrite {} {} {}", class.kind().to_lowercase(), class.name(), flags.join(" "))
}
