//! The long run of the fuzzers, the exhaustive search and the fault suite.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use clap::{Arg, ArgMatches, Command, value_parser};
use csikeeper_testkit::seed::{CASES_VARIABLE, DEPTH_VARIABLE, ROUNDS_VARIABLE, SEED_VARIABLE};
use csikeeper_testkit::{Tier, cargo, command, tools};

pub(crate) fn command() -> Command {
    let number = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).help(help).value_name("N").value_parser(value_parser!(u64))
    };
    Command::new("faults").about("Run the fuzzers, the search and the fault suite at length").args([
        number("seed", "The first seed [default: from the time]"),
        number("cases", "Inputs for each fuzzer").default_value("200000"),
        number("depth", "How many more events the search tries than in CI; 0 skips it").default_value("1"),
        number("rounds", "Rounds of the fault suite, each with the next seed").default_value("6"),
    ])
}

pub(crate) fn run(options: &ArgMatches) -> Result<()> {
    let number = |name| options.get_one::<u64>(name).copied();
    let seed = number("seed").unwrap_or(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
    let (cases, rounds) = (number("cases").unwrap_or_default(), number("rounds").unwrap_or_default());
    eprintln!("Seed {seed}");

    let test = |arguments: &[&str]| {
        let mut cargo = cargo::command("test");
        cargo.arg("--workspace").args(arguments).args(["--nocapture", "--test-threads=2"]);
        let numbers = [(SEED_VARIABLE, seed), (CASES_VARIABLE, cases), (ROUNDS_VARIABLE, rounds)];
        command::show(cargo.envs(numbers.map(|(name, number)| (name, number.to_string()))))
    };
    if cases > 0 {
        test(&["--lib", "--", "fuzz::"])?;
    }
    if let Some(depth) = number("depth").filter(|depth| *depth > 0) {
        let mut cargo = cargo::command("test");
        cargo.args(["--profile=harness", "--package=csikeeper-core", "--lib", "--", "search::", "--nocapture"]);
        command::show(cargo.env(DEPTH_VARIABLE, depth.to_string()))?;
    }
    if rounds > 0 {
        tools::system::install_packages()?;
        if let Some(obstacle) = Tier::Nodes.obstacle() {
            bail!("the fault suite needs the nodes tier: {obstacle}");
        }
        test(&["--test=cluster", "--", "faults::", "rollouts::eviction::", "--include-ignored"])?;
    }
    Ok(())
}
