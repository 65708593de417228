//! A sample CSI driver, and stand-ins for the sidecars whose images a test cluster cannot pull.

mod api;
mod attacher;
mod authority;
mod driver;
mod flags;
mod fuse;
mod health;
mod peer;
mod provisioner;
mod registrar;
mod resizer;
mod sidecar;
mod snapshots;
mod socket;

#[allow(clippy::pedantic, unreachable_pub, reason = "generated")]
mod proto {
    tonic::include_proto!("csi.v1");
    tonic::include_proto!("pluginregistration");
}

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
enum Program {
    /// The CSI driver.
    Driver(driver::Args),
    /// Stands in for node-driver-registrar.
    Registrar(registrar::Args),
    /// Stands in for csi-provisioner.
    Provisioner(provisioner::Args),
    /// Stands in for csi-attacher.
    Attacher(sidecar::Args),
    /// Stands in for csi-resizer.
    Resizer(sidecar::Args),
    /// Stands in for csi-snapshotter.
    Snapshotter(sidecar::Args),
    /// Stands in for the snapshot controller.
    SnapshotController,
    /// Stands in for livenessprobe.
    Livenessprobe(health::Args),
    /// One end of mutual TLS connections.
    Peer(peer::Args),
}

fn main() -> ExitCode {
    let program = flags::parse(std::env::args()).unwrap_or_else(|error| error.exit());
    match run(program) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(program: Program) -> Result<()> {
    // A container's first process gets no signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    let work = async {
        match program {
            Program::Driver(args) => driver::run(args).await,
            Program::Registrar(args) => registrar::run(args).await,
            Program::Provisioner(args) => provisioner::run(args).await,
            Program::Attacher(args) => attacher::run(args).await,
            Program::Resizer(args) => resizer::run(args).await,
            Program::Snapshotter(args) => snapshots::run_snapshotter(args).await,
            Program::SnapshotController => snapshots::run_controller().await,
            Program::Livenessprobe(args) => health::run(args).await,
            Program::Peer(args) => peer::run(args).await,
        }
    };
    tokio::select! {
        result = work => result,
        _ = terminate.recv() => Ok(()),
    }
}
