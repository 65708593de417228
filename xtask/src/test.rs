//! The whole test suite, with a report of what this machine could not run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

use anyhow::{Result, ensure};
use csikeeper_testkit::{SKIP_LOG_VARIABLE, Tier, cargo, command, in_ci, tools};

const THREADS: &str = "RUST_TEST_THREADS";

pub(crate) fn run(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    if let Err(error) = tools::system::install_packages() {
        eprintln!("warning: {error:#}");
    }
    // Fetched here, where the progress can be seen. Whether a tier matters is for the chosen tests to say.
    for tier in [Tier::ControlPlane, Tier::Nodes, Tier::Lua, Tier::Promtool] {
        tier.obstacle();
    }

    let log = tempfile::NamedTempFile::new()?;
    let mut cargo = cargo::command("test");
    cargo.args(["--workspace", "--no-fail-fast"]).args(arguments).env(SKIP_LOG_VARIABLE, log.path());
    // More threads than there are cluster tests. Those queue for clusters by themselves, with the longest first, and
    // one that waits in a queue must not keep another from starting.
    if std::env::var_os(THREADS).is_none() {
        cargo.env(THREADS, "256");
    }
    let outcome = command::show(&mut cargo);

    let skips = summarize(&fs::read_to_string(&log)?);
    for skip in &skips {
        eprintln!("{skip}");
    }
    outcome?;
    let waived = |skip: &String| Tier::Corpus.is_waived() && skip.starts_with("SKIPPED the corpus tier");
    ensure!(skips.iter().all(waived) || !in_ci(), "in CI, a skipped tier is a failure");
    if skips.is_empty() {
        eprintln!("No tier was skipped.");
    }
    Ok(())
}

/// One line for each distinct `TIER: REASON` in the log.
fn summarize(log: &str) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for skip in log.lines().filter_map(|line| line.split_once(": ")) {
        *counts.entry(skip).or_default() += 1;
    }
    let describe = |((tier, reason), count)| {
        format!("SKIPPED the {tier} tier ({count} {}): {reason}", if count == 1 { "test" } else { "tests" })
    };
    counts.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skips_are_counted_by_tier_and_reason() {
        assert_eq!(
            summarize("nodes: install: runc\ncorpus: not set\nnodes: install: runc\n"),
            ["SKIPPED the corpus tier (1 test): not set", "SKIPPED the nodes tier (2 tests): install: runc"]
        );
    }
}
