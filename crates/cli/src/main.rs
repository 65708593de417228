//! The csikeeper command: the operator, and the commands that feed it.

mod chart;
mod cluster;
mod doctor;
mod images;
mod import;
mod input;
mod install;
mod installed;
mod kinds;
mod logging;
#[cfg(test)]
mod manual;
mod output;
mod plan;
mod pmem;
mod probe;
mod progress;
mod render;
mod rollout;
mod run;
mod shell;
mod status;
mod takeover;
mod uninstall;
mod webhook;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};

/// The operator's name, and that of its namespace, account, container and Lease.
const NAME: &str = "csikeeper";

const EXAMPLES: &str = "\
Examples:
  csikeeper install --image example.com/csikeeper:v0.2.0
  csikeeper import --chart CHART --repo URL | kubectl apply --server-side -f -
  csikeeper takeover csi-driver-nfs -n kube-system
  csikeeper status --wait
  csikeeper why pod/db-0";

/// Installs, upgrades, repairs and removes any Kubernetes CSI driver
#[derive(Parser)]
#[command(name = NAME, version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    Install(install::Args),
    Uninstall(uninstall::Args),
    Run(run::Args),
    Webhook(webhook::Args),
    Import(Box<import::Args>),
    Takeover(takeover::Args),
    Render(render::Args),
    Plan(plan::Args),
    Status(status::Args),
    Rollout(rollout::Args),
    Probe(probe::Args),
    #[command(name = csikeeper_runtime::probe::SUBCOMMAND, hide = true)]
    ProbeVolume(probe::VolumeArgs),
    Images(images::Args),
    Doctor(doctor::Args),
    Why(why::Args),
    /// Print the CRDs; needs no cluster
    #[command(after_help = "Example:\n  csikeeper crds | kubectl apply --server-side -f -")]
    Crds {
        /// Print only that of PmemCSIDeployment, which is otherwise left out
        #[arg(long)]
        pmem: bool,
        /// The output format
        #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
        output: output::Format,
    },
    Completions(shell::Args),
    #[command(hide = true)]
    CompleteNames(shell::NamesArgs),
}

/// Objects are trees of small JSON values, on which the C library's allocator spends a quarter of all CPU time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let result = if shell::is_completer() {
        block_on(shell::complete(Cli::command())).map(|()| ExitCode::SUCCESS)
    } else {
        let parsed = Cli::from_arg_matches(&shell::as_called(Cli::command()).get_matches());
        dispatch(parsed.unwrap_or_else(|error| error.exit()))
    };
    result.unwrap_or_else(|error| {
        logging::fatal(&error);
        ExitCode::FAILURE
    })
}

/// A command with exit codes of its own returns from its arm.
fn dispatch(Cli { command, cluster }: Cli) -> Result<ExitCode> {
    let done = match command {
        Command::Install(args) => block_on(install::run(args, &cluster)),
        Command::Uninstall(args) => block_on(uninstall::run(args, &cluster)),
        Command::Run(args) => block_on(run::run(args, &cluster)),
        Command::Status(args) => block_on(status::run(args, &cluster)),
        Command::Rollout(args) => block_on(rollout::run(args, &cluster)),
        Command::Webhook(args) => block_on(webhook::run(args, &cluster)),
        Command::Import(args) => block_on(import::run(*args, &cluster)),
        Command::Takeover(args) => block_on(takeover::run(args, &cluster)),
        Command::Render(args) => block_on(render::run(&args, &cluster)),
        Command::Plan(args) => return block_on(async { Ok(plan::run(args, &cluster).await) }),
        Command::Images(args) => block_on(images::run(&args, &cluster)),
        Command::Doctor(args) => return block_on(doctor::run(args, &cluster)),
        Command::Why(args) => return block_on(why::run(args, &cluster)),
        Command::Probe(args) => block_on(probe::run(args, &cluster)),
        Command::ProbeVolume(args) => probe::exercise(&args),

        Command::Crds { pmem: false, output } => install::print_definitions(output),
        Command::Crds { pmem: true, output } => pmem::print_definition(output),
        Command::CompleteNames(args) => block_on(shell::print_names(&args, Cli::command())),
        Command::Completions(args) => shell::print_completions(&args, Cli::command()),
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// One thread: the work is mostly waiting, and more would cost memory and wake-ups.
fn block_on<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(task);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
