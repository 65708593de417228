//! The project's tasks: `cargo xtask --help`.

mod bench;
mod demo;
mod faults;
mod generate;
mod image;
mod package;
mod release;
mod test;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use csikeeper_testkit::{cargo, command, tools};

/// The operator's package, and its binary.
const OPERATOR: &str = "csikeeper";

fn main() -> ExitCode {
    match run(&command_line().get_matches()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn command_line() -> Command {
    let option = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let switch = |name, help| option(name, help).action(ArgAction::SetTrue);
    let cargo_arguments = Arg::new("arguments")
        .help("Passed to `cargo test`, such as part of a test's name")
        .value_parser(value_parser!(OsString))
        .num_args(..)
        .allow_hyphen_values(true);
    Command::new("xtask").bin_name("cargo xtask").subcommand_required(true).arg_required_else_help(true).subcommands([
        Command::new("demo")
            .about("Show the operator at work on a throwaway cluster")
            .arg(switch("keep", "Leave the cluster running"))
            .arg(switch("empty", "Only start a cluster for the tutorial, and leave it running")),
        Command::new("down").about("Stop the clusters that `demo` has left running"),
        Command::new("test").about("Run every test, and name any tier that had to be skipped").arg(cargo_arguments),
        faults::command(),
        Command::new("bench")
            .about("Measure the release binary against a real API server; see `bench --help`")
            .disable_help_flag(true)
            .arg(Arg::new("arguments").value_parser(value_parser!(OsString)).num_args(..).allow_hyphen_values(true)),
        Command::new("image")
            .about("Write the operator's image as an OCI archive")
            .arg(switch("helm", "Add Helm, which spec.chart needs"))
            .arg(
                option("tag", "The image's name [default: csikeeper:VERSION, or csikeeper:VERSION-helm]")
                    .value_name("NAME:TAG"),
            )
            .arg(
                option("output", "The archive [default: target/release/csikeeper.tar, or csikeeper.helm.tar]")
                    .value_name("FILE")
                    .value_parser(value_parser!(PathBuf)),
            ),
        Command::new("package")
            .about("Package the crates, install the binary from them and from Git, and try both on a control plane")
            .arg(switch("quick", "Only make and inspect the packages; compile nothing")),
        Command::new("release")
            .about("Write all the files of a release to target/dist, and try them on a cluster")
            .arg(
                option("url", "Where the files will be downloaded from, for the krew manifest")
                    .value_name("URL")
                    .required(true),
            )
            .arg(switch("no-trial", "Do not try the files, which needs root")),
        Command::new("deny").about("Check the dependencies' licences, and look for duplicate versions"),
        Command::new("generate")
            .about("Write the CRDs, the Helm chart, the kustomize base and the reference pages")
            .arg(switch("check", "Write nothing, and fail if a file is out of date")),
    ])
}

fn run(matches: &ArgMatches) -> Result<()> {
    match matches.subcommand() {
        Some(("demo", options)) => demo::run(options.get_flag("keep"), options.get_flag("empty")),
        Some(("down", _)) => down(),
        // As typed, because clap drops a leading `--`, which means something to Cargo.
        Some(("test", _)) => test::run(std::env::args_os().skip(2)),
        Some(("faults", options)) => faults::run(options),
        Some(("bench", _)) => bench::run(std::env::args_os().skip(2)),
        Some(("image", options)) => {
            let with_helm = options.get_flag("helm");
            let default = format!("{}{}", image::DEFAULT_TAG, if with_helm { "-helm" } else { "" });
            let tag = options.get_one::<String>("tag").unwrap_or(&default);
            let output = options.get_one::<PathBuf>("output").cloned();
            println!("{}", image::build(tag, with_helm, output)?.archive.display());
            Ok(())
        }
        Some(("package", options)) => package::run(options.get_flag("quick")),
        Some(("release", options)) => {
            release::run(options.get_one::<String>("url").map_or("", String::as_str), !options.get_flag("no-trial"))
        }
        Some(("deny", _)) => deny(),
        Some(("generate", options)) => generate::run(options.get_flag("check")),
        _ => bail!("no such task"),
    }
}

fn deny() -> Result<()> {
    let mut deny = std::process::Command::new(tools::program("cargo-deny")?);
    command::show(deny.args(["--locked", "check", "licenses", "bans", "sources"]).current_dir(cargo::workspace()))
}

fn down() -> Result<()> {
    let stopped = csikeeper_testkit::stop_kept()?;
    if stopped.is_empty() {
        eprintln!("This user has no cluster running.");
    }
    for dir in stopped {
        eprintln!("Stopped the cluster in {}", dir.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use csikeeper_testkit::manual;

    #[test]
    fn every_task_in_the_manual_parses() {
        let pages = manual::pages().unwrap();
        let tasks: Vec<_> = pages.iter().flat_map(|page| page.invocations("cargo xtask")).collect();
        assert!(tasks.len() >= 10, "only {} were found", tasks.len());
        for task in tasks {
            let words = ["xtask"].into_iter().chain(task.arguments.iter().map(String::as_str));
            let Err(error) = super::command_line().try_get_matches_from(words) else { continue };
            // A value may be a placeholder, and a sentence may leave one out.
            let unknown = [clap::error::ErrorKind::UnknownArgument, clap::error::ErrorKind::InvalidSubcommand];
            assert!(!unknown.contains(&error.kind()), "{}: {error}", task.place);
        }
    }
}
