//! The whole test suite, with a report of what this machine could not run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use csikeeper_testkit::{SKIP_LOG_VARIABLE, Tier, cargo, in_ci, tools};

const THREADS: &str = "RUST_TEST_THREADS";

/// Gives each of the operator's cluster tests a thread. They queue for clusters by themselves, and one that waits must
/// not keep another from starting. Other tests have no queue, so that many threads would make them miss their timeouts.
const RUNNER: &str = r#"target.'cfg(unix)'.runner = [
    "sh", "-c", 'case "${0##*/}" in cluster-*) export RUST_TEST_THREADS=256 ;; esac; exec "$0" "$@"',
]"#;

/// With several clusters at once, processor time is scarcer than memory, and Go's extra threads only spin.
const GO_SETTINGS: [(&str, &str); 2] = [("GOGC", "300"), ("GOMAXPROCS", "1")];

pub(crate) fn run(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    if let Err(error) = tools::system::install_packages() {
        eprintln!("warning: {error:#}");
    }
    // Fetched here, where the progress can be seen. Whether a tier matters is for the chosen tests to say.
    for tier in [Tier::ControlPlane, Tier::Nodes, Tier::Lua, Tier::Promtool, Tier::Helm3] {
        tier.obstacle();
    }

    let log = tempfile::NamedTempFile::new()?;
    let mut cargo = cargo::command("test");
    if std::env::var_os(THREADS).is_none() {
        // The test kit's own tests mostly wait, so a small machine carries three.
        cargo.env(THREADS, "3").args(["--config", RUNNER]);
    }
    cargo.envs(GO_SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    cargo.args(["--workspace", "--no-fail-fast"]).args(arguments).env(SKIP_LOG_VARIABLE, log.path());
    let mut child = cargo.stdout(Stdio::piped()).spawn()?;
    let mut report = Vec::new();
    for line in BufReader::new(child.stdout.take().context("Cargo has no output")?).lines() {
        let line = line?;
        println!("{line}");
        report.push(line);
    }
    let status = child.wait()?;

    let skips = summarize(&fs::read_to_string(&log)?);
    for skip in &skips {
        eprintln!("{skip}");
    }
    // The failures come last, since a log may be read only at its end.
    for line in panics(&report).filter(|_| !status.success()) {
        eprintln!("{line:.1500}");
    }
    ensure!(status.success(), "the tests failed ({status})");
    let waived = |skip: &String| Tier::Corpus.is_waived() && skip.starts_with("SKIPPED the corpus tier");
    ensure!(skips.iter().all(waived) || !in_ci(), "in CI, a skipped tier is a failure");
    if skips.is_empty() {
        eprintln!("No tier was skipped.");
    }
    Ok(())
}

/// The start of each panic's message in the harness's report.
fn panics(report: &[String]) -> impl Iterator<Item = &String> {
    let starts = report.iter().enumerate().filter(|(_, line)| line.contains(" panicked at "));
    let goes_on = |line: &&String| !["stack backtrace:", "---", "note: "].iter().any(|end| line.starts_with(end));
    starts.flat_map(move |(start, _)| report[start..].iter().take_while(goes_on).take(15))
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
    fn a_panic_is_repeated_without_what_surrounds_it() {
        let report = ["test a ... FAILED", "thread 'a' panicked at a.rs:1:1:", "why", "stack backtrace:", "0: a"];
        assert!(panics(&report.map(String::from)).eq(["thread 'a' panicked at a.rs:1:1:", "why"]));
    }

    #[test]
    fn skips_are_counted_by_tier_and_reason() {
        assert_eq!(
            summarize("nodes: install: runc\ncorpus: not set\nnodes: install: runc\n"),
            ["SKIPPED the corpus tier (1 test): not set", "SKIPPED the nodes tier (2 tests): install: runc"]
        );
    }
}
