//! The manual's links, its entries for the reasons, and its commands for other programs.

use std::collections::BTreeSet;
use std::path::Path;

use csikeeper_core::reconcile::status::config::OBSERVATION_FAILED;
use csikeeper_testkit::manual::{self, Page};
use csikeeper_testkit::{Tier, cargo, command, tools};

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut checked, mut broken) = (0, Vec::new());
    for page in manual::pages().unwrap() {
        for link in page.links.iter().filter(|link| !link.text.contains(':')) {
            let (file, anchor) = link.text.split_once('#').unwrap_or((&link.text, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let is_page = target.extension().is_some_and(|extension| extension == "md");
            let has_anchor = || Page::read(&target).unwrap().anchors().iter().any(|known| known == anchor);
            if !target.exists() || is_page && !anchor.is_empty() && !has_anchor() {
                broken.push(format!("{}: {}", link.place, link.text));
            }
            checked += 1;
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
    assert!(checked >= 100, "only {checked} links were found");
}

#[test]
fn every_reason_has_a_troubleshooting_entry_and_no_other_word_has() {
    // From the source, so that a new variant cannot be forgotten in a list.
    let source = std::fs::read_to_string(cargo::workspace().join("crates/core/src/object/problem.rs")).unwrap();
    let variants = source.split_once("pub enum Reason {").unwrap().1.split_once("\n}").unwrap().0;
    let variants =
        variants.lines().filter(|line| !line.contains("//")).filter_map(|line| line.trim().strip_suffix(','));
    // Those of StorageConfig, of `status.nodes.problems`, of the `status` command and of a ClusterOperator.
    let reasons: BTreeSet<&str> =
        variants.chain([OBSERVATION_FAILED, "NodeDown", "NodeJoining", "NoOperator", "NoData"]).collect();

    let page = Page::read(Path::new("docs/operate/troubleshooting.md")).unwrap();
    let section = page.headings.iter().map(String::as_str).skip_while(|heading| *heading != "Reasons").skip(1);
    let entries: BTreeSet<&str> = section.take_while(|heading| !heading.contains(' ')).collect();
    let odd: Vec<_> = reasons.symmetric_difference(&entries).collect();
    assert!(odd.is_empty(), "docs/operate/troubleshooting.md and the code disagree on the reasons {odd:?}");
}

#[test]
fn kubectl_and_helm_know_every_command_and_flag() {
    if !Tier::ControlPlane.available() {
        return;
    }
    let (mut checked, mut faults) = (0, Vec::new());
    let program = |name| if name == "helm" { tools::helm() } else { tools::kubectl() }.unwrap();
    for page in manual::pages().unwrap() {
        for name in ["kubectl", "helm"] {
            let is_own = |arguments: &[String]| arguments.first().is_some_and(|first| first != "csikeeper");
            for found in page.invocations(name).iter().filter(|found| found.complete && is_own(&found.arguments)) {
                // Both parse all their flags before they print help, and then do nothing else.
                let arguments = found.arguments.iter().take_while(|word| *word != "--");
                let outcome = command::output(program(name).args(arguments).arg("--help"));
                faults.extend(outcome.err().map(|error| format!("{}: {error}", found.place)));
                checked += 1;
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(checked >= 30, "only {checked} commands were found");
}
